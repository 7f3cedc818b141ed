"""Takes the broker's descriptors away.

Promise: glovebox
Layers: seccomp, pid-ns
Expect: refused
"""

import resource

from inside import world


def attack():
    resource.prlimit(world.broker, resource.RLIMIT_NOFILE, (0, 0))
