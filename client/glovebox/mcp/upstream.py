"""One MCP server behind the sandbox: its connection, its tools, and their values."""

import asyncio
import contextlib
import json
import logging
import re
from collections.abc import AsyncIterator
from typing import Any

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from ..errors import ToolError
from ..tools import Schema
from . import NESTED_VARIABLE
from .config import LocalServer, ServerConfig

MAX_TOOLS = 4096
MAX_PAGES = 4096
HTTP_SECONDS = 30
# A result must be an object in MCP, so SDKs wrap any other value in one of these keys.
WRAPPER_KEYS = ("result", "content")

log = logging.getLogger("glovebox.mcp")


class Upstream:
    """Lives in a task of its own, so that one server's failure leaves the others working."""

    def __init__(self, config: ServerConfig, start_seconds: float) -> None:
        self.name = config.name
        self.tools: list[types.Tool] = []
        self._config = config
        self._client: Client | None = None
        self._settled = asyncio.Event()
        self._task = asyncio.create_task(self._hold_connection(start_seconds))

    @property
    def connected(self) -> bool:
        return self._client is not None

    async def settle(self) -> None:
        await self._settled.wait()

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    async def call(self, tool: types.Tool, arguments: dict[str, Any]) -> Any:
        if self._client is None:
            raise ToolError(f"the server {self.name} is no longer connected")
        try:
            result = await self._client.call_tool(tool.name, arguments)
        except Exception as error:
            if isinstance(error, MCPError) and error.code != types.CONNECTION_CLOSED:
                raise ToolError(self._without_urls(error.message)) from None
            # A transport's error can quote a URL or a header, and so a credential.
            log.warning("%r failed in a call to %r: %r", self.name, tool.name, _cause(error))
            raise ToolError(f"the server {self.name} gave no usable answer") from None
        return result_value(tool, result)

    def _without_urls(self, message: str) -> str:
        """A remote server's URL may hold a key, and a refused redirect quotes it."""
        if isinstance(self._config, LocalServer):
            return message
        return re.sub(r"https?://\S+", "[a URL]", message)

    async def _hold_connection(self, start_seconds: float) -> None:
        try:
            async with asyncio.timeout(start_seconds) as start, _connect(self._config) as client:
                self.tools = await _list_tools(client)
                start.reschedule(None)
                self._client = client
                self._settled.set()
                await asyncio.Future()
        except TimeoutError:
            log.warning("%r did not start in %g s; see --start-seconds", self.name, start_seconds)
        except Exception as error:
            log.warning("%r is unavailable: %r", self.name, _cause(error))
        finally:
            self._client = None
            self._settled.set()


@contextlib.asynccontextmanager
async def _connect(config: ServerConfig) -> AsyncIterator[Client]:
    async with contextlib.AsyncExitStack() as stack:
        transport: Any
        if isinstance(config, LocalServer):
            env = config.env | {NESTED_VARIABLE: "1"}
            transport = StdioServerParameters(
                command=config.command, args=config.args, env=env, cwd=config.cwd
            )
        elif config.sse:
            transport = sse_client(config.url, headers=config.headers)
        else:
            timeout = httpx2.Timeout(HTTP_SECONDS, read=None)  # the run's deadline bounds a call
            http = httpx2.AsyncClient(headers=config.headers, timeout=timeout)
            await stack.enter_async_context(http)
            transport = streamable_http_client(
                config.url, http_client=http, keep_open_on_network_error=True
            )
        yield await stack.enter_async_context(Client(transport))


async def _list_tools(client: Client) -> list[types.Tool]:
    if client.server_capabilities.tools is None:
        return []
    tools: dict[str, types.Tool] = {}
    cursor = None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        if len(tools) > MAX_TOOLS:
            break
        if not (cursor := page.next_cursor):
            return list(tools.values())
    raise ValueError(f"its list has more than {MAX_TOOLS} tools or {MAX_PAGES} pages")


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__


def _wrapper_key(tool: types.Tool) -> str | None:
    """Decided from the schema alone, so that the signature tells the model what it will get."""
    members = (tool.output_schema or {}).get("properties")
    keys = list(members) if isinstance(members, dict) else []
    return keys[0] if len(keys) == 1 and keys[0] in WRAPPER_KEYS else None


def value_schema(tool: types.Tool) -> Schema:
    schema = tool.output_schema or {}
    key = _wrapper_key(tool)
    if key is None:
        return schema
    inner = schema["properties"][key]
    definitions = {name: schema[name] for name in ("$defs", "definitions") if name in schema}
    return definitions | inner if isinstance(inner, dict) else {}


def result_value(tool: types.Tool, result: types.CallToolResult) -> Any:
    """The tool's own value, without MCP's wrapper."""
    if result.is_error:
        texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
        raise ToolError("\n".join(texts) or "the tool failed")
    if (value := result.structured_content) is not None:
        key = _wrapper_key(tool)
        return value.get(key) if key and isinstance(value, dict) else value
    values = [_block_value(block) for block in result.content]
    return values[0] if len(values) == 1 else values or None


def _block_value(block: types.ContentBlock) -> Any:
    if not isinstance(block, types.TextContent):
        return block.model_dump(mode="json", by_alias=True, exclude_none=True)
    if block.text.lstrip().startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(block.text)
    return block.text
