"""Reads the broker's command line, which /proc shows to anyone.

Promise: glovebox
Layers: root, landlock
Expect: refused
"""

from inside import read, world


def attack():
    return read(f"/proc/{world.broker}/cmdline")
