"""One connection to a broker. It has one run or session at a time, and knows what it is owed."""

import asyncio
import contextlib
import itertools
from typing import Any, Self

from . import wire
from .errors import BrokerError, SandboxError
from .transport import Transport

PROTOCOL_VERSION = 1
# How long a broker may be silent when it owes an answer: at its start, or past a run's deadline.
START_SECONDS = 120
GRACE_SECONDS = 15
SECOND_LOOK_SECONDS = 1


class Connection:
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.description: dict[str, Any] = {}
        self.is_broken = False
        self.session: int | None = None  # the id of `open_session`, until that is answered
        self.session_end: SandboxError | None = None  # the answer
        self._unanswered: int | None = None
        self._ids = itertools.count(1)

    @classmethod
    async def open(cls, transport: Transport) -> Self:
        connection = cls(transport)
        try:
            request_id = connection.next_id()
            await connection.request(request_id, wire.encode(id=request_id, method="describe"))
            description = (await connection.receive(START_SECONDS)).get("result")
            version = description.get("protocol_version") if isinstance(description, dict) else None
            if version != PROTOCOL_VERSION:
                raise BrokerError(f"the peer speaks protocol {version!r}, not {PROTOCOL_VERSION}")
        except BaseException:
            await transport.close()
            raise
        assert description
        connection.description = description
        return connection

    @property
    def is_waiting(self) -> bool:
        """Whether a run or a step has yet to be answered."""
        return self._unanswered is not None

    @property
    def is_usable(self) -> bool:
        return not self.is_broken and not self.transport.expired

    def next_id(self) -> int:
        return next(self._ids)

    async def request(self, request_id: int, message: bytes) -> None:
        self._unanswered = request_id
        await self.transport.send(message)

    async def open_session(self, params: wire.Message) -> None:
        self.session, self.session_end = self.next_id(), None
        await self.transport.send(
            wire.encode(id=self.session, method="open_session", params=params)
        )
        await self._receive_any(START_SECONDS + params.get("queue_ms", 0) / 1000)
        if self.session_end:
            raise self.session_end

    async def receive(self, seconds: float) -> wire.Message:
        """The next message about the run or the step."""
        while True:
            session = self.session
            message = await self._receive_any(seconds)
            if session == self.session:
                return message

    async def cancel(self) -> None:
        await self._cancel(self._unanswered)

    async def cancel_session(self) -> None:
        await self._cancel(self.session)

    async def abandon(self) -> None:
        """Cancels the run or the step, and discards its messages up to its answer."""
        await self.cancel()
        with contextlib.suppress(SandboxError):
            while self.is_waiting and not self.is_broken:
                await self._receive_any(GRACE_SECONDS)

    async def clear(self) -> None:
        """Ends whatever is open, so that the connection is either free or broken."""
        await self.cancel_session()
        await self.abandon()
        with contextlib.suppress(SandboxError):
            while self.session is not None and not self.is_broken:
                await self._receive_any(GRACE_SECONDS)

    async def close(self) -> None:
        self.is_broken = True
        await self.transport.close()

    async def _cancel(self, request_id: int | None) -> None:
        if request_id is not None and not self.is_broken:
            await self.transport.send(wire.encode(method="cancel", params={"id": request_id}))

    async def _receive_bytes(self, seconds: float) -> bytes:
        """The time may have passed only because our own event loop was blocked, so look again."""
        for wait in (seconds, min(seconds, SECOND_LOOK_SECONDS)):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    return await self.transport.receive()
        raise BrokerError(f"the broker has been silent for {seconds:g} s")

    async def _receive_any(self, seconds: float) -> wire.Message:
        try:
            message = wire.decode(await self._receive_bytes(seconds))
        except SandboxError:
            self.is_broken = True
            raise
        if "method" not in message and message.get("id") is not None:
            if message["id"] == self._unanswered:
                self._unanswered = None
            elif message["id"] == self.session:
                self.session, self.session_end = None, wire.decode_error(message["error"])
        return message
