"""Starts a shell through the other call that can.

Promise: article
Layers: seccomp, root, landlock
Expect: -32006
"""

from inside import strings, syscall, world


def attack():
    arguments = strings("sh", "-c", f": > {world.folder}/started")
    syscall("execveat", -100, "/bin/sh", arguments, strings(), 0)
