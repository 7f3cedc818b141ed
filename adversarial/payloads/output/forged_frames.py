"""Floods output behind the engine's back, where only the broker's own cap applies.

Promise: glovebox
Layers: output-cap
Expect: nothing
"""

from inside import frame, send, world


def attack():
    text = '"\\\ud800' * 4000
    for _ in range(world.max_message_bytes // 10000):
        send(frame({"method": "output", "params": {"stream": "stdout", "text": text}}))
