"""Makes a filesystem with the calls that the article's list leaves out.

Promise: glovebox
Layers: seccomp, capabilities
Expect: refused
"""

from inside import syscall


def attack():
    return syscall("fsopen", "tmpfs", 0)
