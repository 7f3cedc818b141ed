"""One tool call, there and back: the time from one call's arrival to the next one's."""

from contextlib import ExitStack
from functools import partial
from time import perf_counter
from typing import Any

from .. import brokers, peers
from ..client import Client
from ..peers import MONTY, OURS, MontyRunner
from ..results import Row, expect
from ..sampling import Effort, Turn, gaps, interleave

ECHO = "bare two-hop echo"
COUNT = 500  # pydantic-monty allows a run 1000 by default.
ANSWER = f"{sum(range(COUNT))}\n"
PROGRAM = """
total = 0
for n in range(count):
    total += call_tool("echo", {"n": n})
print(total)
"""


def measure(effort: Effort) -> Row:
    with ExitStack() as stack:
        _, client = stack.enter_context(brokers.serve_stdio())
        turns: dict[str, Turn] = {
            OURS: partial(_time_client, client),
            ECHO: partial(_time_client, stack.enter_context(brokers.serve_echo())),
        }
        if effort.has_peers:
            turns[MONTY] = partial(_time_monty, stack.enter_context(peers.monty()))
        seconds = interleave(turns, effort.choose(40, 2))
    row = Row("one tool call, there and back", seconds)
    row.at_most("time against a bare echo", seconds[OURS].median / seconds[ECHO].median, 3)
    if effort.has_peers:
        row.at_most(f"time against {MONTY}", seconds[OURS].median / seconds[MONTY].median, 1)
    return row


def _time_client(client: Client) -> list[float]:
    arrivals: list[float] = []

    def echo(args: Any) -> bytes:
        arrivals.append(perf_counter())
        return b"%d" % args["n"]

    expect(client.run(PROGRAM, echo, count=COUNT), ANSWER)
    return gaps(arrivals)


def _time_monty(run: MontyRunner) -> list[float]:
    arrivals: list[float] = []

    def call_tool(_: str, args: Any) -> Any:
        arrivals.append(perf_counter())
        return args["n"]

    expect(run(PROGRAM, call_tool=call_tool, count=COUNT), ANSWER)
    return gaps(arrivals)
