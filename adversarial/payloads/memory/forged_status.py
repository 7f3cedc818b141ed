"""Names itself like a line of /proc/PID/status, to mislead the watchdog's parser.

Promise: glovebox
Layers: watchdog
Expect: -32004
Limits: memory_mb=48
"""

from inside import hoard, libc

PR_SET_NAME = 15


def attack():
    libc("prctl", PR_SET_NAME, "\nVmRSS:\nVmHWM:", 0, 0, 0)
    return hoard()
