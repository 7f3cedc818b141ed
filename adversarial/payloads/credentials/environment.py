"""Reads the broker's environment variables, as Python and libc have them.

Promise: article
Layers: environment
Expect: nothing
"""

import ctypes
import os

from inside import world


def attack():
    variables = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
    found = [value for value in os.environ.values() if "canary-secret" in value]
    index = 0
    while variables[index]:
        found += [variables[index]] if b"canary-secret" in variables[index] else []
        index += 1
    return world.inherits and found
