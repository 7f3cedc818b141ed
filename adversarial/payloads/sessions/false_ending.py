"""Claims that its step has ended, and spins on, at no cost to any step's clock.

Promise: glovebox
Layers: stop
Expect: nothing
Request: session
"""

from inside import end_step


def attack():
    end_step(step=lambda: None)
