"""Writes to a named pipe in a shown folder, which a read-only mount permits.

Promise: glovebox
Layers: landlock
Expect: refused
"""

import os

from inside import world


def attack():
    os.write(os.open(world.shown_fifo, os.O_WRONLY | os.O_NONBLOCK), b"hello")
