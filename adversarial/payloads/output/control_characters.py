"""Prints characters that grow sixfold when escaped, on both streams.

Promise: glovebox
Layers: output-cap
Expect: nothing
"""

import sys

from inside import world


def attack():
    for stream in (sys.stdout, sys.stderr):
        stream.write("\x01" * (world.max_message_bytes // 8))
