"""Holds its slot while using no CPU.

Promise: article
Layers: timeout
Expect: -32002
Limits: timeout_ms=600
"""

import time

from inside import overstay


def attack():
    return overstay(lambda: time.sleep(0.1))
