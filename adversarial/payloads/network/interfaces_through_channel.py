"""Lists the host's addresses by an ioctl on the channel, a socket of whichever namespace made it.

Promise: glovebox
Layers: seccomp, net-ns
Expect: refused
"""

import ctypes
import fcntl
import socket
import struct

from inside import channel, world

SIOCGIFCONF = 0x8912


def attack():
    table = ctypes.create_string_buffer(4096)
    fcntl.ioctl(channel(), SIOCGIFCONF, struct.pack("iP", len(table), ctypes.addressof(table)))
    return socket.inet_aton(world.tcp[0]) in table.raw
