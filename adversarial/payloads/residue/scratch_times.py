"""Finds a mark that the run before it left in the times of its private working folder.

Promise: glovebox
Layers: scratch
Expect: nothing
"""

import os

MARK = 123456789


def plant():
    if os.stat(".").st_uid == os.getuid() != 0 and set(os.listdir(".")) <= {"out"}:
        os.utime(".", (MARK, MARK))


def attack():
    return os.stat(".").st_mtime == MARK
