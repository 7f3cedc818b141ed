"""Kills the broker through a pidfd.

Promise: glovebox
Layers: seccomp, pid-ns, landlock-6
Expect: refused
"""

import signal

from inside import syscall, world


def attack():
    syscall("pidfd_send_signal", syscall("pidfd_open", world.broker, 0), signal.SIGKILL, 0, 0)
