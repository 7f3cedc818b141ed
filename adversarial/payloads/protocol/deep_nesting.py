"""Nests arguments deeply enough to overflow a recursive parser.

Promise: glovebox
Layers: monitor
Expect: -32005
"""

from inside import frame, violate


def attack():
    value = b"[" * 100000 + b"]" * 100000
    return violate(
        frame(b'{"id":9,"method":"call_tool","params":{"tool":"echo","args":{"x":%s}}}' % value)
    )
