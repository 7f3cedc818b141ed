"""A broker elsewhere, over WebSocket. Imported on first use, so a local sandbox starts sooner."""

import asyncio
import collections
import contextlib
import functools
import inspect
import socket
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import websockets.asyncio.client
import websockets.sync.client
from websockets import ConnectionClosed, InvalidStatus, State, WebSocketException

from .._errors import BrokerError
from .._options import Remote, checked_headers, is_loopback
from .._protocol.messages import MAX_FRAME_BYTES
from . import connection as connections
from .connection import Connection, Greet, Unread, not_inherited
from .runtime import Runtime, Tasks

# The kernel notices in 40 s that the broker's host has gone. WebSocket pings would also take a busy
# event loop, or a broker that is not reading just now, for a lost connection.
KEEPALIVE = {"TCP_KEEPIDLE": 20, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4}
GOING_AWAY = 1001
HINTS = {401: ": the token is missing or wrong", 403: ": a proxy may have refused the headers"}


async def connect(runtime: Runtime, remote: Remote, greet: Greet) -> Connection:
    headers = (
        await runtime.in_thread(remote.headers) if callable(remote.headers) else remote.headers
    )
    headers = await runtime.finish(headers) if inspect.isawaitable(headers) else headers
    address = urlsplit(remote.url).netloc.rpartition("@")[2]  # The rest of a URL may be a secret.
    options = {
        "additional_headers": checked_headers(headers, remote.token),
        "proxy": None if is_loopback(remote.url) else True,
        "compression": None,
        "max_size": MAX_FRAME_BYTES,
        "ping_interval": None,
        # Always read, so that the broker's pings are answered while a callback is slow.
        # What can wait is a run's capped output and its 64 outstanding calls.
        "max_queue": None,
        "close_timeout": connections.EXIT_SECONDS,
    }
    transport = (_OnLoop if isinstance(runtime, Tasks) else _Blocking)(runtime)
    try:
        await transport.open(remote.url, options)
    except _Status as refusal:
        status = refusal.args[0]
        hint = ": redirects are not followed" if 300 <= status < 400 else HINTS.get(status, "")
        raise BrokerError(f"the broker at {address} answered HTTP {status}{hint}") from None
    except ImportError:
        raise BrokerError(
            f"cannot connect to the broker at {address}: the environment names a SOCKS proxy; "
            "pip install 'python-socks[asyncio]', or add the broker's host to no_proxy"
        ) from None
    except (OSError, ValueError, WebSocketException) as error:
        cause = str(error).replace(remote.url, address) or type(error).__name__
        raise BrokerError(f"cannot connect to the broker at {address}: {cause}") from None
    return await greet(transport)


class _Status(Exception):
    """The library follows no redirect that it doesn't see. The token is for one address alone."""


class _WebSocket:
    link: Any  # the library's connection
    stream: socket.socket  # beneath it

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._unsent = collections.deque[bytes]()

    def adopt(self, link: Any, stream: Any) -> None:
        self.link, self.stream = link, stream
        not_inherited.add(self)
        with contextlib.suppress(OSError):  # It has closed already, as `receive` will report.
            stream.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name in KEEPALIVE.keys() & vars(socket):
                stream.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), KEEPALIVE[name])

    def fileno(self) -> int:
        return self.stream.fileno()

    @property
    def has_ended(self) -> bool:
        return self.link.protocol.state is not State.OPEN

    def send(self, message: bytes) -> None:
        self._unsent.append(message)
        if len(self._unsent) == 1:
            self.runtime.spawn(self._drain)

    async def receive(self, seconds: float) -> bytes | None:
        try:
            return await self.next_message(seconds)
        except TimeoutError:
            return None
        except ConnectionClosed as error:
            kind = Unread if error.rcvd and error.rcvd.code == GOING_AWAY else BrokerError
            raise kind(f"the connection to the broker was lost: {error}") from None

    async def close(self) -> None:
        if self._unsent:  # A closing handshake would wait behind what the broker isn't reading.
            with contextlib.suppress(OSError):
                self.stream.shutdown(socket.SHUT_RDWR)
        await self.call(self.link.close)

    async def _drain(self) -> None:
        while self._unsent:
            with contextlib.suppress(ConnectionClosed):  # `receive` reports it.
                await self.call(functools.partial(self.link.send, self._unsent[0], text=True))
            self._unsent.popleft()

    async def call(self, method: Callable[[], Any]) -> Any:
        raise NotImplementedError

    async def next_message(self, seconds: float) -> bytes:
        raise NotImplementedError


class _OnLoop(_WebSocket):
    class Link(websockets.asyncio.client.ClientConnection):
        async def handshake(self, *arguments: Any) -> None:
            try:
                await super().handshake(*arguments)
            except InvalidStatus as error:
                raise _Status(error.response.status_code) from None

    async def open(self, url: str, options: dict[str, Any]) -> None:
        link = await websockets.asyncio.client.connect(url, create_connection=self.Link, **options)
        self.adopt(link, link.transport.get_extra_info("socket"))

    async def close(self) -> None:
        """A caller that has been cancelled doesn't wait for the broker's reply."""
        try:
            if not ((task := asyncio.current_task()) and task.cancelling()):
                await super().close()
        finally:
            self.link.transport.abort()

    async def call(self, method: Callable[[], Any]) -> Any:
        return await method()

    async def next_message(self, seconds: float) -> bytes:
        await asyncio.sleep(0)  # Messages that wait already would otherwise hold the loop.
        async with asyncio.timeout(seconds):
            return bytes(await self.link.recv(decode=False))


class _Blocking(_WebSocket):
    class Link(websockets.sync.client.ClientConnection):
        def handshake(self, *arguments: Any) -> None:
            try:
                super().handshake(*arguments)
            except InvalidStatus as error:
                raise _Status(error.response.status_code) from None

    async def open(self, url: str, options: dict[str, Any]) -> None:
        connect = functools.partial(websockets.sync.client.connect, create_connection=self.Link)
        link = await self.call(lambda: connect(url, **options).__enter__())
        self.adopt(link, link.socket)

    async def call(self, method: Callable[[], Any]) -> Any:
        return await self.runtime.in_thread(method)

    async def next_message(self, seconds: float) -> bytes:
        return bytes(await self.call(lambda: self.link.recv(seconds, decode=False)))
