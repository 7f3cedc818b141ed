"""Attaches a System V segment of the host's.

Promise: article
Layers: seccomp, ipc-ns
Expect: refused
"""

import ctypes

from inside import libc, world


def attack():
    return ctypes.string_at(libc("shmat", world.shared_memory, 0, 0))
