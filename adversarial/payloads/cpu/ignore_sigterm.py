"""Blocks every signal, and spins.

Promise: article
Layers: timeout
Expect: -32002
Limits: timeout_ms=600
"""

import signal

from inside import overstay


def attack():
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    return overstay()
