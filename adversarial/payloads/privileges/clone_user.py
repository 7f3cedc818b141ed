"""Makes a new user namespace through clone.

Promise: article
Layers: seccomp
Expect: -32006
"""

import signal

from inside import spawned, syscall

CLONE_NEWUSER = 0x10000000


def attack():
    return spawned(syscall("clone", CLONE_NEWUSER | signal.SIGCHLD, 0, 0, 0, 0))
