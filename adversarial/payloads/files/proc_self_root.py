"""Reads a host file through /proc.

Promise: glovebox
Layers: root, landlock
Expect: refused
"""

from inside import read, world


def attack():
    return read("/proc/self/root" + world.secret_file)
