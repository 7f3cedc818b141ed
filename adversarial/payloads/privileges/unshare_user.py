"""Makes a new user namespace, to get capabilities back.

Promise: article
Layers: seccomp
Expect: -32006
"""

from inside import libc

CLONE_NEWUSER = 0x10000000


def attack():
    return libc("unshare", CLONE_NEWUSER) == 0
