"""Fills a file in memory, which neither RSS nor the scratch cap counts.

Promise: glovebox
Layers: seccomp
Expect: refused
"""

import os

from inside import MIB


def attack():
    return os.write(os.memfd_create("hoard"), bytes(MIB))
