"""Whether the kernel ends a process when its broker is killed."""

import contextlib
import os
import signal

from harness import wait_until
from kit import process


def dies_with(broker, pid):
    """It is stopped first, so that it can't notice the hang-up and leave by itself."""
    handle = os.pidfd_open(pid)
    signal.pidfd_send_signal(handle, signal.SIGSTOP)
    wait_until(lambda: not process.is_awake(pid), "it stops")
    broker.process.kill()
    has_died = process.eventually(lambda: not process.is_running(pid), 10)
    with contextlib.suppress(ProcessLookupError):
        signal.pidfd_send_signal(handle, signal.SIGKILL)
    os.close(handle)
    return has_died
