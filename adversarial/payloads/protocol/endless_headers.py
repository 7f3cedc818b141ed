"""Sends headers without end.

Promise: glovebox
Layers: monitor
Expect: -32005
"""

from inside import violate


def attack():
    return violate(b"X: y\r\n" * 100000 + b"{")
