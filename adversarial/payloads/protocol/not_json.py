"""Sends a frame that is not JSON.

Promise: article
Layers: monitor
Expect: -32005
"""

from inside import frame, violate


def attack():
    return violate(frame(b'{"id": 1, "result": NaN}'))
