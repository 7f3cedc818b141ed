"""Answers a program's tool calls: check, approve, call, encode. Every call gets one answer."""

import asyncio
import functools
import inspect
import logging
from collections.abc import Callable, Mapping
from typing import Any

from . import wire
from .errors import ToolError
from .options import Approve, Tools
from .result import shorten
from .tools import Tool, is_async
from .workers import Workers

TOOL_FAILED = -32000
MAX_ERROR_CHARS = 4000

log = logging.getLogger("glovebox")


class Toolbox:
    def __init__(self, tools: Tools, approve: Approve | None) -> None:
        if isinstance(tools, Mapping):
            tools = [Tool(function, name=name) for name, function in tools.items()]
        self.tools: dict[str, Tool] = {}
        for item in tools:
            tool = item if isinstance(item, Tool) else Tool(item)
            if self.tools.setdefault(tool.name, tool) is not tool:
                raise ValueError(
                    f"two tools are named {tool.name}; rename one with Tool(function, name=...)"
                )
        self.declarations = [
            {"name": name, "async": True} if tool.awaitable else name
            for name, tool in self.tools.items()
        ]
        self._approve = approve
        self._workers = Workers()

    def close(self) -> None:
        self._workers.close()

    async def answer(self, request: wire.Message, max_bytes: int) -> bytes:
        name = request["params"]["tool"]
        try:
            value = await self._call(name, request["params"]["args"])
            return _encode_result(request["id"], value, max_bytes)
        except ToolError as error:
            message = str(error)
        except BaseException as error:  # SystemExit too: a tool that uses argparse raises it
            _raise_if_interrupted(error)
            log.info("the tool %r raised", name, exc_info=True)
            message = f"{type(error).__name__}: {error}"
        # A character takes at most six bytes in JSON.
        message = shorten(message, min(MAX_ERROR_CHARS, max_bytes // 8))
        return wire.encode(id=request["id"], error={"code": TOOL_FAILED, "message": message})

    async def _call(self, name: str, arguments: dict[str, Any]) -> Any:
        tool = self.tools.get(name)
        if tool is None:
            raise ToolError("there is no such tool")
        arguments = tool.check(arguments)
        if self._approve and not await self._approved(self._approve, name, arguments):
            raise ToolError("the call was refused")
        return await self._invoke(tool.bind(arguments), on_loop=tool.is_async)

    async def _approved(self, hook: Approve, name: str, arguments: dict[str, Any]) -> bool:
        try:
            call = functools.partial(hook, name, arguments)
            return await self._invoke(call, on_loop=is_async(hook)) is True
        except ToolError:
            raise
        except Exception:
            log.exception("the approval hook raised, so a call to %r was refused", name)
            return False

    async def _invoke(self, call: Callable[[], Any], *, on_loop: bool) -> Any:
        value, error = (call(), None) if on_loop else await self._workers.call(call)
        if error is not None:
            raise error
        return await value if inspect.isawaitable(value) else value


def _raise_if_interrupted(error: BaseException) -> None:
    task = asyncio.current_task()
    if isinstance(error, KeyboardInterrupt | GeneratorExit) or (task and task.cancelling()):
        raise error


def _encode_result(call_id: object, value: object, max_bytes: int) -> bytes:
    try:
        answer = wire.encode(id=call_id, result=value)
    except ValueError as error:
        raise ToolError(f"the result cannot be sent as JSON: {error}") from None
    if len(answer) > max_bytes:
        raise ToolError(
            f"result too large: {len(answer)} bytes, and max_message_bytes is {max_bytes}; "
            "ask for less at a time"
        )
    return answer
