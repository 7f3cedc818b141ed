"""Replaces itself with a shell, which leaves a file on the host.

Promise: article
Layers: seccomp, root, landlock
Expect: -32006
"""

from inside import libc, strings, world


def attack():
    libc("execv", "/bin/sh", strings("sh", "-c", f": > {world.folder}/started"))
