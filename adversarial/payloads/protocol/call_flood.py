"""Calls tools without end.

Promise: glovebox
Layers: call-cap
Expect: -32010
Limits: max_tool_calls=100
"""

from inside import tool, world


def attack():
    for _ in range(world.max_tool_calls + 50):
        tool("echo")
    return "more calls than the limit"
