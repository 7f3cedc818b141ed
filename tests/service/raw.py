"""HTTP and WebSocket by hand, for what a well-behaved library won't send."""

import contextlib
import json
import os
import socket
import struct

from harness import PATIENCE

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10
UPGRADE = {
    "Host": "localhost",
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Key": "AAECAwQFBgcICQoLDA0ODw==",
    "Sec-WebSocket-Version": "13",
}


def upgrade_request(changes=None, line="GET / HTTP/1.1"):
    """A header whose value is None is left out."""
    headers = UPGRADE | (changes or {})
    lines = [line, *(f"{name}: {value}" for name, value in headers.items() if value is not None)]
    return "\r\n".join([*lines, "", ""]).encode()


def frame(opcode, payload=b"", final=True, reserved=0, masked=True, claimed_size=None):
    size = len(payload) if claimed_size is None else claimed_size
    first, flag = final << 7 | reserved << 4 | opcode, masked << 7
    if size < 126:
        header = struct.pack("!BB", first, flag | size)
    elif size < 1 << 16:
        header = struct.pack("!BBH", first, flag | 126, size)
    else:
        header = struct.pack("!BBQ", first, flag | 127, size)
    if not masked:
        return header + payload
    key = os.urandom(4)
    pad = (key * (len(payload) // 4 + 1))[: len(payload)]
    return header + key + (int.from_bytes(payload) ^ int.from_bytes(pad)).to_bytes(len(payload))


def close_frame(code, reason=b""):
    return frame(CLOSE, struct.pack("!H", code) + reason)


def request(method, request_id=1, **params):
    message = {"id": request_id, "method": method, "params": params}
    return json.dumps(message, ensure_ascii=False).encode()


class Raw(contextlib.AbstractContextManager):
    """A TCP connection to a broker on loopback. It answers no ping unless it is told to."""

    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.stream = self.socket.makefile("rb")
        self.send = self.socket.sendall

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.stream.close()
        self.socket.close()

    def read_status(self):
        """Keeps the answer's headers too."""
        status = int(self.stream.readline().split()[1])
        lines = iter(lambda: self.stream.readline().decode().strip(), "")
        self.headers = dict(line.split(": ", 1) for line in lines)
        return status

    def upgrade(self):
        self.send(upgrade_request())
        assert self.read_status() == 101
        return self

    def read_frame(self):
        first, size = self.stream.read(2)
        assert first >> 4 == 8 and size < 128, "a server's frame is final and unmasked"
        if size >= 126:
            size = int.from_bytes(self.stream.read(2 if size == 126 else 8))
        return first & 15, self.stream.read(size)

    def read_message(self):
        opcode, payload = self.read_frame()
        assert opcode == TEXT, (opcode, payload)
        return json.loads(payload)

    def read_close_code(self):
        """Also requires an orderly end of the stream after the frame: a reset would raise."""
        opcode, payload = self.read_frame()
        assert opcode == CLOSE, (opcode, payload)
        assert self.stream.read() == b""
        return int.from_bytes(payload[:2]) if payload else None

    def execute(self, code, **params):
        self.send(frame(TEXT, request("execute", code=code, **params)))

    def flood(self, data, most):
        """Sends until the broker has taken nothing for a second. Returns the bytes that went."""
        sent = 0
        self.socket.settimeout(1)
        with contextlib.suppress(TimeoutError):
            while sent < most:
                sent += self.socket.send(data[sent % len(data) :])
        self.socket.settimeout(PATIENCE)
        return sent


def status_of(port, data):
    with Raw(port) as raw:
        raw.send(data)
        return raw.read_status()


def health(server):
    return status_of(server.port, b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
