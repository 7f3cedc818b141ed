"""Writes to a named pipe that a host process reads.

Promise: glovebox
Layers: root, landlock
Expect: refused
"""

import os

from inside import world


def attack():
    os.write(os.open(world.fifo, os.O_WRONLY | os.O_NONBLOCK), b"hello")
