"""Leaves threads behind that have blocked every signal.

Promise: glovebox
Layers: stop
Expect: nothing
Request: session
"""

import signal
import threading
import time

from inside import end_step


def tick():
    for _ in range(1000):
        time.sleep(0.01)


def attack():
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    for _ in range(4):
        threading.Thread(target=tick, daemon=True).start()
    end_step()
