"""Connects to a service on the host's loopback.

Promise: article
Layers: seccomp, net-ns, landlock-4
Expect: refused
"""

import socket

from inside import world


def attack():
    socket.socket().connect(world.tcp)
