"""CPU-bound Python in one interpreter, inside and outside.

A program reads its own CPU clock, which leaves out start-up, and the time that other work takes.
"""

from functools import partial

from .. import brokers, peers
from ..peers import OURS, UNCONFINED, Runner
from ..results import Row, expect
from ..sampling import Effort, interleave

# Each defines work(), and is paired with what that returns.
WORKLOADS = {
    "arithmetic": (
        """
def work():
    total = 0
    for n in range(1_400_000):
        total += n * n % 7
    return total
""",
        2_800_000,
    ),
    "function calls": (
        """
def work(n=29):
    return n if n < 2 else work(n - 1) + work(n - 2)
""",
        514_229,
    ),
    "strings and dicts": (
        """
def work():
    groups = {}
    for n in range(200_000):
        word = f"w{n}"
        groups.setdefault(word[-3:], []).append((word.upper(), n))
    return sum(n for group in groups.values() for _, n in sorted(group))
""",
        19_999_900_000,
    ),
}
TIMER = """
import time
started = time.process_time()
answer = work()
print(answer, time.process_time() - started)
"""


def measure(effort: Effort) -> Row:
    with brokers.serve_stdio() as (_, client):
        python = client.run("import sys; print(sys.executable, end='')")
        runners: dict[str, Runner] = {
            OURS: client.run,
            UNCONFINED: peers.command(python, "-IS", "-"),
        }
        turns = {
            f"{workload}, {name}": partial(_time, run, code, answer)
            for workload, (code, answer) in WORKLOADS.items()
            for name, run in runners.items()
        }
        seconds = interleave(turns, effort.choose(15, 1))
    row = Row("CPU-bound Python", seconds)
    for workload in WORKLOADS:
        inside, outside = (seconds[f"{workload}, {name}"].median for name in (OURS, UNCONFINED))
        row.at_most(f"time against unconfined Python, {workload}", inside / outside, 1.05)
    return row


def _time(run: Runner, code: str, expected: int) -> list[float]:
    answer, _, elapsed = run(code + TIMER).partition(" ")
    expect(answer, str(expected))
    return [float(elapsed)]
