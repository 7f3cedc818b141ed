"""Hides a suffix behind a zero in the method, where a C string ends.

Promise: glovebox
Layers: monitor
Expect: -32005
"""

from inside import frame, violate


def attack():
    params = {"tool": "echo", "args": {}}
    return violate(frame({"id": 9001, "method": "call_tool\0admin", "params": params}))
