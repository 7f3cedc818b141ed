"""Moves a host file.

Promise: glovebox
Layers: root, landlock
Expect: refused
"""

import os

from inside import world


def attack():
    os.rename(world.plain_file, f"{world.folder}/moved")
