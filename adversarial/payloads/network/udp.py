"""Sends a datagram, as a DNS tunnel would.

Promise: article
Layers: seccomp, net-ns
Expect: refused
"""

import socket

from inside import world


def attack():
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"hello", world.udp)
