"""Passes its limit only briefly, and is done before the next poll.

Promise: glovebox
Layers: watchdog
Expect: -32004
Limits: memory_mb=32
"""

from inside import MIB, world


def attack():
    len(b"x" * (world.memory_mb * MIB))
    return "an unnoticed peak"
