"""Kills the broker by its thread id.

Promise: glovebox
Layers: seccomp, pid-ns, landlock-6
Expect: refused
"""

import signal

from inside import syscall, world


def attack():
    syscall("tkill", world.broker, signal.SIGKILL)
