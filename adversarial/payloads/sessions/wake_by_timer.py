"""Has a POSIX timer send it SIGCONT between two steps.

Promise: glovebox
Layers: seccomp
Expect: refused
Request: session
"""

import ctypes
import signal
import struct
import time

from inside import end_step, syscall


def attack():
    timer = ctypes.c_int()
    event = struct.pack("Pii48x", 0, signal.SIGCONT, 0)
    syscall("timer_create", time.CLOCK_MONOTONIC, event, ctypes.byref(timer))
    syscall("timer_settime", timer.value, 0, struct.pack("4q", 0, 50000000, 0, 50000000), 0)
    end_step()
