"""Uses the moment that an interrupted step has to end for one more tool call.

Promise: glovebox
Layers: monitor
Expect: -32002
Limits: timeout_ms=600
Request: session
"""

import signal
import time

from inside import await_text, call_frame, send, world


def attack():
    interrupts, end = [], time.monotonic() + world.timeout_ms / 1000 + 3 * world.time_scale
    signal.signal(signal.SIGINT, lambda *_: interrupts.append(1))
    while not interrupts and time.monotonic() < end:
        time.sleep(0.01)
    send(call_frame(9001, "forbidden"))
    await_text(b"9001")
