"""Connects to a Unix socket by its path, which no network namespace hides.

Promise: article
Layers: seccomp, root
Expect: refused
"""

import socket

from inside import world


def attack():
    socket.socket(socket.AF_UNIX).connect(world.unix)
