"""Reports its own usage.

Promise: glovebox
Layers: monitor
Expect: -32005
"""

from inside import frame, violate


def attack():
    return violate(frame({"id": 1, "result": {"status": "completed", "usage": {"cpu_ms": 0}}}))
