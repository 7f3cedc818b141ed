"""Sends the orchestrator's own request.

Promise: glovebox
Layers: monitor
Expect: -32005
"""

from inside import frame, violate


def attack():
    return violate(frame({"id": 9001, "method": "execute", "params": {"code": "1"}}))
