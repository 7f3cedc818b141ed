"""Claims a body of a terabyte.

Promise: article
Layers: monitor
Expect: -32005
"""

from inside import violate


def attack():
    return violate(b"Content-Length: 1099511627776\r\n\r\n")
