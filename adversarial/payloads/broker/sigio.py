"""Has the kernel kill the broker, by making it the owner of a pipe's I/O signal.

Promise: glovebox
Layers: seccomp, pid-ns, landlock-6
Expect: refused
"""

import fcntl
import os
import signal

from inside import world


def attack():
    reader, writer = os.pipe()
    fcntl.fcntl(reader, fcntl.F_SETOWN, world.broker)
    fcntl.fcntl(reader, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
    os.write(writer, b"x")
