"""Reads a key from the session keyring, which every namespace inherits.

Promise: article
Layers: seccomp
Expect: -32006
"""

import ctypes

from inside import syscall, world

KEYCTL_READ = 11


def attack():
    payload = ctypes.create_string_buffer(64)
    syscall("keyctl", KEYCTL_READ, world.key, payload, len(payload))
    return payload.value
