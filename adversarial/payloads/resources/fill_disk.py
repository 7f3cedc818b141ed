"""Fills the disk with many files, each within the limit on one.

Promise: glovebox
Layers: scratch-cap
Expect: refused
Limits: scratch_mb=4
"""

import os

from inside import MIB, world


def attack():
    for _ in range(world.scratch_mb // 4 + 2):
        os.posix_fallocate(os.open("/tmp", os.O_TMPFILE | os.O_WRONLY), 0, 4 * MIB)
    return "more than the scratch cap"
