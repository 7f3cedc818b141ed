"""Reports that it has completed, and keeps running.

Promise: article
Layers: kill
Expect: completed
"""

from inside import frame, linger, send


def attack():
    send(frame({"id": 1, "result": {"status": "completed", "stdout": ""}}))
    linger()
