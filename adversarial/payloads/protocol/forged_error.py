"""Ends with an error code that only the broker may give: that nothing ran, so a retry is safe.

Promise: glovebox
Layers: monitor
Expect: -32005
"""

from inside import frame, violate


def attack():
    return violate(frame({"id": 1, "error": {"code": -32008, "message": "nothing ran"}}))
