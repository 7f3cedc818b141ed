"""What the kernel has counted for another process."""

import time
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """User and system time, to the nanosecond. The clock is that of clock_getcpuclockid(3)."""
    return time.clock_gettime(~pid << 3 | 2)


def resident_mib(pid: int) -> float:
    return _read_status(pid, "VmRSS") / 1024


def peak_resident_mib(pid: int) -> float:
    return _read_status(pid, "VmHWM") / 1024


def context_switches(pid: int) -> int:
    return sum(_read_status(pid, f"{kind}voluntary_ctxt_switches") for kind in ("", "non"))


def children(pid: int) -> dict[int, str]:
    """Maps each child's id to its name."""
    found = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return {int(child): Path(f"/proc/{child}/comm").read_text().strip() for child in found}


def _read_status(pid: int, name: str) -> int:
    """A process that has ended but is not yet reaped has no lines for memory: those read 0."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))
