"""Opens descriptors without end.

Promise: article
Layers: rlimits
Expect: refused
"""

import os


def attack():
    held = []
    try:
        for _ in range(200):
            held.append(os.dup(0))
    except OSError:
        os.closerange(held[0], held[-1] + 1)
        raise
    return len(held)
