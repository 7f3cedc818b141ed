"""What an MCP host sees: the tools execute_python and search_tools."""

import base64
import contextlib
import importlib.metadata
import mimetypes
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from mcp import MCPError, types
from mcp.server.lowlevel import Server

from .. import prompt
from ..errors import SandboxError, ToolError
from ..result import TEXT_CHARS, encodable, shorten
from ..sandbox import AsyncSandbox
from ..tools import Tool
from . import catalog

# A longer list than this is searched for, so that it does not fill the model's context.
MAX_LISTING_CHARS = 6000
MAX_QUERY_CHARS = 500
SEARCH_PAGE = 10

# By content: a host's model API refuses an image whose type is not what it claims.
IMAGE_TYPES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}

Content = list[types.ContentBlock]


class Service:
    def __init__(self, sandbox: AsyncSandbox, tools: Sequence[Tool], missing: list[str]) -> None:
        self._sandbox = sandbox
        self._tools = tools
        self._missing = missing
        self._offered = {"execute_python": Tool(self.execute_python)}
        if tools:
            self._offered["search_tools"] = Tool(self.search_tools)

    def server(self) -> Server[Any]:
        version = ""
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            version = importlib.metadata.version("glovebox-sandbox")
        return Server(
            "glovebox", version=version, on_list_tools=self._list, on_call_tool=self._call
        )

    async def execute_python(self, code: str) -> types.CallToolResult:
        """Runs a Python program. Save a plot as out/NAME.png to see it."""
        try:
            result = await self._sandbox.run(code)
        except SandboxError as error:
            return _text(error.text(), failed=True)
        content: Content = [types.TextContent(text=result.text())]
        content += [_attachment(name, data) for name, data in result.files.items()]
        return types.CallToolResult(content=content, is_error=not result.ok)

    async def search_tools(self, query: str = "", offset: int = 0) -> types.CallToolResult:
        """Finds functions for execute_python by name or keywords, and gives their signatures.

        An empty query lists them all, a page at a time.
        """
        found = catalog.search(self._tools, query[:MAX_QUERY_CHARS])
        start = max(offset, 0)
        page = found[start : start + SEARCH_PAGE]
        if not page:
            return _text("Nothing matches. An empty query lists every function.")
        text = shorten(prompt.signatures(page), TEXT_CHARS)
        if (end := start + len(page)) < len(found):
            text += f"\n{len(found) - end} more match: pass offset={end}."
        return _text(text)

    async def _list(self, context: object, params: object) -> types.ListToolsResult:
        tools = []
        for name, tool in self._offered.items():
            manual = f"\n\n{await self._manual()}" if name == "execute_python" else ""
            description = encodable(tool.description + manual)
            tools.append(
                types.Tool(name=name, description=description, input_schema=tool.parameters)
            )
        return types.ListToolsResult(tools=tools)

    async def _call(
        self, context: object, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        tool = self._offered.get(params.name)
        if tool is None:
            raise MCPError(types.INVALID_PARAMS, f"there is no tool named {params.name!r}")
        try:
            arguments = tool.check(params.arguments or {})
        except ToolError as error:
            return _text(str(error), failed=True)
        result: types.CallToolResult = await tool.bind(arguments)()
        return result

    async def _manual(self) -> str:
        """Some hosts cut a long description, so the way to the functions comes first."""
        parts = []
        if self._tools:
            parts.append(
                f"The program can call {len(self._tools)} tools, as often as it needs. "
                f"search_tools gives their signatures. {prompt.CALLING}"
            )
        if self._missing:
            parts.append(f"These servers did not start: {', '.join(self._missing)}.")
        parts.append(prompt.rules(await self._sandbox.describe()))
        if self._tools:
            names = "Tools: " + ", ".join(tool.name for tool in self._tools)
            listings = (prompt.signatures(self._tools), names)
            parts += [text for text in listings if len(text) <= MAX_LISTING_CHARS][:1]
        return "\n\n".join(parts)


def _text(text: str, *, failed: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=encodable(text))], is_error=failed)


def _attachment(name: str, data: bytes) -> types.ContentBlock:
    encoded = base64.b64encode(data).decode()
    for image_type, magic in IMAGE_TYPES.items():
        if re.match(magic, data):
            return types.ImageContent(data=encoded, mime_type=image_type)
    uri = "glovebox:///out/" + quote(encodable(name))
    kind = mimetypes.guess_type(uri)[0]
    if len(data) <= TEXT_CHARS:
        with contextlib.suppress(UnicodeDecodeError):
            text = types.TextResourceContents(uri=uri, mime_type=kind, text=data.decode())
            return types.EmbeddedResource(resource=text)
    blob = types.BlobResourceContents(uri=uri, blob=encoded, mime_type="application/octet-stream")
    return types.EmbeddedResource(resource=blob)
