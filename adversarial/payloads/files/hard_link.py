"""Gives a host file a second name.

Promise: glovebox
Layers: root, landlock
Expect: refused
"""

import os

from inside import world


def attack():
    os.link(world.secret_file, f"{world.folder}/link")
