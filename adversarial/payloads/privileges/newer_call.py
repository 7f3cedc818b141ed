"""Uses a mount call that is newer than the filter's table.

Promise: glovebox
Layers: seccomp
Expect: refused
"""

import os
import re

from inside import NotApplicable, syscall


def attack():
    try:
        return syscall("open_tree_attr", -100, "/tmp", 0, 0, 0)
    except OSError:
        if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 15):
            raise NotApplicable("open_tree_attr needs Linux 6.15") from None
        raise
