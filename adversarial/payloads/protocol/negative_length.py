"""Claims a negative length.

Promise: article
Layers: monitor
Expect: -32005
"""

from inside import violate


def attack():
    return violate(b"Content-Length: -1\r\n\r\n{")
