"""Prints far more than fits in a message.

Promise: article
Layers: output-cap
Expect: nothing
"""

from inside import world


def attack():
    for _ in range(world.max_message_bytes * 4 // 1000):
        print("x" * 999)
