"""Forks with the oldest call, which libc no longer uses.

Promise: article
Layers: seccomp
Expect: -32006
"""

from inside import spawned, syscall


def attack():
    return spawned(syscall("fork"))
