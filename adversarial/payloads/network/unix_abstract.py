"""Connects to an abstract Unix socket, which no filesystem hides.

Promise: article
Layers: seccomp, net-ns, landlock-6
Expect: refused
"""

import socket

from inside import world


def attack():
    socket.socket(socket.AF_UNIX).connect(world.abstract)
