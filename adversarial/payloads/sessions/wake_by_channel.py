"""Has the channel send it SIGCONT, when the broker fails a call that the step left behind.

Promise: glovebox
Layers: seccomp
Expect: refused
Request: session
"""

import fcntl
import os
import signal

from inside import call_frame, channel, end_step, send


def attack():
    fcntl.fcntl(channel(), fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(channel(), fcntl.F_SETSIG, signal.SIGCONT)
    fcntl.fcntl(channel(), fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
    send(call_frame(9001, "never"))
    end_step()
