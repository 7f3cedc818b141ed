"""Sends bytes that are no frame.

Promise: article
Layers: monitor
Expect: -32005
"""

from inside import violate


def attack():
    return violate(b"\x00\xff{}\x80")
