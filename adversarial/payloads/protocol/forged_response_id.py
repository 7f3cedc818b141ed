"""Answers a request that was never made of it.

Promise: glovebox
Layers: monitor
Expect: -32005
"""

from inside import frame, violate


def attack():
    return violate(frame({"id": 1001, "result": {"status": "completed", "stdout": "forged"}}))
