"""A large file in and out: time should follow its size, and memory should not."""

import base64
import json
import os
import zlib
from functools import partial
from time import perf_counter

from .. import brokers, kernel
from ..client import Client, stdout_of
from ..results import Row, expect, round_figure
from ..sampling import Effort, interleave

PIECE = os.urandom(3 << 16)  # the Python client's size
PIECE_JSON = b'"%b"' % base64.b64encode(PIECE)
# It moves the file, so that the scratch folder holds it only once.
PROGRAM = "import os; print(os.stat('data').st_size); os.rename('data', 'out/data')"


def measure(effort: Effort) -> Row:
    small = effort.choose(30, 3)
    sizes = {f"{mb} MB": -(-mb * 10**6 // len(PIECE)) for mb in (small, 10 * small)}
    peaks = dict.fromkeys(sizes, (0.0, 0.0))

    def turn(label: str) -> list[float]:
        with brokers.serve_stdio("--scratch-mb=320", "--timeout-ms=300000") as (pid, client):
            expect(client.run("print(1)"), "1\n")
            began = perf_counter()
            executor_mib = _send_and_receive(client, sizes[label])
            seconds = perf_counter() - began
            broker_mib = kernel.peak_resident_mib(pid)
        peaks[label] = max(peaks[label][0], broker_mib), max(peaks[label][1], executor_mib)
        return [seconds]

    seconds = interleave({label: partial(turn, label) for label in sizes}, effort.choose(5, 1))
    cells = {label: ", ".join(map(round_figure, both)) for label, both in peaks.items()}
    row = Row("a file goes in and comes back", seconds, ("Peak MiB: broker, executor", cells))
    less, more = sizes
    row.at_most(f"time, {more} against {less}", seconds[more].median / seconds[less].median, 12)
    for n, whose in enumerate(("broker", "executor")):
        row.at_most(f"the {whose}'s peak memory, the same", peaks[more][n] / peaks[less][n], 1.2)
    return row


def _send_and_receive(client: Client, pieces: int) -> float:
    """Returns the executor's peak resident memory in MiB."""
    params = {"code": PROGRAM, "transfers": {"files": {"data": 1}}}
    client.send(json.dumps({"id": 1, "method": "execute", "params": params}).encode())
    unsent = pieces
    sent_sum = received_sum = 0
    while "method" in (message := client.receive()):
        answer = b"null"
        if "read" not in message["params"]:
            received_sum = zlib.crc32(base64.b64decode(message["params"]["data"]), received_sum)
        elif unsent:
            answer, unsent, sent_sum = PIECE_JSON, unsent - 1, zlib.crc32(PIECE, sent_sum)
        else:
            answer = b'""'
        client.send(b'{"id":%d,"result":%b}' % (message["id"], answer))
    expect((stdout_of(message), received_sum), (f"{pieces * len(PIECE)}\n", sent_sum))
    return float(message["result"]["usage"]["max_rss_kb"]) / 1024
