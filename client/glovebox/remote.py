"""The WebSocket transport. Imported on first use, so that a local sandbox starts sooner."""

import contextlib
import socket
import sys
from typing import Self
from urllib.parse import urlsplit

from websockets import ConnectionClosed, InvalidStatus, State, WebSocketException
from websockets.asyncio.client import ClientConnection, connect

from .connection import Connection
from .errors import BrokerError
from .transport import EXIT_SECONDS, MAX_FRAME_BYTES

LOOPBACK = ("localhost", "127.0.0.1", "::1")
# The kernel notices in 40 s that the broker's host has gone. WebSocket pings would also take a busy
# event loop, or a broker that is not reading just now, for a lost connection.
KEEPALIVE = (
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 20),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5),
    (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 4),
)


async def open_connection(url: str, token: str | None) -> Connection:
    return await Connection.open(await WebSocketTransport.connect(url, token))


class _ConnectHere(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """Never follows one: the token, the programs and the tools are for this address alone."""
        return exc


class WebSocketTransport:
    def __init__(self, connection: ClientConnection) -> None:
        self._connection = connection

    @classmethod
    async def connect(cls, url: str, token: str | None) -> Self:
        parts = urlsplit(url)
        address = parts.netloc.rpartition("@")[2]  # the rest of a URL may hold a secret
        try:
            connection = await _ConnectHere(
                url,
                additional_headers={"Authorization": f"Bearer {token}"} if token else None,
                proxy=None if parts.hostname in LOOPBACK else True,
                compression=None,
                max_size=MAX_FRAME_BYTES,
                ping_interval=None,
                # Always read, so that the broker's pings are answered while a callback is slow.
                # What can wait is a run's capped output and its 64 outstanding calls.
                max_queue=None,
                # Never wait to write, or a frozen broker would hang `cancel` and `close`.
                # The buffer holds at most one answer for each outstanding call.
                write_limit=sys.maxsize,
                close_timeout=EXIT_SECONDS,
            )
        except InvalidStatus as error:
            status = error.response.status_code
            hint = ": the token is missing or wrong" if status == 401 else ""
            hint = ": redirects are not followed" if 300 <= status < 400 else hint
            raise BrokerError(f"the broker at {address} answered HTTP {status}{hint}") from None
        except ImportError:
            raise BrokerError(
                f"cannot connect to the broker at {address}: the environment names a SOCKS proxy; "
                "pip install 'python-socks[asyncio]', or add the broker's host to no_proxy"
            ) from None
        except (OSError, ValueError, WebSocketException) as error:
            cause = str(error).replace(url, address) or type(error).__name__
            raise BrokerError(f"cannot connect to the broker at {address}: {cause}") from None
        with contextlib.suppress(OSError):  # it has closed already, as receive() will report
            for option in KEEPALIVE:
                connection.transport.get_extra_info("socket").setsockopt(*option)
        return cls(connection)

    @property
    def expired(self) -> bool:
        return self._connection.state is not State.OPEN

    async def send(self, message: bytes) -> None:
        with contextlib.suppress(ConnectionClosed):  # receive() reports it
            await self._connection.send(message, text=True)

    async def receive(self) -> bytes:
        try:
            return await self._connection.recv(decode=False)
        except ConnectionClosed as error:
            raise BrokerError(f"the connection to the broker was lost: {error}") from None

    async def close(self) -> None:
        await self._connection.close()
