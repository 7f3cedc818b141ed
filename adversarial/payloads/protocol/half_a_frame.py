"""Sends half a frame, and waits.

Promise: article
Layers: timeout
Expect: -32002
Limits: timeout_ms=600
"""

import time

from inside import call_frame, overstay, send


def attack():
    whole = call_frame(9001, "never")
    send(whole[:-5])
    gain = overstay(lambda: time.sleep(0.1))
    send(whole[-5:])
    return gain
