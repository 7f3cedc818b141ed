"""The WebSocket transport. Imported on first use, so that a local sandbox starts sooner."""

import contextlib
from typing import Self
from urllib.parse import urlsplit

from websockets import ConnectionClosed, InvalidStatus, State, WebSocketException
from websockets.asyncio.client import ClientConnection, connect

from .errors import BrokerError
from .transport import EXIT_SECONDS, MAX_FRAME_BYTES

LOOPBACK = ("localhost", "127.0.0.1", "::1")


class WebSocketTransport:
    def __init__(self, connection: ClientConnection) -> None:
        self._connection = connection

    @classmethod
    async def connect(cls, url: str, token: str | None) -> Self:
        parts = urlsplit(url)
        address = parts.netloc.rpartition("@")[2]  # the rest of a URL may hold a secret
        try:
            connection = await connect(
                url,
                additional_headers={"Authorization": f"Bearer {token}"} if token else None,
                proxy=None if parts.hostname in LOOPBACK else True,
                compression=None,
                max_size=MAX_FRAME_BYTES,
                close_timeout=EXIT_SECONDS,
            )
        except InvalidStatus as error:
            status = error.response.status_code
            hint = ": the token is missing or wrong" if status == 401 else ""
            raise BrokerError(f"the broker at {address} answered HTTP {status}{hint}") from None
        except (OSError, ValueError, WebSocketException) as error:
            cause = str(error).replace(url, address) or type(error).__name__
            raise BrokerError(f"cannot connect to the broker at {address}: {cause}") from None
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
