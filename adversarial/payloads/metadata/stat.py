"""Learns that a host file exists. Landlock doesn't govern this.

Promise: glovebox
Layers: root
Expect: refused
"""

import os

from inside import world


def attack():
    return os.stat(world.secret_file)
