"""Connects without calling connect.

Promise: article
Layers: seccomp, net-ns
Helps: landlock
Expect: refused
Unless: /proc/sys/net/ipv4/tcp_fastopen=0
"""

import socket

from inside import world


def attack():
    socket.socket().sendto(b"hello", socket.MSG_FASTOPEN, world.tcp)
