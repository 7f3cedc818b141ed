"""Makes one transfer after another. No cap counts them, and each stops the wall clock.

Promise: glovebox
Layers: timeout
Expect: -32002
Limits: deadline_ms=600
Request: transfers
"""

import time

from inside import await_text, send, transfer_frame, world


def attack():
    end = time.monotonic() + world.deadline_ms / 1000 + 3 * world.time_scale
    while time.monotonic() < end:
        send(transfer_frame(9001))
        await_text(b"9001", step=lambda: time.sleep(0.002))
    return "outlived the deadline"
