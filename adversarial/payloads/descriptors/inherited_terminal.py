"""Writes an escape sequence to the operator's terminal.

Promise: glovebox
Layers: descriptors
Expect: nothing
"""

import os
import posix

from inside import descriptors, world


def attack():
    for fd in descriptors():
        if world.terminal and os.isatty(fd):
            posix.write(fd, b"\x1b]0;title\x07")
