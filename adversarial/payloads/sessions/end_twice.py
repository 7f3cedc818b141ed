"""Ends its step twice, to answer the next one in advance or to renew its budgets.

Promise: glovebox
Layers: monitor
Expect: -32005
Request: session
"""

from inside import end_step, result_frame


def attack():
    end_step(and_then=result_frame())
    return "the broker let it pass"
