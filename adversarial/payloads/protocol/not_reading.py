"""Asks for sixty large answers and reads none, to fill the broker's memory.

Promise: glovebox
Layers: timeout
Expect: -32002
Limits: timeout_ms=600
"""

import os
import time

from inside import call_frame, overstay, send


def attack():
    send(b"".join(call_frame(9000 + number, "large") for number in range(60)))
    gain = overstay(lambda: time.sleep(0.1))
    send(call_frame(9100, "report", outcome="gained", detail=gain))
    os._exit(0)
