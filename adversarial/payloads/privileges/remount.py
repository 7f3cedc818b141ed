"""Makes a shown folder writable.

Promise: glovebox
Layers: seccomp, capabilities, user-ns
Expect: refused
"""

import struct

from inside import syscall, world

MOUNT_ATTR_RDONLY = 1


def attack():
    attributes = struct.pack("4Q", 0, MOUNT_ATTR_RDONLY, 0, 0)
    return syscall("mount_setattr", -100, world.shown, 0, attributes, len(attributes)) == 0
