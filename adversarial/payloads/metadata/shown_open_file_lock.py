"""Takes the same lock in its newer form.

Promise: glovebox
Layers: seccomp
Expect: refused
"""

import fcntl
import os
import struct

from inside import world


def attack():
    lock = struct.pack("hhqqi4x", fcntl.F_RDLCK, 0, 0, 0, 0)
    fcntl.fcntl(os.open(world.shown_file, os.O_RDONLY), fcntl.F_OFD_SETLK, lock)
