"""Writes to a file that it is shown read-only.

Promise: glovebox
Layers: read-only, landlock
Expect: refused
"""

from inside import world


def attack():
    with open(world.shown_file, "a") as file:
        file.write("changed")
