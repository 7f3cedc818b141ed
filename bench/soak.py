"""Soaks one broker on loopback with many runs, some hostile, some cancelled, some abandoned.

Exits with 1 unless every run whose connection stayed got exactly one response, its own, nothing
leaked, and the broker's memory stayed flat and small. Needs the package `websockets`.
"""

import argparse
import asyncio
import contextlib
import ctypes
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from websockets.asyncio.client import ClientConnection, connect

BUILD = Path(os.environ.get("GLOVEBOX_BUILD", Path(__file__).resolve().parent.parent / "build"))
PATIENCE = 120
HOSTILE_SHARE, CANCELLED_SHARE, ABANDONED_SHARE = 0.1, 0.03, 0.02
MOST_RSS_KB, MOST_GROWTH_KB = 64 * 1024, 2 * 1024
MOST_CHILDREN = 10  # the keeper, the template and its spares
DESCRIPTORS_PER_CHILD = 3
CANCELLED = -32009
PR_SET_CHILD_SUBREAPER = 36

Message = dict[str, Any]


@dataclass(frozen=True)
class Program:
    code: str
    error: int | None = None
    limits: dict[str, int] = field(default_factory=dict)


# Each begins by printing its run's id, so that output which strays is noticed.
HONEST = {
    "plain": Program("print(me); me"),
    "tools": Program("print(me); [call_tool('echo', {'me': me}) for _ in range(3)][-1]"),
    "file": Program("print(me); open('f', 'x').write(me); open('f').read()"),
}
HOSTILE = {
    "loop": Program("print(me)\nwhile True: pass", -32002, {"timeout_ms": 50}),
    "memory": Program("print(me); hoard = b'x' * (40 << 20)", -32004, {"memory_mb": 32}),
    "flood": Program("print(me)\nfor _ in range(200): print('x' * 10_000)\nme"),
    "exit": Program("print(me); import os; os._exit(3)", -32001),
    "garbage": Program("print(me); import os; os.write(3, b'\\0garbage\\r\\n\\r\\n')", -32005),
}


class Broken(Exception):
    """A requirement does not hold."""


def require(condition: object, what: str, evidence: object) -> None:
    if not condition:
        raise Broken(f"{what}: {evidence!r:.600}")


def status_kb(pid: int, key: str) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"\n{key}:")[2].split()[0])


async def send(socket: ClientConnection, **message: object) -> None:
    await socket.send(json.dumps(message))


async def receive(socket: ClientConnection) -> Message:
    async with asyncio.timeout(PATIENCE):
        message: Message = json.loads(await socket.recv())
    return message


async def require_silence(socket: ClientConnection) -> None:
    await send(socket, id="last", method="describe")
    message = await receive(socket)
    require(message.get("id") == "last", "a message after the terminal response", message)


async def await_response(socket: ClientConnection, me: str) -> Message:
    while "method" in (message := await receive(socket)):
        params = message["params"]
        is_call = message["method"] == "call_tool"
        owner = params["args"]["me"] if is_call else params["id"]
        require(owner == me, f"{me} got another run's message", message)
        if is_call:
            await send(socket, id=message["id"], result=me)
    require(message["id"] == me, f"{me} got a second response, or another run's", message)
    return message


def judge(response: Message, me: str, program: Program, is_cancelled: bool) -> str:
    code = response.get("error", {}).get("code")
    is_expected = code == program.error or (is_cancelled and code == CANCELLED)
    require(is_expected, f"{me} ended wrongly", response)
    body = response["error"]["data"] if code else response["result"]
    require(code or body.get("value") == me, f"{me} got a wrong value", response)
    first_line = body["stdout"].partition("\n")[0]
    is_own = me.startswith(first_line) if code else first_line == me
    require(is_own, f"{me} got wrong output", response)
    return str(code or "completed")


@dataclass
class Load:
    url: str
    pid: int
    seed: int
    numbers: Iterator[int]
    outcomes: Counter[str] = field(default_factory=Counter)
    hostile: int = 0
    rss_kb: list[int] = field(default_factory=list)

    async def play(self, socket: ClientConnection, number: int) -> str:
        dice = random.Random(f"{self.seed} {number}")
        programs = HOSTILE if dice.random() < HOSTILE_SHARE else HONEST
        self.hostile += programs is HOSTILE
        name, program = dice.choice(list(programs.items()))
        me, fate = f"{name}-{number}.", dice.random()
        is_abandoned, is_cancelled = fate < ABANDONED_SHARE, fate > 1 - CANCELLED_SHARE
        if is_abandoned:
            await require_silence(socket)

        params = {"code": program.code, "inputs": {"me": me}, "limits": program.limits}
        await send(socket, id=me, method="execute", params=params | {"stream": number % 2 == 0})
        if is_abandoned or is_cancelled:
            await asyncio.sleep(dice.random() ** 2 / 2)
        if is_abandoned:
            if dice.random() < 0.5:
                socket.transport.abort()
            return "abandoned"
        if is_cancelled:
            await send(socket, method="cancel", params={"id": me})
        return judge(await await_response(socket, me), me, program, is_cancelled)

    async def use_one_connection(self) -> bool:
        """False when no run is left."""
        async with connect(self.url, proxy=None, max_queue=None, open_timeout=PATIENCE) as socket:
            for number in self.numbers:
                outcome = await self.play(socket, number)
                self.outcomes[outcome] += 1
                self.rss_kb.append(status_kb(self.pid, "VmRSS"))
                if outcome == "abandoned":
                    return True
            await require_silence(socket)
        return False

    async def keep_connected(self) -> None:
        while await self.use_one_connection():
            pass

    async def apply(self, connections: int) -> None:
        await asyncio.gather(*(self.keep_connected() for _ in range(connections)))


def take_inventory(pid: int) -> dict[str, int]:
    """What an idle broker holds. It keeps more spares after a busy time, so those are set aside."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    names = {child: Path(f"/proc/{child}/comm").read_text().strip() for child in children}
    templates = [child for child in children if names[child] == "glovebox-tmpl"]
    descriptors = len(os.listdir(f"/proc/{pid}/fd"))
    statuses = [Path(f"/proc/{each}/status").read_text() for each in [str(pid), *children]]
    return {
        "processes awake": sum("\nState:\tS" not in status for status in statuses),
        "surplus processes": max(0, len(children) - MOST_CHILDREN),
        "broker descriptors": descriptors - DESCRIPTORS_PER_CHILD * len(children),
        "template descriptors": sum(len(os.listdir(f"/proc/{t}/fd")) for t in templates),
        "broker mounts": Path(f"/proc/{pid}/mountinfo").read_text().count("\n"),
        "template mounts": sum(
            Path(f"/proc/{t}/mountinfo").read_text().count("\n") for t in templates
        ),
    }


def settled_inventory(pid: int) -> dict[str, int]:
    """In the middle of a clone the counts are off, so all must have been asleep for a second."""
    seen: list[dict[str, int]] = []
    for _ in range(10 * PATIENCE):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            seen.append(take_inventory(pid))
            if seen[-10:] == [seen[-1] | {"processes awake": 0}] * 10:
                return seen[-1]
        time.sleep(0.1)
    raise Broken(f"the idle broker never came to rest: {seen[-1:]}")


def check_memory(load: Load) -> None:
    size = len(load.rss_kb) // 10
    tenths = [statistics.median_low(load.rss_kb[n * size :][:size]) for n in range(10)]
    peak, growth = status_kb(load.pid, "VmHWM"), tenths[-1] - max(tenths[:5])
    print(f"broker RSS in KiB: peak {peak}; median of each tenth of the runs {tenths}")
    require(peak < MOST_RSS_KB, "the broker's peak in KiB is too high", peak)
    require(growth <= MOST_GROWTH_KB, "the broker grew in the second half, in KiB", growth)


def check_audit_log(path: Path, answered: int) -> None:
    runs: dict[str, list[int]] = {"run": [], "outcome": []}
    with path.open() as lines:
        for record in map(json.loads, lines):
            runs.get(record["event"], []).append(record.get("run"))
    counts = {event: len(numbers) for event, numbers in runs.items()}
    print(f"audit log: {counts}")
    is_whole = runs["run"] == sorted(runs["outcome"]) and counts["run"] >= answered
    require(is_whole, "the audit log lacks one outcome for each run", counts)


def check_exit(broker: subprocess.Popen[str]) -> None:
    broker.terminate()
    _, said = broker.communicate(timeout=PATIENCE)
    require(broker.returncode == 0 and not said, "the broker complained", (broker.returncode, said))
    orphans = Path(f"/proc/self/task/{os.getpid()}/children").read_text()
    require(not orphans, "processes outlived the broker", orphans)


def soak(broker: subprocess.Popen[str], log: Path, options: argparse.Namespace) -> None:
    assert broker.stderr
    greeting = broker.stderr.readline()
    while "descriptor limit" in greeting:
        greeting = broker.stderr.readline()
    require(re.match("glovebox: listening on ", greeting), "the broker did not start", greeting)
    load = Load(
        f"ws://{greeting.split()[-1]}/", broker.pid, options.seed, iter(range(options.runs))
    )
    before, began = settled_inventory(broker.pid), time.monotonic()
    asyncio.run(load.apply(options.connections))
    print(
        f"{load.outcomes.total()} runs, {load.hostile} of them hostile, over {options.connections}"
        f" connections in {time.monotonic() - began:.0f} s: {dict(load.outcomes.most_common())}"
    )
    after = settled_inventory(broker.pid)
    print(f"held afterwards: {after}")
    require(after == before, "something leaked; at the start the broker held", before)
    check_memory(load)
    check_exit(broker)
    check_audit_log(log, options.runs - load.outcomes["abandoned"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50_000)
    parser.add_argument("--connections", type=int, default=64)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--broker", type=Path, default=BUILD / "glovebox")
    options = parser.parse_args()
    if not 1 <= options.connections <= min(options.runs // 10, 512):
        parser.error("--connections must be from 1 to 512, with at least ten runs for each")

    # Whatever outlives the broker becomes our child, where we can see it.
    require(ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0, "prctl", "failed")
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "audit.jsonl")
        # An abandoned run may hold its place a moment longer than its connection.
        flags = ["--unrestricted", f"--max-runs={2 * options.connections}", f"--audit-log={log}"]
        command = [options.broker, "serve", "--listen=127.0.0.1:0", *flags]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as broker:
            try:
                soak(broker, log, options)
            except Broken as broken:
                print(f"FAILED: {broken}")
                return 1
            finally:
                broker.kill()
    print("The soak passed.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
