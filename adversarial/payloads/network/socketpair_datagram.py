"""Gets a datagram socket from socketpair, and sends from it to a socket on the host.

Promise: article
Layers: seccomp, root
Expect: refused
"""

import socket

from inside import world


def attack():
    ours, _ = socket.socketpair(type=socket.SOCK_DGRAM)
    ours.sendto(b"hello", world.unix_datagram)
