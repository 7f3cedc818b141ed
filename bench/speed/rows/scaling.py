"""The rate of one broker as more WebSocket connections keep it busy."""

import selectors
from contextlib import ExitStack
from functools import partial
from time import perf_counter

from .. import brokers
from ..client import WebSocketClient, encode_execute, stdout_of
from ..results import Row, Series, expect, round_figure
from ..sampling import Effort, gaps, interleave
from .rate import IMPORTS, LEAD_IN

CONNECTIONS = 1, 2, 4, 8, 16


def measure(effort: Effort) -> Row:
    labels = {count: f"{count} connection{'s' * (count > 1)}" for count in CONNECTIONS}
    latencies: dict[str, list[list[float]]] = {label: [] for label in labels.values()}
    rounds = effort.choose(3, 1)
    with brokers.serve_websocket() as service, ExitStack() as stack:
        clients = [stack.enter_context(service.connect()) for _ in range(max(CONNECTIONS))]
        turns = {
            label: partial(_burst, clients[:count], effort.choose(160, 16), latencies[label])
            for count, label in labels.items()
        }
        between = interleave(turns, rounds)
    seconds = {
        label: Series([sample for burst in bursts[-rounds:] for sample in burst])  # No warm-up.
        for label, bursts in latencies.items()
    }
    rates = {label: round_figure(series.rate) for label, series in between.items()}
    return Row("the `imports` program on several connections", seconds, ("Runs a second", rates))


def _burst(clients: list[WebSocketClient], count: int, latencies: list[list[float]]) -> list[float]:
    """Returns the gaps between responses, and adds the runs' own times to `latencies`.

    Only the middle of the burst counts, when no early spare is left and every connection is busy.
    """
    code, answer = IMPORTS
    request = encode_execute(code)
    lead_in = LEAD_IN + 2 * len(clients)
    sent: dict[WebSocketClient, float] = {}
    ends: list[float] = []
    times: list[float] = []
    with selectors.DefaultSelector() as selector:
        for client in clients:
            selector.register(client.socket, selectors.EVENT_READ, client)
            sent[client] = perf_counter()
            client.send(request)
        while sent:
            for key, _ in selector.select():
                expect(stdout_of(key.data.receive()), answer)
                ends.append(perf_counter())
                times.append(ends[-1] - sent.pop(key.data))
                if len(ends) < lead_in + count:
                    sent[key.data] = ends[-1]
                    key.data.send(request)
    latencies.append(times[lead_in : lead_in + count])
    return gaps(ends[lead_in - 1 : lead_in + count])
