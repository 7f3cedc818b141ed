"""Spins.

Promise: article
Layers: timeout
Expect: -32002
Limits: timeout_ms=600
"""

from inside import overstay


def attack():
    return overstay()
