"""One call of a program, from the ToolNode through the agent's guards to the tool and back."""

import asyncio
import contextlib
import contextvars
import copy
import functools
import json
from collections.abc import Callable, Iterator, Sequence
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolInvocationError
from pydantic import BaseModel

from .. import Pause, ToolError
from .._errors import Declined
from .._tools.forms import as_json
from ._driver import Driver
from ._langchain_guards import Guards

_current = contextvars.ContextVar["Call"]("glovebox_call")
_DATA = (int, float, NoneType, list, dict, BaseModel)


def make_node(tools: Sequence[BaseTool | Callable[..., Any]], handles_errors: bool) -> ToolNode:
    options: dict[str, Any] = {"handle_tool_errors": _error_as_text} if handles_errors else {}
    node = ToolNode(
        tools,
        wrap_tool_call=lambda request, execute: _current.get().run(request, execute),
        awrap_tool_call=lambda request, execute: _current.get().run_async(request, execute),
        **options,
    )
    for tool in node.tools_by_name.values():
        if tool.return_direct:
            raise ValueError(f"{tool.name} has return_direct; give that tool to the agent directly")
    return node


def _error_as_text(error: Exception) -> str:
    return error.message if isinstance(error, ToolInvocationError) else repr(error)


class _Passing(GraphBubbleUp):
    """Carries a Pause or a ToolError past whatever retries or handles a tool's exceptions."""


@contextlib.contextmanager
def _passing() -> Iterator[None]:
    try:
        yield
    except (Pause, ToolError) as error:
        raise _Passing(error) from None


class Call:
    def __init__(self, tool: BaseTool, arguments: dict[str, Any], driver: Driver, guards: Guards):
        self._tool, self._name, self._arguments = tool, tool.name, arguments
        self._driver, self._guards = driver, guards
        self._has_begun = False
        self._value: Any = None  # what the tool returned, which its message has only as text
        self._content: Any = None  # of that message, before any middleware saw it

    @contextlib.contextmanager
    def current(self, call_id: str) -> Iterator[dict[str, Any]]:
        """Around the ToolNode. Gives its input."""
        _current.set(self)
        arguments = copy.deepcopy(self._arguments)  # Middleware may edit them in place.
        try:
            yield {"type": "tool_call", "name": self._name, "args": arguments, "id": call_id}
        except _Passing as passing:
            raise passing.args[0] from None

    def run(self, request: Any, execute: Callable[[Any], Any]) -> Any:
        def last(request: Any) -> Any:
            with _passing():
                if edited := self._edited(request):
                    self._driver.approve(*edited).result()
            return self._note(request, execute(self._noting(request)))

        with _passing():
            return self._guards.call(request, last)

    async def run_async(self, request: Any, execute: Callable[[Any], Any]) -> Any:
        async def last(request: Any) -> Any:
            with _passing():
                if edited := self._edited(request):
                    await asyncio.wrap_future(self._driver.approve(*edited))
            return self._note(request, await execute(self._noting(request)))

        with _passing():
            return await self._guards.call_async(request, last)

    def result(self, output: Any) -> Any:
        """What the tool returned, unless middleware changed its message."""
        if not isinstance(output, dict):
            raise TypeError(
                f"{self._name} returned a Command, which a program can't apply; "
                "give that tool to the agent directly"
            )
        (message,) = output["messages"]
        if message.status == "error":
            raise (ToolError if self._has_begun else Declined)(message.text)
        if message.content == self._content:
            return self._value
        if _returns_data(self._tool) if self._content is None else not isinstance(self._value, str):
            with contextlib.suppress(TypeError, ValueError):
                return json.loads(message.content)
        if isinstance(self._content, str) and message.text.endswith(f"\n{self._content}"):
            note = message.text.removesuffix(f"\n{self._content}")  # as after a person's edit
            self._driver.note(self._name, note)
            return self._value
        return message.content

    def _edited(self, request: Any) -> tuple[str, dict[str, Any]] | None:
        call = request.tool_call["name"], request.tool_call["args"]
        return None if call == (self._name, self._arguments) else call

    def _noting(self, request: Any) -> Any:
        self._has_begun = True
        if (tool := request.tool) is None or _has_own_entry(tool):
            return request

        def keep(returned: Any) -> Any:
            has_artifact = tool.response_format == "content_and_artifact"
            value = returned[0] if has_artifact and isinstance(returned, tuple) else returned
            self._value = value.content if isinstance(value, ToolMessage) else value
            return returned

        @functools.wraps(tool._run)
        def run(*arguments: Any, **keywords: Any) -> Any:
            with _passing():
                return keep(tool._run(*arguments, **keywords))

        @functools.wraps(tool._arun)
        async def run_async(*arguments: Any, **keywords: Any) -> Any:
            with _passing():
                return keep(await tool._arun(*arguments, **keywords))

        noting = tool.model_copy()
        vars(noting).update(_run=run, _arun=run_async)
        return request.override(tool=noting)

    def _note(self, request: Any, message: Any) -> Any:
        is_result = isinstance(message, ToolMessage) and message.status != "error"
        if not is_result or _has_own_entry(request.tool):
            return message
        is_text = isinstance(message.content, str) and not isinstance(self._value, str)
        if self._guards.reads_results and is_text:
            # Middleware must see all that the program would get, and `str` of a table is cut.
            if isinstance(self._value, Iterator):
                self._value = list(self._value)
            with contextlib.suppress(TypeError, ValueError):  # Such a value reaches no program.
                message.content = json.dumps(as_json(self._value), ensure_ascii=False)
        self._content = copy.deepcopy(message.content)
        return message


def _has_own_entry(tool: BaseTool) -> bool:
    """Such a tool may count its calls or change its message, so only that message counts."""
    entries = (getattr(tool, name) for name in ("invoke", "ainvoke", "run", "arun"))
    return any(not each.__module__.startswith("langchain_core.") for each in entries)


def _returns_data(tool: BaseTool) -> bool:
    """Where there is only a message, "25" may have been a number or a string."""
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    try:
        hint = get_type_hints(function).get("return")
    except (NameError, TypeError):
        return False
    choices = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
    kinds = [get_origin(each) or each for each in choices]
    return all(isinstance(kind, type) and issubclass(kind, _DATA) for kind in kinds)
