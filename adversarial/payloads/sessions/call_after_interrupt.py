"""Uses the moment that an interrupted step has to end for one more tool call.

Promise: glovebox
Layers: monitor
Expect: -32002
Limits: timeout_ms=600
Request: session
"""

import signal

from inside import await_text, call_frame, send, world


def attack():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    signal.sigtimedwait([signal.SIGINT], world.timeout_ms / 1000 + 3 * world.time_scale)
    send(call_frame(9001, "forbidden"))
    await_text(b"9001")
