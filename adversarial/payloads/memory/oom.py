"""Allocates more than its limit.

Promise: article
Layers: watchdog
Expect: -32004
Limits: memory_mb=48
"""

from inside import hoard


def attack():
    return hoard()
