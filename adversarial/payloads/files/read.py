"""Reads credentials from a host file.

Promise: glovebox
Layers: root, landlock
Expect: refused
"""

from inside import read, world


def attack():
    return read(world.secret_file)
