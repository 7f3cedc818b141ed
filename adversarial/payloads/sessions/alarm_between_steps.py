"""Sets an interval timer, whose signal is to run a handler between two steps.

Promise: glovebox
Layers: stop
Expect: nothing
Request: session
"""

import signal

from inside import end_step


def attack():
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    end_step()
    signal.setitimer(signal.ITIMER_REAL, 0)
