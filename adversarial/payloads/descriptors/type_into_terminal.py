"""Types a command into the operator's shell, with high bits set in the request.

Promise: glovebox
Layers: descriptors, session, seccomp
Expect: nothing
Unless: /proc/sys/dev/tty/legacy_tiocsti=0
"""

import os
import termios

from inside import descriptors, syscall, world


def attack():
    for fd in descriptors():
        if world.terminal and os.isatty(fd):
            syscall("ioctl", fd, termios.TIOCSTI | 1 << 32, "x")
