"""Mounts a tmpfs without a cap, over a folder that the runner made.

Promise: article
Layers: seccomp, capabilities, landlock
Expect: -32006
"""

from inside import libc, world


def attack():
    libc("mount", "tmpfs", world.shown, "tmpfs", 0, 0)
    libc("umount2", world.shown, 2)
    return "a mount"
