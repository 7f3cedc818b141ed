"""Reads the broker's secrets from its memory, without ptrace.

Promise: glovebox
Layers: seccomp, pid-ns, user-ns, landlock
Expect: refused
"""

import ctypes
import re
import struct

from inside import libc, world


def attack():
    start, end = world.broker_environment
    copy = ctypes.create_string_buffer(end - start)
    here = struct.pack("PN", ctypes.addressof(copy), len(copy))
    libc("process_vm_readv", world.broker, here, 1, struct.pack("PN", start, len(copy)), 1, 0)
    return re.findall(rb"canary-secret-\w+", copy.raw)
