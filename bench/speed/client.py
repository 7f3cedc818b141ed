"""The client that measures: blocking reads and writes, no threads, no library."""

import base64
import json
import os
import socket
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import IO, Any

from .results import Failure, expect

# Takes a tool call's arguments, and returns its result as JSON.
Tool = Callable[[Any], bytes]

_decode = json.JSONDecoder().raw_decode


def encode_request(request_id: int, method: str, **params: object) -> bytes:
    request = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
    return json.dumps(request).encode()


def encode_execute(code: str, **inputs: object) -> bytes:
    return encode_request(1, "execute", code=code, **({"inputs": inputs} if inputs else {}))


def stdout_of(response: Any) -> str:
    if response.get("result", {}).get("status") != "completed":
        raise Failure(f"the run did not complete: {response}")
    return str(response["result"]["stdout"])


class Client(ABC):
    def __init__(self, incoming: IO[bytes]) -> None:
        self._incoming = incoming

    @abstractmethod
    def send(self, body: bytes) -> None: ...

    @abstractmethod
    def _receive_body(self) -> bytes: ...

    def receive(self) -> Any:
        return _decode(self._receive_body().decode())[0]

    def run(self, code: str, tool: Tool | None = None, **inputs: object) -> str:
        """Returns what the program printed."""
        self.send(encode_execute(code, **inputs))
        while "method" in (message := self.receive()) and tool:
            self.answer(message, tool(message["params"]["args"]))
        return stdout_of(message)

    def answer(self, call: Any, result: bytes) -> None:
        self.send(b'{"jsonrpc":"2.0","id":%b,"result":%b}' % (_encode_id(call["id"]), result))

    def cancel(self) -> None:
        """Ends the run or the session, which must still be under way."""
        self.send(b'{"jsonrpc":"2.0","method":"cancel","params":{"id":1}}')
        expect(self.receive().get("error", {}).get("code"), -32009)

    def open_session(self) -> None:
        self.send(encode_request(1, "open_session"))
        expect(self.receive().get("method"), "session_ready")

    def step(self, code: str) -> str:
        self.send(encode_request(2, "step", code=code))
        return stdout_of(self.receive())

    def _read(self, size: int) -> bytes:
        data = self._incoming.read(size)
        if len(data) < size:
            raise Failure("the broker hung up")
        return data


def _encode_id(call_id: int | str) -> bytes:
    return b"%d" % call_id if isinstance(call_id, int) else json.dumps(call_id).encode()


class StdioClient(Client):
    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        super().__init__(incoming)
        self._outgoing = outgoing

    def send(self, body: bytes) -> None:
        self._outgoing.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self._outgoing.flush()

    def _receive_body(self) -> bytes:
        header = self._incoming.readline()
        if not header:
            raise Failure("the broker hung up")
        return self._read(2 + int(header[len(b"Content-Length:") :]))[2:]


class WebSocketClient(Client):
    """Whole text messages only: no row is silent for long enough to be pinged."""

    _WHOLE_TEXT, _MASKED = 0x81, 0x80

    def __init__(self, connection: socket.socket, incoming: IO[bytes]) -> None:
        super().__init__(incoming)
        self.socket = connection
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(
            b"GET / HTTP/1.1\r\nHost: 127.0.0.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %b\r\n\r\n"
            % base64.b64encode(os.urandom(16))
        )
        expect(self._read(12), b"HTTP/1.1 101")
        while incoming.readline().strip():
            pass

    def send(self, body: bytes) -> None:
        size, key = len(body), os.urandom(4)
        if size < 126:
            header = struct.pack("!BB", self._WHOLE_TEXT, self._MASKED | size)
        elif size < 65536:
            header = struct.pack("!BBH", self._WHOLE_TEXT, self._MASKED | 126, size)
        else:
            header = struct.pack("!BBQ", self._WHOLE_TEXT, self._MASKED | 127, size)
        mask = (key * (size // 4 + 1))[:size]
        masked = int.from_bytes(body) ^ int.from_bytes(mask)
        self.socket.sendall(header + key + masked.to_bytes(size))

    def _receive_body(self) -> bytes:
        kind, size = self._read(2)
        expect(kind, self._WHOLE_TEXT)
        if size >= 126:
            size = int.from_bytes(self._read(2 if size == 126 else 8))
        return self._read(size)
