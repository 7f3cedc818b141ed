"""One MCP server behind the sandbox. A lost connection is replaced for the next call."""

import asyncio
import logging
import re
import time
from collections.abc import Callable
from typing import Any

import pydantic_core
from mcp import MCPError, types
from mcp.shared.dispatcher import ProgressFnT

from ..errors import ToolError
from .answers import ServerTool, read_value
from .config import LocalServer, ServerConfig
from .connection import Connection, cause_of

RETRY_SECONDS = 60
# The SDK gives these errors in place of an answer that didn't come, or that it couldn't read.
NO_ANSWER_CODES = (types.CONNECTION_CLOSED, types.PARSE_ERROR)

log = logging.getLogger("glovebox.mcp")


class Upstream:
    def __init__(
        self, config: ServerConfig, start_seconds: float, on_change: Callable[[], None]
    ) -> None:
        self.name = config.name
        self.config = config
        self.tools: list[ServerTool] | None = None  # None until it has started once
        self.instructions = ""
        self._start_seconds = start_seconds
        self._on_change = on_change
        self._connections: list[Connection] = []  # the last is current; the others are ending
        self._closed = False
        self._open()

    @property
    def starting(self) -> bool:
        return not self._connections[-1].settled.is_set()

    async def settle(self) -> None:
        await self._connections[-1].settled.wait()

    async def connect(self) -> Connection:
        """Calls that come together share one attempt."""
        if self._connections[-1].fault:
            self._open()
        connection = self._connections[-1]
        await connection.settled.wait()
        return connection

    async def require_connection(self) -> Connection:
        connection = await self.connect()
        if connection.fault:
            raise ToolError(f"the server {self.name} is unavailable, so the call was not sent")
        return connection

    def retry(self) -> None:
        """Tries again, now and then and without waiting, if the server has never started."""
        due = time.monotonic() > self._opened_at + RETRY_SECONDS
        if self.tools is None and self._connections[-1].fault and due:
            self._open()

    async def close(self) -> None:
        self._closed = True
        for connection in self._connections:
            connection.close()
        await asyncio.wait([connection.task for connection in self._connections])

    async def call(self, tool: ServerTool, arguments: dict[str, Any], progress: ProgressFnT) -> Any:
        """Sends the call at most once."""
        connection = await self.require_connection()
        try:
            result = await connection.call(tool.name, arguments, progress)
        except Exception as error:
            raise ToolError(self._explain(error, tool, lost=bool(connection.fault))) from None
        return read_value(tool, result)

    def _explain(self, error: Exception, tool: ServerTool, *, lost: bool) -> str:
        if lost:
            return (
                f"the server {self.name} was lost, with any state that it kept. The call may have "
                "acted, and was not repeated. The next call connects again"
            )
        if isinstance(error, MCPError) and error.code not in NO_ANSWER_CODES:
            if isinstance(self.config, LocalServer):
                return error.message
            # A remote server's URL may hold a key, and a refused redirect quotes it.
            return re.sub(r"https?://\S+", "[a URL]", error.message)
        # A transport's error can quote a URL or a header, and so a credential.
        log.warning("%r failed in a call to %r: %r", self.name, tool.name, cause_of(error))
        return f"the server {self.name} gave no usable answer. The call may have acted"

    def _open(self) -> None:
        if self._closed:
            return
        self._opened_at = time.monotonic()
        self._connections = [old for old in self._connections if not old.task.done()]
        self._connections.append(Connection(self.config, self._start_seconds, self._on_listing))

    def _on_listing(self, tools: list[ServerTool], instructions: str) -> None:
        if (tools, instructions) != (self.tools, self.instructions):
            self.tools, self.instructions = tools, instructions
            self._on_change()


def check_sendable(arguments: dict[str, Any]) -> None:
    """What the SDK can't write ends its connection, and what it can't read gets no answer."""
    try:
        pydantic_core.from_json(pydantic_core.to_json({"params": {"arguments": arguments}}))
    except ValueError:
        raise ToolError(
            "the call was not sent: an argument has a lone surrogate, such as '\\ud800', "
            "or is nested about 200 deep"
        ) from None
