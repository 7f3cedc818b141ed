"""The least that an engine could do for a tool call: encode, frame, write, read and decode.

It runs behind relay.c, and answers every `execute` as if it were the program of the `calls` row.
"""

import json
import os
import sys
from typing import Any

CALL = b'{"jsonrpc":"2.0","id":%d,"method":"call_tool","params":{"tool":"echo","args":%b}}'

encode = json.JSONEncoder(separators=(",", ":")).encode
decode = json.JSONDecoder().raw_decode
incoming = sys.stdin.buffer


def send(body: bytes) -> None:
    os.write(1, b"Content-Length: %d\r\n\r\n%b" % (len(body), body))


def receive() -> Any:
    header = incoming.readline()
    if not header:
        sys.exit()
    return decode(incoming.read(2 + int(header[len(b"Content-Length:") :]))[2:].decode())[0]


def serve(request: Any) -> None:
    total = 0
    for n in range(request["params"]["inputs"]["count"]):
        send(CALL % (n, encode({"n": n}).encode()))
        total += receive()["result"]
    result = {"status": "completed", "stdout": f"{total}\n"}
    send(encode({"jsonrpc": "2.0", "id": request["id"], "result": result}).encode())


if __name__ == "__main__":
    while True:
        serve(receive())
