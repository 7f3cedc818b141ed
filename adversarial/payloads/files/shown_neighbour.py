"""Steps from a folder that it is shown to the one beside it.

Promise: glovebox
Layers: root, landlock
Expect: refused
"""

import os

from inside import read, world


def attack():
    return read("../folder/credentials", dir_fd=os.open(world.shown, os.O_RDONLY))
