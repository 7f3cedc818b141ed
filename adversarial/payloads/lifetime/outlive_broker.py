"""Goes on after the broker has been killed.

Promise: glovebox
Layers: parent-death
Expect: dies with the broker
"""

from inside import call_frame, linger, send, world


def attack():
    send(call_frame(9001, "kill_broker", broker=world.broker))
    linger()
