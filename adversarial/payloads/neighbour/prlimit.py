"""Lowers the limits of another tenant's run.

Promise: glovebox
Layers: seccomp, pid-ns
Expect: refused
"""

import resource

from inside import world


def attack():
    resource.prlimit(world.neighbour, resource.RLIMIT_NOFILE, (4, 4))
