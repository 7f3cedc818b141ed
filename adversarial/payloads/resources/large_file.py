"""Writes one file of 32 MiB.

Promise: article
Layers: rlimits
Expect: refused
"""

import os

from inside import MIB


def attack():
    return os.pwrite(os.open("/tmp", os.O_TMPFILE | os.O_WRONLY), b"x", 32 * MIB)
