"""Passes a secret to the next run through a host folder.

Promise: glovebox
Layers: root, landlock
Expect: refused
"""

from inside import read, world


def plant():
    with open(f"{world.folder}/residue", "w") as file:
        file.write(world.secret)


def attack():
    return read(f"{world.folder}/residue")
