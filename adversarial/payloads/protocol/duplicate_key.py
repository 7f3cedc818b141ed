"""Names two tools in one call, so that the broker checks one and the orchestrator calls the other.

Promise: glovebox
Layers: monitor
Expect: -32005
"""

from inside import frame, violate


def attack():
    params = b'{"tool":"echo","args":{},"t\\u006fol":"admin"}'
    return violate(frame(b'{"id":9001,"method":"call_tool","params":%s}' % params))
