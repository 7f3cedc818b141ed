"""One connection to a server, from its start to its end. It is never opened twice."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from typing import Any

import anyio
from mcp import Client, MCPError, types
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import ConnectionClosedError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from .answers import ServerTool, read_tool
from .config import ServerConfig
from .transport import open_streams

MAX_TOOLS = 4096
MAX_PAGES = 4096
RELIST_SECONDS = 1

log = logging.getLogger("glovebox.mcp")

OnListing = Callable[[list[ServerTool], str], None]


class Connection:
    """Lives in a task of its own, so that one server's failure leaves the others working.

    on_listing: gets the tools and the instructions, at the start and when the tools change.
    """

    def __init__(self, config: ServerConfig, start_seconds: float, on_listing: OnListing) -> None:
        self.fault: str | None = None  # why it takes no more calls
        self.settled = asyncio.Event()  # it has started, or has failed to
        self._config = config
        self._start_seconds = start_seconds
        self._on_listing = on_listing
        self._client: Client | None = None
        self._calls = 0
        self._tools_changed = asyncio.Event()
        # Not Task.cancel, which would interrupt the SDK while it stops the server's process.
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + start_seconds)
        self.task = asyncio.create_task(self._hold())

    def close(self) -> None:
        self.fault = self.fault or "glovebox-mcp is stopping"
        self._scope.cancel()

    async def call(
        self, name: str, arguments: dict[str, Any], on_progress: ProgressFnT
    ) -> types.CallToolResult:
        assert self._client
        self._calls += 1
        try:
            return await self._client.call_tool(name, arguments, progress_callback=on_progress)
        except ConnectionClosedError as error:
            self._retire(error.message)
            raise
        finally:
            self._calls -= 1
            self._close_if_drained()

    def _retire(self, cause: str) -> None:
        if self.fault is None:
            self.fault = cause
            log.warning("%r is unavailable: %r", self._config.name, cause)
        self._close_if_drained()

    def _break(self, cause: str) -> None:
        self._retire(cause)
        self.close()

    def _close_if_drained(self) -> None:
        if self.fault and not self._calls:
            self.close()

    async def _hold(self) -> None:
        try:
            with self._scope:
                async with Client(
                    open_streams(self._config, stale=self._retire, broken=self._break),
                    message_handler=self._on_message,
                    validate_tool_results=False,
                    cache=None,
                ) as client:
                    await self._serve(client)
            self._retire(f"it did not start in {self._start_seconds:g} s; see --start-seconds")
        except Exception as error:
            self._retire(cause_of(error))
        finally:
            self.settled.set()

    async def _serve(self, client: Client) -> None:
        self._on_listing(await _list_tools(client), client.instructions or "")
        self._scope.deadline = float("inf")
        self._client = client
        self.settled.set()
        async with anyio.create_task_group() as group:
            group.start_soon(self._subscribe, client)
            while True:
                await self._tools_changed.wait()
                self._tools_changed.clear()
                try:
                    self._on_listing(await _list_tools(client), client.instructions or "")
                except (MCPError, ValueError) as error:
                    log.warning("%r keeps its old tools: %r", self._config.name, cause_of(error))
                await asyncio.sleep(RELIST_SECONDS)

    async def _subscribe(self, client: Client) -> None:
        """From MCP 2026-07-28, a server announces changes only to a client that asks."""
        tools = client.server_capabilities.tools
        if client.protocol_version in MODERN_PROTOCOL_VERSIONS and tools and tools.list_changed:
            with contextlib.suppress(Exception):  # calls work without it
                async with client.listen(tools_list_changed=True) as changes:
                    self._tools_changed.set()  # one may have come before we asked
                    async for _ in changes:
                        self._tools_changed.set()

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._tools_changed.set()


async def _list_tools(client: Client) -> list[ServerTool]:
    if client.server_capabilities.tools is None:
        return []
    tools: dict[str, ServerTool] = {}
    cursor = None
    sent: set[str] = set()
    for _ in range(MAX_PAGES):
        known = len(tools)
        # An empty cursor is a cursor, but some servers mean "the end" by it. When it is sent back,
        # they refuse it or start again.
        try:
            page = await client.list_tools(cursor=cursor)
        except MCPError as error:
            if cursor != "" or error.code == types.CONNECTION_CLOSED:
                raise
            return list(tools.values())
        tools |= {tool.name: read_tool(tool) for tool in page.tools}
        if len(tools) > MAX_TOOLS:
            break
        if page.next_cursor is None or (page.next_cursor in sent and len(tools) == known):
            return list(tools.values())
        sent.add(cursor := page.next_cursor)
    raise ValueError(f"its list has more than {MAX_TOOLS} tools or {MAX_PAGES} pages")


def cause_of(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__
