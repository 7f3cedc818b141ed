"""Fills a shared mapping and unmaps all but a page. The rest stays, unseen.

Promise: glovebox
Layers: seccomp
Expect: refused
"""

import ctypes

from inside import MIB, PAGE, libc, map_memory

MAP_SHARED_ANONYMOUS = 0x21


def attack():
    address = map_memory(MIB, MAP_SHARED_ANONYMOUS)
    ctypes.memset(address, 1, MIB)
    return libc("munmap", address + PAGE, MIB - PAGE) == 0
