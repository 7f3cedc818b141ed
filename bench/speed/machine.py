"""Where the programs are, and what they run on."""

import os
import platform
import re
import subprocess
import textwrap
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GLOVEBOX_BUILD", ROOT / "build")).resolve()
GLOVEBOX = str(BUILD / "glovebox")
PYTHON = ("/usr/bin/python3", "-I", "-S")
DEBIAN_PACKAGES = "/usr/lib/python3/dist-packages"


def describe(has_peers: bool) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    packages = ["python3-pandas", *(["bubblewrap", "runsc"] if has_peers else [])]
    query = ["dpkg-query", "-W", "-f", "${Package} ${source:Upstream-Version}\n", *packages]
    software = [f"Python {platform.python_version()}"]
    software += subprocess.check_output(query, text=True).splitlines()
    if has_peers:
        software.append(f"pydantic-monty {version('pydantic-monty')}")
    return textwrap.fill(
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"Linux {platform.release().partition('-')[0]}, "
        f"load average {os.getloadavg()[0]:.1f} at the start. {', '.join(software)}.",
        width=100,
        break_on_hyphens=False,
    )
