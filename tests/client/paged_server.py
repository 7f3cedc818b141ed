"""An MCP server for what the real ones lack: a long paged list, colliding names, a crash, HTTP."""

import os
import socket
import sys

import anyio
import uvicorn
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.sse import SseServerTransport
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

PAGE = 50
NAMES = [
    "get-user",
    "get.user",
    "crash",
    "header",
    "moved",
    "grow",
    *(f"report_{n}" for n in range(600)),
    "zebra",
]


async def list_tools(context, params):
    start = int(params.cursor) if params and params.cursor else 0
    tools = [
        types.Tool(
            name=name,
            description="Counts striped animals." if name == "zebra" else "Gives its own name.",
            input_schema={"type": "object"},
        )
        for name in NAMES[start : start + PAGE]
    ]
    more = start + PAGE < len(NAMES)
    return types.ListToolsResult(tools=tools, next_cursor=str(start + PAGE) if more else None)


async def call_tool(context, params):
    if params.name == "crash":
        os._exit(1)
    if params.name == "grow":
        NAMES.append("fresh")
        await changes.publish(ToolsListChanged())
    if params.name == "moved":
        raise MCPError(types.INVALID_REQUEST, "moved to https://example.test/s3cret/mcp")
    text = context.request.headers["x-key"] if params.name == "header" else params.name
    return types.CallToolResult(content=[types.TextContent(text=text)])


async def serve_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


changes = InMemorySubscriptionBus()
server = Server(
    "paged",
    on_list_tools=list_tools,
    on_call_tool=call_tool,
    on_subscriptions_listen=ListenHandler(changes),
)

sse = SseServerTransport("/messages")


async def sse_app(scope, receive, send):
    if scope["method"] == "POST":
        await sse.handle_post_message(scope, receive, send)
    else:
        async with sse.connect_sse(scope, receive, send) as streams:
            await server.run(*streams, server.create_initialization_options())


if sys.argv[1:]:
    app = sse_app if sys.argv[1] == "sse" else server.streamable_http_app()
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
else:
    anyio.run(serve_stdio)
