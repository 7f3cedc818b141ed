"""One call of a program, from the ToolNode through the agent's guards to the tool and back."""

import asyncio
import contextlib
import contextvars
import copy
import functools
import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolInvocationError, msg_content_output
from pydantic import BaseModel

from .. import Pause, ToolError, decision
from .._errors import Declined
from .._tools.forms import as_json
from ._arguments import changed_by_check
from ._driver import Driver
from ._langchain_guards import Guards

_current = contextvars.ContextVar["Call"]("glovebox_call")
_UNSEEN = object()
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
        self.tool, self.name, self.edited = tool, tool.name, arguments  # after any middleware
        self._sent, self._driver, self._guards = (tool.name, arguments), driver, guards
        self._told = None if decision() is None else driver.told_to_hook()
        self._has_begun = False
        self._value: Any = _UNSEEN  # what the tool returned, which its message has only as text
        self._content: Any = None  # of that message, before any middleware saw it

    @contextlib.contextmanager
    def current(self, call_id: str) -> Iterator[dict[str, Any]]:
        """Around the ToolNode. Gives its input."""
        _current.set(self)
        arguments = copy.deepcopy(self.edited)  # Middleware may edit them in place.
        try:
            yield {"type": "tool_call", "name": self.name, "args": arguments, "id": call_id}
        except _Passing as passing:
            raise passing.args[0] from None

    def run(self, request: Any, execute: Callable[[Any], Any]) -> Any:
        def last(request: Any) -> Any:
            with _passing():
                if approval := self._on_edit(request):
                    approval.result()
            return self._note(execute(self._watching(request)))

        with _passing():
            return self._guards.call(request, last)

    async def run_async(self, request: Any, execute: Callable[[Any], Any]) -> Any:
        async def last(request: Any) -> Any:
            with _passing():
                if approval := self._on_edit(request):
                    await asyncio.wrap_future(approval)
            return self._note(await execute(self._watching(request)))

        with _passing():
            return await self._guards.call_async(request, last)

    def result(self, output: Any) -> Any:
        """What the tool returned, unless middleware changed its message."""
        if not isinstance(output, dict):
            raise TypeError(
                f"{self.name} returned a Command, which a program can't apply; "
                "give that tool to the agent directly"
            )
        (message,) = output["messages"]
        if message.status == "error":
            raise (ToolError if self._has_begun else Declined)(message.text)
        if message.content == self._content:
            return self._value
        if _returns_data(self.tool) if self._content is None else not isinstance(self._value, str):
            with contextlib.suppress(TypeError, ValueError):
                return json.loads(message.content)
        if isinstance(self._content, str) and message.text.endswith(f"\n{self._content}"):
            note = message.text.removesuffix(f"\n{self._content}")  # as after a person's edit
            self._driver.note(self.name, note)
            return self._value
        return message.content

    def on_checked(self, values: Sequence[Any], named: dict[str, Any]) -> Future[None] | None:
        """The hook's verdict, if LangChain's check has changed what that judged."""
        if not self._driver.has_hook:
            return None
        changed = changed_by_check(
            self.edited, dict(zip(self.edited, values, strict=False)) | named
        )
        return self._driver.approve(self.name, changed, self._told) if changed else None

    def keep(self, returned: Any) -> Any:
        has_artifact = self.tool.response_format == "content_and_artifact"
        value = returned[0] if has_artifact and isinstance(returned, tuple) else returned
        self._value = value.content if isinstance(value, ToolMessage) else value
        return returned

    def _on_edit(self, request: Any) -> Future[None] | None:
        name, arguments = request.tool_call["name"], request.tool_call["args"]
        self.name, self.edited = name, arguments
        if (name, arguments) == self._sent:
            return None
        self._told = None
        return self._driver.approve(name, arguments)

    def _watching(self, request: Any) -> Any:
        """The tool under a subclass. The two share all their state, such as a count of calls."""
        self._has_begun = True
        if (tool := request.tool) is None:
            return request
        self.tool, watched = tool, object.__new__(_watched(tool.__class__))
        for name in BaseModel.__slots__:
            object.__setattr__(watched, name, getattr(tool, name))
        object.__setattr__(watched, "_glovebox_call", self)
        return request.override(tool=watched)

    def _note(self, message: Any) -> Any:
        is_result = isinstance(message, ToolMessage) and message.status != "error"
        if not is_result or self._value is _UNSEEN:
            return message
        if _has_own_entry(self.tool) and message.content != (
            own := msg_content_output(self._value)
        ):
            self._content = own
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


@functools.lru_cache(maxsize=256)
def _watched(kind: Any) -> type[BaseTool]:
    """LangChain calls these two with the checked arguments, and gets the tool's own value."""

    @functools.wraps(kind._run)
    def run(watched: Any, /, *arguments: Any, **keywords: Any) -> Any:
        call = watched._glovebox_call
        with _passing():
            if approval := call.on_checked(arguments, keywords):
                approval.result()
            return call.keep(call.tool._run(*arguments, **keywords))

    @functools.wraps(kind._arun)
    async def run_async(watched: Any, /, *arguments: Any, **keywords: Any) -> Any:
        call = watched._glovebox_call
        with _passing():
            if approval := call.on_checked(arguments, keywords):
                await asyncio.wrap_future(approval)
            return call.keep(await call.tool._arun(*arguments, **keywords))

    members = {"__module__": kind.__module__, "__slots__": ["_glovebox_call"], "_run": run}
    if kind._arun is not BaseTool._arun:  # LangChain looks for that one, which calls `_run`.
        members["_arun"] = run_async
    return type(kind.__name__, (_Unannounced, kind), members)


class _Unannounced:
    """A tool's base class may keep a list of its subclasses."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        pass

    @classmethod
    def __pydantic_init_subclass__(cls) -> None:
        pass


def _has_own_entry(tool: BaseTool) -> bool:
    """Such a tool may change its message, as middleware does."""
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
