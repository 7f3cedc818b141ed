"""A sandbox's connections: one for each run or session, kept for the next when that ends."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

from .connection import Connection
from .errors import Cancelled
from .jobs import uninterrupted


class Pool:
    def __init__(self, connect: Callable[[], Awaitable[Connection]]) -> None:
        self._connect = connect
        self._all: set[Connection] = set()
        self._free: list[Connection] = []
        self._first = asyncio.Lock()
        self._closed = False

    @property
    def description(self) -> dict[str, Any]:
        """The broker's, if there is a connection."""
        return next((connection.description for connection in self._all), {})

    async def start(self) -> dict[str, Any]:
        async with self._first:
            if not self._all:
                self._free.append(await self._open())
        return self.description

    async def take(self) -> Connection:
        """The caller must give it back."""
        async with self._first:  # so that many runs at the start don't each try a dead address
            while self._free:
                if (connection := self._free.pop()).is_usable:
                    return connection
                await uninterrupted(self._drop(connection))
            if not self._all:
                return await self._open()
        return await self._open()

    async def give_back(self, connection: Connection) -> None:
        """Ends the connection's run or session, if it still has one."""
        if connection.is_waiting or connection.session is not None:
            await uninterrupted(connection.clear())
        if connection.is_broken:
            await uninterrupted(self._drop(connection))
        else:
            self._free.append(connection)

    async def close(self) -> None:
        self._closed = True
        self._free.clear()
        await asyncio.gather(*map(self._drop, list(self._all)))

    async def _open(self) -> Connection:
        if not self._closed:
            connection = await self._connect()
            if not self._closed:
                self._all.add(connection)
                return connection
            await connection.close()
        raise Cancelled("the sandbox was closed")

    async def _drop(self, connection: Connection) -> None:
        with contextlib.suppress(KeyError):
            self._all.remove(connection)
            await connection.close()
