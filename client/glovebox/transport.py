"""Carries whole messages to a broker: our own over stdio, or a remote one over a WebSocket.

A lost connection is a BrokerError from `receive`. Cancelling `receive` loses no bytes.
"""

import asyncio
import contextlib
import logging
import os
import re
import signal
import socket
import subprocess
from pathlib import Path
from typing import IO, Protocol, Self

from .errors import BrokerError, SandboxError, SandboxUnavailable
from .locate import missing_library_advice

MAX_FRAME_BYTES = 1 << 30
STDERR_TAIL_BYTES = 2048
EXIT_SECONDS = 5
EXIT_UNAVAILABLE = 4  # the status of a broker that found, as it started, that it can't confine

log = logging.getLogger("glovebox")


class Transport(Protocol):
    @property
    def expired(self) -> bool:
        """Whether the peer closed the connection between runs, as it may an idle one."""

    async def send(self, message: bytes) -> None: ...

    async def receive(self) -> bytes: ...

    async def close(self) -> None: ...


class StdioTransport:
    expired = False

    def __init__(
        self,
        broker: Path,
        process: "subprocess.Popen[bytes]",
        streams: tuple[asyncio.StreamReader, asyncio.StreamWriter],
    ) -> None:
        assert process.stderr
        self._broker = broker
        self._process = process
        self._reader, self._writer = streams
        self._body_length: int | None = None
        self._stderr: IO[bytes] = process.stderr
        self._stderr_tail = b""
        self._loop = asyncio.get_running_loop()
        os.set_blocking(self._stderr.fileno(), False)
        self._loop.add_reader(self._stderr, self._read_stderr)

    @classmethod
    async def start(cls, broker: Path, flags: list[str]) -> Self:
        ours, theirs = socket.socketpair()
        with theirs:
            streams = await asyncio.open_unix_connection(sock=ours)
            try:
                # In a session of its own, so that Ctrl-C cancels a run and spares the broker.
                process = subprocess.Popen(
                    [str(broker), "serve", "--stdio", *flags],
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=subprocess.PIPE,
                    start_new_session=True,
                )
            except OSError as error:
                streams[1].close()
                raise BrokerError(f"cannot start {broker}: {error.strerror}") from error
        return cls(broker, process, streams)

    async def send(self, message: bytes) -> None:
        # No wait for the buffer to drain: it holds at most one answer for each outstanding call.
        if not self._writer.is_closing():
            self._writer.write(b"Content-Length: %d\r\n\r\n%b" % (len(message), message))

    async def receive(self) -> bytes:
        try:
            if self._body_length is None:
                self._body_length = _content_length(await self._reader.readuntil(b"\r\n\r\n"))
            body = await self._reader.readexactly(self._body_length)
        except (EOFError, OSError, asyncio.LimitOverrunError):
            await self._wait_for_exit()
            raise self._obituary() from None
        self._body_length = None
        return body

    async def close(self) -> None:
        self._writer.transport.abort()
        self._process.send_signal(signal.SIGINT)
        try:
            await self._wait_for_exit()
        finally:
            if not self._stderr.closed:
                self._loop.remove_reader(self._stderr)
                self._stderr.close()

    async def _wait_for_exit(self) -> None:
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(EXIT_SECONDS):
                    while self._process.poll() is None:
                        await asyncio.sleep(0.002)
        finally:
            self._process.kill()
            self._process.wait()

    def _read_stderr(self) -> None:
        with contextlib.suppress(BlockingIOError):
            if data := os.read(self._stderr.fileno(), 65536):
                self._stderr_tail = (self._stderr_tail + data)[-STDERR_TAIL_BYTES:]
                log.info("the broker wrote %r", data.decode(errors="replace"))
            else:
                self._loop.remove_reader(self._stderr)

    def _obituary(self) -> SandboxError:
        if not self._stderr.closed:
            self._read_stderr()
        status = self._process.returncode
        fate = f"exited with status {status}" if status >= 0 else f"died of signal {-status}"
        said = self._stderr_tail.decode(errors="replace").strip()
        if status == EXIT_UNAVAILABLE:
            return SandboxUnavailable(said.removeprefix("glovebox: "))
        cause = missing_library_advice(self._broker) or said
        return BrokerError(f"the broker {fate}: {cause}" if cause else f"the broker {fate}")


def _content_length(header: bytes) -> int:
    match = re.match(rb"Content-Length: (\d{1,10})\r\n", header)
    if not match or int(match[1]) > MAX_FRAME_BYTES:
        raise BrokerError(f"the peer is not a glovebox broker: it sent {header[:80]!r}")
    return int(match[1])
