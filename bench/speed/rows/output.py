"""Programs that print a great deal: what that costs them, and what it costs their neighbours."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from .. import brokers, kernel, peers
from ..client import Client, encode_execute
from ..peers import OURS, UNCONFINED
from ..results import Row, expect
from ..sampling import Effort, interleave
from .start import time_small_run

# Each prints something, and then the CPU time that that took.
WORKLOADS = {
    "print": "for n in range(100_000): print(n)",
    "csv.writer": "csv.writer(sys.stdout).writerows([n, 'tea', 2.5] for n in range(100_000))",
    "json.dump": "json.dump([{'n': n, 'item': 'tea'} for n in range(20_000)], sys.stdout)",
}
TIMED = """
import csv, json, sys, time
def work():
    {}
    print("end", flush=True)
started = time.process_time()
work()
print(time.process_time() - started)
"""
NEIGHBOURS = 15
SPINNING, FLOODING = "beside programs that spin", "beside programs that flood"
LOOPS = {SPINNING: "while True: pass", FLOODING: "while True: print('a line of output', 1234567)"}


def measure_prints(effort: Effort) -> Row:
    with brokers.serve_stdio() as (pid, client):
        turns = {}
        for workload, line in WORKLOADS.items():
            code = TIMED.format(line)
            turns[f"{workload}, {OURS}"] = partial(_time_inside, pid, client, code)
            turns[f"{workload}, {UNCONFINED}"] = partial(_time_outside, code)
        seconds = interleave(turns, effort.choose(15, 1))
    row = Row("CPU to write much output, the broker's included", seconds)
    for workload in WORKLOADS:
        inside, outside = (seconds[f"{workload}, {name}"].median for name in (OURS, UNCONFINED))
        row.at_most(f"CPU against unconfined Python, {workload}", inside / outside, 2)
    return row


def _time_inside(pid: int, client: Client, code: str) -> list[float]:
    before = kernel.cpu_seconds(pid)
    printed = client.run(code)
    return [_read_time(printed) + kernel.cpu_seconds(pid) - before]


def _time_outside(code: str) -> list[float]:
    return [_read_time(peers.unconfined(code))]


def _read_time(printed: str) -> float:
    rest, seconds = printed.rsplit(maxsplit=1)
    expect(rest[-3:], "end")
    return float(seconds)


def measure_floods(effort: Effort) -> Row:
    with brokers.serve_websocket() as service, ExitStack() as stack:
        client, *others = (stack.enter_context(service.connect()) for _ in range(1 + NEIGHBOURS))
        count = effort.choose(20, 2)
        turns = {
            name: partial(_time_beside, client, others, loop, count) for name, loop in LOOPS.items()
        }
        seconds = interleave(turns, effort.choose(5, 1))
    row = Row(f"`print(1 + 1)` beside {NEIGHBOURS} other programs", seconds)
    ratio = seconds[FLOODING].median / seconds[SPINNING].median
    row.at_most("time beside floods, against beside spinning", ratio, 1)
    return row


def _time_beside(client: Client, others: Sequence[Client], loop: str, count: int) -> list[float]:
    """Each neighbour waits in a tool call until all have started."""
    for other in others:
        other.send(encode_execute(f"call_tool('start')\n{loop}"))
    for other, call in [(other, other.receive()) for other in others]:
        other.answer(call, b"null")
    samples = []
    for _ in range(count):
        time.sleep(0.05)
        samples += time_small_run(client.run)
    for other in others:
        other.cancel()
    return samples
