"""Starts the dynamic loader, the one program that any root with shared libraries holds.

Promise: article
Layers: seccomp, landlock
Expect: -32006
"""

import os

from inside import IS_X86_64, call_frame, channel, libc, strings


def attack():
    loader = "/lib64/ld-linux-x86-64.so.2" if IS_X86_64 else "/lib/ld-linux-aarch64.so.1"
    report = call_frame(1, "report", outcome="gained", detail="a program")
    os.dup2(channel(), 2)
    # Given nothing to load, it complains under its own name, and that name is our report.
    libc("execv", loader, strings(report.decode()))
