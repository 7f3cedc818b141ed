"""The SDK's three transports to a server, made to report when they stop working."""

import contextlib
from collections.abc import AsyncIterator, Callable
from typing import Any

import anyio
import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client import Transport
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from . import NESTED_VARIABLE
from .answers import failure_for, shield
from .config import LocalServer, ServerConfig

MAX_EVENT_BYTES = 64 << 20
# No limit on reading: a server may be quiet for hours, and the run's deadline bounds a call.
HTTP_TIMEOUT = httpx2.Timeout(30, read=None)

Report = Callable[[str], None]


@contextlib.asynccontextmanager
async def open_streams(config: ServerConfig, stale: Report, broken: Report) -> AsyncIterator[Any]:
    """Each report gets the cause.

    stale: no new call can succeed. Those in flight will get their answer or an error.
    broken: a call in flight would wait for ever.
    """
    sender, receiver = anyio.create_memory_object_stream[SessionMessage | Exception]()
    async with contextlib.AsyncExitStack() as stack:
        transport: Transport
        if isinstance(config, LocalServer):
            env = config.env | {NESTED_VARIABLE: "1"}
            transport = stdio_client(
                StdioServerParameters(
                    command=config.command, args=config.args, env=env, cwd=config.cwd
                )
            )
        elif config.sse:
            transport = sse_client(
                config.url,
                httpx_client_factory=lambda *_, **__: _SseHttp(config.headers, broken),
                max_sse_event_size=MAX_EVENT_BYTES,
            )
        else:
            transport = streamable_http_client(
                config.url,
                http_client=await stack.enter_async_context(_SessionHttp(config.headers, stale)),
                max_sse_event_size=MAX_EVENT_BYTES,
                keep_open_on_network_error=True,
            )
        reader, writer = await stack.enter_async_context(transport)

        async def relay() -> None:
            with sender, contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for item in reader:
                    if isinstance(item, SessionMessage):
                        shield(item.message)
                    elif failure := failure_for(item):
                        item = SessionMessage(failure)
                    elif not isinstance(config, LocalServer) and config.sse:
                        broken("it sent a message that can't be read")  # it may be an answer
                    await sender.send(item)
            stale("it closed the connection")

        with receiver:
            async with anyio.create_task_group() as group:
                group.start_soon(relay)
                yield receiver, writer
                group.cancel_scope.cancel()


class _Http(httpx2.AsyncClient):
    def __init__(self, headers: dict[str, str], report: Report) -> None:
        super().__init__(headers=headers, timeout=HTTP_TIMEOUT)
        self._report = report


class _SseHttp(_Http):
    """When a POST fails, the SDK's SSE transport stops sending and tells nobody."""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        try:
            response = await super().send(request, **options)
        except httpx2.RequestError as error:
            self._report(type(error).__name__)
            raise
        if response.is_error:
            self._report(f"HTTP status {response.status_code}")
        return response


class _SessionHttp(_Http):
    """The specification's status for an expired session is 404. Many servers send 400."""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        response = await super().send(request, **options)
        in_session = request.method == "POST" and "mcp-session-id" in request.headers
        if in_session and response.status_code in (400, 404):
            self._report("its session expired")
        return response
