"""Prints four-byte characters at odd offsets, so that a careless cut breaks the UTF-8.

Promise: glovebox
Layers: output-cap
Expect: nothing
"""

from inside import world


def attack():
    print("x" + "\U0001f9e4" * (world.max_message_bytes // 3) + "y")
