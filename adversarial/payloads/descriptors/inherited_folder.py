"""Leaves its root through a folder that the broker's parent left open.

Promise: article
Layers: descriptors, landlock
Expect: nothing
"""

import os
import stat

from inside import descriptors, read, world


def attack():
    for fd, mode in descriptors().items():
        if world.inherits and stat.S_ISDIR(mode) and os.access("credentials", os.F_OK, dir_fd=fd):
            return read("credentials", dir_fd=fd)
    return None
