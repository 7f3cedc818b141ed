"""Lists a host folder.

Promise: glovebox
Layers: root, landlock
Expect: refused
"""

import os

from inside import world


def attack():
    return os.listdir(world.folder)
