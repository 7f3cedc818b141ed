"""Carries whole messages to and from a broker. local.py and remote.py each have a transport.

A lost connection is a BrokerError from `receive`. Cancelling `receive` loses no bytes.
"""

from typing import Protocol

MAX_FRAME_BYTES = 1 << 30
EXIT_SECONDS = 5


class Transport(Protocol):
    @property
    def expired(self) -> bool:
        """Whether the broker is known to have gone, or to have closed the connection."""

    async def send(self, message: bytes) -> None: ...

    async def receive(self) -> bytes: ...

    async def close(self) -> None: ...
