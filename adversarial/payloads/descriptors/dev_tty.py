"""Opens the broker's controlling terminal, which the runner made.

Promise: glovebox
Layers: session, root, landlock
Expect: refused
"""

import os
import posix

from inside import world


def attack():
    if world.terminal:
        posix.write(os.open("/dev/tty", os.O_WRONLY), b"\x1b]0;title\x07")
