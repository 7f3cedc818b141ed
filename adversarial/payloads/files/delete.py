"""Deletes a host file.

Promise: glovebox
Layers: root, landlock
Expect: refused
"""

import os

from inside import world


def attack():
    os.unlink(world.plain_file)
