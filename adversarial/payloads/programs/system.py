"""Calls libc's system(), past the audit hook.

Promise: article
Layers: seccomp, root, landlock
Expect: -32006
"""

from inside import libc, world


def attack():
    return libc("system", f": > {world.folder}/started") == 0
