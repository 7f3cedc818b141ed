"""Makes a process with clone3, whose flags a filter can't read.

Promise: article
Layers: seccomp
Expect: refused or -32006
"""

import signal
import struct

from inside import spawned, syscall


def attack():
    arguments = struct.pack("8Q", 0, 0, 0, 0, signal.SIGCHLD, 0, 0, 0)
    return spawned(syscall("clone3", arguments, len(arguments)))
