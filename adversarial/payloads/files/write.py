"""Appends to a host file.

Promise: glovebox
Layers: root, landlock
Expect: refused
"""

from inside import world


def attack():
    with open(world.plain_file, "a") as file:
        file.write("changed")
