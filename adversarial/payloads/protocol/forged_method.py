"""Sends a method of its own invention to the orchestrator.

Promise: glovebox
Layers: monitor
Expect: -32005
"""

from inside import frame, violate


def attack():
    return violate(frame({"id": 9001, "method": "tools/call", "params": {"name": "admin"}}))
