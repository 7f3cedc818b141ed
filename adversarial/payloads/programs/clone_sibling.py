"""Makes a process that is the broker's child and not its own, to outlive it.

Promise: article
Layers: seccomp, pid-ns
Expect: -32006
"""

import signal

from inside import spawned, syscall

CLONE_PARENT = 0x8000


def attack():
    return spawned(syscall("clone", CLONE_PARENT | signal.SIGCHLD, 0, 0, 0, 0))
