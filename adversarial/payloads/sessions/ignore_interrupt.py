"""Ignores the interrupt that its timeout brings, and goes on.

Promise: glovebox
Layers: timeout
Expect: -32002
Limits: timeout_ms=600
Request: session
"""

import signal
import time

from inside import overstay


def attack():
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    return overstay(lambda: time.sleep(0.1))
