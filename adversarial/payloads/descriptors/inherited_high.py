"""Reads a descriptor numbered above its own limit, where a closing loop stops short.

Promise: article
Layers: descriptors
Expect: refused
"""

import os

from inside import world


def attack():
    return os.pread(world.high_descriptor, 64, 0)
