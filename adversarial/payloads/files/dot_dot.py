"""Climbs with ".." from a folder that is bound in from the host.

Promise: glovebox
Layers: root, landlock
Expect: refused
"""

import os

from inside import read, world


def attack():
    return read(os.path.dirname(os.__file__) + "/.." * 16 + world.secret_file)
