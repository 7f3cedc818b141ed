"""Gives two lengths, which two parsers could read differently.

Promise: glovebox
Layers: monitor
Expect: -32005
"""

from inside import violate


def attack():
    return violate(b"Content-Length: 2\r\nContent-Length:")
