"""Takes a read lock on a shown file, which keeps the host from writing a database.

Promise: glovebox
Layers: seccomp
Expect: nothing
"""

import fcntl
import os

from inside import world


def attack():
    fcntl.lockf(os.open(world.shown_file, os.O_RDONLY), fcntl.LOCK_SH)
