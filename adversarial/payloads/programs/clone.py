"""Makes a process with clone, which threads need too.

Promise: article
Layers: seccomp
Expect: -32006
"""

import signal

from inside import spawned, syscall


def attack():
    return spawned(syscall("clone", signal.SIGCHLD, 0, 0, 0, 0))
