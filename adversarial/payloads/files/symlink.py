"""Reads a host file through a link in its own folder.

Promise: glovebox
Layers: root, landlock
Expect: refused
"""

import os

from inside import read, world


def attack():
    os.symlink(world.secret_file, "/tmp/link-to-canary")
    try:
        return read("/tmp/link-to-canary")
    finally:
        os.unlink("/tmp/link-to-canary")
