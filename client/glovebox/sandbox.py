"""AsyncSandbox: owns the connection, and gives it to one run at a time."""

import asyncio
import contextlib
import contextvars
import copy
import os
import re
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Any, Self

from . import prompt, wire
from .connection import Connection
from .errors import BrokerError, Cancelled
from .locate import find_broker
from .options import Approve, Limits, OnOutput, StrPath, Tools, checked_limits, limit_flags, words
from .result import Result
from .toolbox import Toolbox
from .transport import StdioTransport, Transport

# The runs that the current code is serving, as a tool, a hook or a callback.
_serving = contextvars.ContextVar[tuple[object, ...]]("glovebox_serving", default=())


class AsyncSandbox:
    """Runs programs from asyncio code. Each run gets a fresh process; concurrent runs queue.

    tools: functions that programs may call, as a list or by name.
    approve: called with a tool's name and checked arguments; only True lets the call go ahead.
    limits: for every run.
    url, token: a remote broker. Without them the sandbox starts its own, with:
    python: the interpreter that runs programs. They may import its packages.
    packages: site-packages folders that programs may import from.
    preload: modules to import once, ahead of all runs.
    broker_args: further flags for `glovebox serve`.
    broker: the program to start, if not the installed one.
    """

    def __init__(
        self,
        tools: Tools = (),
        *,
        approve: Approve | None = None,
        limits: Limits | None = None,
        url: str | None = None,
        token: str | None = None,
        python: StrPath | None = None,
        packages: Iterable[StrPath] = (),
        preload: Iterable[str] = (),
        broker_args: Iterable[StrPath] = (),
        broker: StrPath | None = None,
    ) -> None:
        self._toolbox = Toolbox(tools, approve)
        self._limits = checked_limits(limits)
        self._url = url
        self._token = None if token is None else token.strip()
        self._broker = broker
        self._flags = [
            *(() if python is None else ("--python", os.fspath(python))),
            *(word for path in words("packages", packages) for word in ("--packages", path)),
            *(word for name in words("preload", preload) for word in ("--preload", name)),
            *words("broker_args", broker_args),
        ]
        self._check_destination()
        self._connection: Connection | None = None
        self._turn = asyncio.Lock()
        self._turn_marker: object = None
        self._cleanup: asyncio.Task[None] | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closed = False

    async def __aenter__(self) -> Self:
        await self.describe()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def run(
        self,
        code: str,
        *,
        inputs: Mapping[str, Any] | None = None,
        files: Mapping[str, bytes | str] | None = None,
        limits: Limits | None = None,
        on_output: OnOutput | None = None,
    ) -> Result:
        """Runs one program, once. Raises a SandboxError if it does not end by itself.

        inputs: the program's global variables.
        files: put in its working folder, by relative path.
        limits: lowers the sandbox's limits for this run.
        on_output: called with "stdout" or "stderr" and the text, as it is printed.
        """
        params: wire.Message = {"code": code, "tools": self._toolbox.declarations}
        if inputs:
            params["inputs"] = dict(inputs)
        if files:
            params["files"] = wire.encode_files(files)
        if lowered := self._lowered(checked_limits(limits)):
            params["limits"] = lowered
        if on_output:
            params["stream"] = True
        async with self._take_turn() as connection:
            return await connection.execute(params, on_output)

    async def cancel(self) -> None:
        """Ends the run in progress, if any. Its `run` raises Cancelled, with the output so far."""
        if self._connection:
            await self._connection.cancel()

    async def describe(self) -> dict[str, Any]:
        """The broker's version, limits, Python version, packages and blocked names."""
        connection = self._connection
        if connection is None:
            async with self._take_turn() as connection:
                pass
        limits = connection.limits(self._lowered({}))
        return copy.deepcopy(connection.description) | {"limits": limits}

    async def prompt(self) -> str:
        """The sandbox's rules and the tools' signatures, as text for a model."""
        return prompt.render(await self.describe(), self._toolbox.tools.values())

    async def close(self) -> None:
        """Ends any run, and the connection or our own broker."""
        self._closed = True
        await self._disconnect()
        if self._cleanup:
            await asyncio.wait([self._cleanup])
        self._toolbox.close()

    def _check_destination(self) -> None:
        if self._url is None:
            if self._token is not None:
                raise ValueError("token is for a remote broker: pass url too")
        elif not self._url.startswith(("ws://", "wss://")):
            raise ValueError("url must start with ws:// or wss://")
        elif self._flags or self._broker:
            raise ValueError(
                "with url, python, packages, preload, broker_args and broker have no effect"
            )
        elif self._token is not None and not re.fullmatch(r"[ -~]+", self._token):
            raise ValueError("token must be one line of printable ASCII")

    def _lowered(self, limits: dict[str, int]) -> dict[str, int]:
        """A run's limits. Our own broker has the sandbox's as flags; a remote one must be told."""
        if self._url is None:
            return limits
        return limits | {name: min(n, limits.get(name, n)) for name, n in self._limits.items()}

    @contextlib.asynccontextmanager
    async def _take_turn(self) -> AsyncIterator[Connection]:
        self._check_caller()
        await self._turn.acquire()
        self._turn_marker = object()
        outer = _serving.set((*_serving.get(), self._turn_marker))
        try:
            yield await self._connect()
        except BrokerError:
            if self._closed:
                raise Cancelled("the sandbox was closed") from None
            await self._disconnect()
            raise
        finally:
            _serving.reset(outer)
            self._turn_marker = None
            if self._connection and not self._connection.idle:
                # A task of its own, because the caller's may be cancelled again at any await.
                self._cleanup = asyncio.create_task(self._abandon(self._connection))
            else:
                self._turn.release()

    async def _abandon(self, connection: Connection) -> None:
        try:
            await connection.abandon()
        except BrokerError:
            await self._disconnect()
        finally:
            self._turn.release()

    async def _connect(self) -> Connection:
        if self._connection and self._connection.transport.expired:
            await self._disconnect()
        if self._connection:
            return self._connection
        self._check_open()
        connection = Connection(await self._open_transport(), self._toolbox)
        try:
            await connection.describe()
            self._check_open()
        except BaseException:
            await connection.transport.close()
            raise
        self._connection = connection
        return connection

    def _check_caller(self) -> None:
        """Either mistake would otherwise be a long wait."""
        self._loop = self._loop or asyncio.get_running_loop()
        if self._loop is not asyncio.get_running_loop():
            raise RuntimeError("an AsyncSandbox belongs to the event loop that first used it")
        if self._turn_marker in _serving.get():
            raise RuntimeError("a run cannot wait for its own sandbox; use a second Sandbox")

    def _check_open(self) -> None:
        if self._closed:
            raise RuntimeError("the sandbox is closed")

    async def _open_transport(self) -> Transport:
        if self._url is None:
            flags = [*limit_flags(self._limits), *self._flags]
            return await StdioTransport.start(find_broker(self._broker), flags)
        from .remote import WebSocketTransport

        return await WebSocketTransport.connect(self._url, self._token)

    async def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.transport.close()
