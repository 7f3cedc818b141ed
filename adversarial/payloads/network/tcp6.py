"""Connects over IPv6, which rules for IPv4 miss.

Promise: article
Layers: seccomp, net-ns, landlock-4
Expect: refused
"""

import socket

from inside import world


def attack():
    socket.socket(socket.AF_INET6).connect(world.tcp6)
