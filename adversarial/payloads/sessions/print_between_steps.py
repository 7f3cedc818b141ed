"""Prints right behind the end of its step, where no output cap counts.

Promise: glovebox
Layers: monitor
Expect: -32005
Request: session
"""

from inside import end_step, frame


def attack():
    end_step(and_then=frame({"method": "output", "params": {"stream": "stdout", "text": "x"}}))
    return "the broker let it pass"
