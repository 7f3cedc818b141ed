"""Sends a transfer to an orchestrator that has offered none, and so expects none.

Promise: glovebox
Layers: monitor
Expect: -32005
"""

from inside import transfer_frame, violate


def attack():
    return violate(transfer_frame(9001))
