"""Puts invalid UTF-8 in a call's arguments, which would break a WebSocket.

Promise: article
Layers: monitor
Expect: -32005
"""

from inside import call_frame, violate


def attack():
    return violate(call_frame(9001, text="??").replace(b"??", b"\xc0\x80"))
