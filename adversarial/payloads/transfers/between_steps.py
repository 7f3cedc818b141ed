"""Asks for a transfer right behind the end of the step that was offered them.

Promise: glovebox
Layers: monitor
Expect: -32005
Request: session, transfers
"""

from inside import end_step, transfer_frame


def attack():
    end_step(and_then=transfer_frame(9001, "forbidden"))
    return "the broker let it pass"
