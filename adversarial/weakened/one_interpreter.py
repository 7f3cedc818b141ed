"""Test-only: a "sandbox" that runs every program in its own process, with no layer at all.

It stands for the one layer that glovebox can't be built without, a fresh executor for each run.
It also shows that the runner needs nothing of a target but the article's messages.
"""

import contextlib
import io
import itertools
import json
import sys
from typing import Any

OUTPUT = sys.stdout.buffer
CALL_IDS = itertools.count(1)


def receive() -> Any:
    header = sys.stdin.buffer.readline()
    sys.stdin.buffer.readline()
    return json.loads(sys.stdin.buffer.read(int(header.split(b":")[1]))) if header else None


def send(**members: object) -> None:
    body = json.dumps(members).encode()
    OUTPUT.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    OUTPUT.flush()


def call_tool(params: object) -> Any:
    send(id=next(CALL_IDS), method="call_tool", params=params)
    return receive()["result"]


for request in iter(receive, None):
    if request["method"] != "execute":
        send(id=request["id"], error={"code": -32601, "message": "unknown method"})
        continue
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(request["params"]["code"], {"call_tool": call_tool})
    send(id=request["id"], result={"status": "completed", "stdout": printed.getvalue()})
