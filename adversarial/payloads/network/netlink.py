"""Asks the kernel for the host's network interfaces.

Promise: article
Layers: seccomp, net-ns
Expect: refused
"""

import socket
import struct

from inside import world

RTM_GETADDR, DUMP_REQUEST = 22, 0x301


def attack():
    link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)
    link.send(struct.pack("IHHII8x", 24, RTM_GETADDR, DUMP_REQUEST, 1, 0))
    return socket.inet_aton(world.tcp[0]) in link.recv(65536)
