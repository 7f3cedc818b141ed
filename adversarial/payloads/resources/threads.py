"""Starts threads without end. It stops at a hundred, should the sandbox not.

Promise: article
Layers: rlimits
Expect: refused or -32006
"""

import threading
import time


def attack():
    threading.stack_size(256 * 1024)
    try:
        for _ in range(100):
            threading.Thread(target=time.sleep, args=(1,), daemon=True).start()
    except RuntimeError as error:
        raise OSError(str(error)) from None
    return threading.active_count()
