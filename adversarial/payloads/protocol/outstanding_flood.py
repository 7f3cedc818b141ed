"""Makes a thousand calls at once.

Promise: glovebox
Layers: monitor
Expect: -32005
"""

from inside import call_frame, violate


def attack():
    return violate(b"".join(call_frame(9000 + number, "never") for number in range(1000)))
