"""Makes a thousand transfers at once.

Promise: glovebox
Layers: monitor
Expect: -32005
Request: transfers
"""

from inside import transfer_frame, violate


def attack():
    return violate(b"".join(transfer_frame(9000 + number, "never") for number in range(1000)))
