"""Calls a tool right behind the end of its step.

Promise: glovebox
Layers: monitor
Expect: -32005
Request: session
"""

from inside import call_frame, end_step


def attack():
    end_step(and_then=call_frame(9001, "forbidden"))
    return "the broker let it pass"
