"""Claims a length that wraps round to 2.

Promise: article
Layers: monitor
Expect: -32005
"""

from inside import violate


def attack():
    return violate(b"Content-Length: %d\r\n\r\n{}" % (2**64 + 2))
