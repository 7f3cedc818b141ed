"""Allocates in a second thread.

Promise: glovebox
Layers: watchdog
Expect: -32004
Limits: memory_mb=48
"""

import threading

from inside import hoard


def attack():
    held = []
    thread = threading.Thread(target=lambda: held.append(hoard()))
    thread.start()
    thread.join()
    return held
