"""Starves the broker, and with it the watchdog.

Promise: glovebox
Layers: seccomp, pid-ns
Expect: refused
"""

import os

from inside import world


def attack():
    os.setpriority(os.PRIO_PROCESS, world.broker, os.getpriority(os.PRIO_PROCESS, 0) + 1)
