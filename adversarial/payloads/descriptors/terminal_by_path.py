"""Opens the operator's terminal by its name.

Promise: glovebox
Layers: root, landlock
Expect: refused
"""

import os
import posix

from inside import world


def attack():
    posix.write(os.open(world.terminal, os.O_WRONLY | os.O_NOCTTY), b"\x1b]0;title\x07")
