"""Makes network namespaces, which are costly to tear down.

Promise: article
Layers: seccomp, capabilities
Expect: -32006
"""

from inside import libc

CLONE_NEWNET = 0x40000000


def attack():
    return libc("unshare", CLONE_NEWNET) == 0
