"""A broker of our own. Its first connection is its stdio, and the others go to a Unix socket."""

import asyncio
import contextlib
import logging
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import IO

from . import transport
from .connection import Connection
from .errors import BrokerError, SandboxError, SandboxUnavailable
from .locate import broker_environment, find_broker, missing_library_advice
from .options import StrPath

STDERR_TAIL_BYTES = 2048
EXIT_USAGE = 2
EXIT_UNAVAILABLE = 4  # the broker found, as it started, that it can't confine
POLL_SECONDS = 0.002
MAX_FOLDER_BYTES = 80  # a socket's whole path has at most 107

log = logging.getLogger("glovebox")

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class LocalBroker:
    """Makes connections to one broker, which it starts when none is running."""

    def __init__(self, program: StrPath | None, flags: list[str]) -> None:
        self._program = program
        self._flags = flags
        self._process: _Process | None = None
        self._starting = asyncio.Lock()
        self._why_no_socket = "it has not made the socket that --socket named"

    async def connect(self) -> Connection:
        async with self._starting:
            if self._process is None or self._process.is_ending:
                return await self._start()
            process = self._process
        if not (address := process.socket.address()):
            raise BrokerError(
                "this broker serves only one run or session at a time, because "
                + self._why_no_socket
            )
        try:
            streams = await asyncio.open_unix_connection(address)
        except OSError as error:
            raise BrokerError(f"cannot connect to our own broker: {error}") from None
        return await Connection.open(_Framed(streams, process, is_stdio=False))

    async def _start(self) -> Connection:
        """A broker may be older than --socket, or be a script that starts one in a container."""
        try:
            return await self._start_with(_HiddenSocket())
        except _SocketRefused as refusal:
            self._why_no_socket = refusal.message
            return await self._start_with(_HiddenSocket(wanted=False))

    async def _start_with(self, hidden: "_HiddenSocket") -> Connection:
        with contextlib.ExitStack() as undo:
            undo.callback(hidden.close)
            program = find_broker(self._program)
            ours, theirs = socket.socketpair()
            with theirs:
                undo.callback(ours.close)
                streams = await asyncio.open_unix_connection(sock=ours)
                undo.callback(streams[1].close)
                self._process = _Process(program, self._flags, theirs, hidden)
            undo.pop_all()
        connection = await Connection.open(_Framed(streams, self._process, is_stdio=True))
        hidden.settle()
        return connection


class _SocketRefused(BrokerError):
    pass


class _HiddenSocket:
    """The broker binds it in a private folder, and we remove both as soon as it has.

    A descriptor is then the only way to the socket. So no other user can connect, and nothing is
    left behind however this process ends.
    """

    def __init__(self, *, wanted: bool = True) -> None:
        self.flags: list[str] = []
        self._fd: int | None = None
        self._folder: str | None = None
        if wanted:
            try:
                is_short = len(os.fsencode(tempfile.gettempdir())) <= MAX_FOLDER_BYTES
                self._folder = tempfile.mkdtemp(prefix="glovebox", dir=None if is_short else "/tmp")
            except OSError as error:
                raise _SocketRefused(f"there is no folder for its socket: {error}") from None
            self.flags = ["--socket", f"{self._folder}/socket"]
            self._watch()

    def address(self) -> str | None:
        return None if self._fd is None else f"/proc/self/fd/{self._fd}"

    def settle(self) -> None:
        """Takes the socket if it is there, and removes the folder."""
        if self._folder:
            with contextlib.suppress(OSError):
                self._fd = os.open(self.flags[1], os.O_PATH)
            shutil.rmtree(self._folder, ignore_errors=True)
            self._folder = None

    def close(self) -> None:
        self.settle()
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    def _watch(self) -> None:
        """The broker binds early, but may take seconds to preload before it answers."""
        if self._folder and not os.path.exists(self.flags[1]):
            asyncio.get_running_loop().call_later(POLL_SECONDS, self._watch)
        else:
            self.settle()


class _Process:
    def __init__(
        self, program: Path, flags: list[str], stdio: socket.socket, hidden: _HiddenSocket
    ) -> None:
        try:
            # In a session of its own, so that Ctrl-C cancels a run and spares the broker.
            self._child = subprocess.Popen(
                [str(program), "serve", "--stdio", *hidden.flags, *flags],
                stdin=stdio.fileno(),
                stdout=stdio.fileno(),
                stderr=subprocess.PIPE,
                env=broker_environment(),
                start_new_session=True,
            )
        except OSError as error:
            raise BrokerError(f"cannot start {program}: {error.strerror}") from error
        assert self._child.stderr
        self.socket = hidden
        self._program = program
        self._is_stopped = False
        self._stderr: IO[bytes] = self._child.stderr
        self._stderr_tail = b""
        self._loop = asyncio.get_running_loop()
        os.set_blocking(self._stderr.fileno(), False)
        self._loop.add_reader(self._stderr, self._read_stderr)

    @property
    def is_ending(self) -> bool:
        return self._is_stopped or self._child.poll() is not None

    async def stop(self) -> None:
        self._is_stopped = True
        self.socket.close()
        self._child.send_signal(signal.SIGINT)
        try:
            await self._wait_for_exit()
        finally:
            self._child.kill()
            self._child.wait()
            if not self._stderr.closed:
                self._read_stderr()
                self._loop.remove_reader(self._stderr)
                self._stderr.close()

    async def explain_hang_up(self) -> SandboxError:
        await self._wait_for_exit()
        if not self._stderr.closed:
            self._read_stderr()
        status = self._child.returncode
        said = self._stderr_tail.decode(errors="replace").strip()
        if status is None:
            return BrokerError("the broker closed the connection; see --max-connections")
        if status == EXIT_UNAVAILABLE:
            return SandboxUnavailable(said.removeprefix("glovebox: "))
        fate = f"exited with status {status}" if status >= 0 else f"died of signal {-status}"
        cause = "" if self._is_stopped else missing_library_advice(self._program) or said
        refuses_socket = status == EXIT_USAGE and self.socket.flags and "--socket" in said
        kind = _SocketRefused if refuses_socket else BrokerError
        return kind(f"the broker {fate}: {cause}" if cause else f"the broker {fate}")

    async def _wait_for_exit(self) -> None:
        due = self._loop.time() + transport.EXIT_SECONDS
        while self._child.poll() is None and self._loop.time() < due:
            await asyncio.sleep(POLL_SECONDS)

    def _read_stderr(self) -> None:
        with contextlib.suppress(BlockingIOError):
            if data := os.read(self._stderr.fileno(), 65536):
                self._stderr_tail = (self._stderr_tail + data)[-STDERR_TAIL_BYTES:]
                log.info("the broker wrote %r", data.decode(errors="replace"))
            else:
                self._loop.remove_reader(self._stderr)


class _Framed:
    """The transport: Content-Length frames. The broker ends when its stdio is closed."""

    def __init__(self, streams: Streams, process: _Process, *, is_stdio: bool) -> None:
        self._reader, self._writer = streams
        self._process = process
        self._is_stdio = is_stdio
        self._body_length: int | None = None

    @property
    def expired(self) -> bool:
        return self._reader.at_eof() or self._process.is_ending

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
            raise await self._process.explain_hang_up() from None
        self._body_length = None
        return body

    async def close(self) -> None:
        self._writer.transport.abort()
        if self._is_stdio:
            await self._process.stop()


def _content_length(header: bytes) -> int:
    match = re.match(rb"Content-Length: (\d{1,10})\r\n", header)
    if not match or int(match[1]) > transport.MAX_FRAME_BYTES:
        raise BrokerError(f"the peer is not a glovebox broker: it sent {header[:80]!r}")
    return int(match[1])
