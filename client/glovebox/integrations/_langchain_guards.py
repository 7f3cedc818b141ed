"""Puts a program's calls through what the agent does to a model's calls.

LangChain doesn't tell a tool about the agent's middleware, so it is read from the running graph.
The extra pins the releases whose internals this knows.
"""

import dataclasses
import inspect
import re
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any, NoReturn

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langgraph._internal._constants import CONFIG_KEY_CALL, CONFIG_KEY_RUNTIME
from langgraph.graph import add_messages

from .._errors import Declined

# What a hook may write, though it never reaches the agent's state. No later call depends on it.
_FORGETTABLE = {
    *("messages", "jump_to", "hitl_edited_tool_calls"),
    *("run_model_call_count", "thread_model_call_count"),
}
_HOOK_NODE = re.compile(r"\.(before|after)_(model|agent)$|^(pre|post)_model_hook$")


class _Offered(BaseException):
    """Ends a trial request before it reaches a model. Middleware that retries doesn't catch it."""


class Guards:
    """Those of the graph whose ToolNode gave `runtime`, apart from the nodes in `skipped`."""

    def __init__(self, runtime: Any, skipped: Collection[str]) -> None:
        self._runtime = runtime
        self._hooks: dict[str, Any] = {}
        self._model: Any = None
        self._wrap = self._wrap_async = None
        self._hidden: set[str] = set()
        self.may_drop_messages = False
        if runtime is None:
            return
        schedule = runtime.config["configurable"].get(CONFIG_KEY_CALL)
        graph = schedule.keywords["schedule_task"].__self__.nodes if schedule else {}
        nodes = {name: node.bound for name, node in graph.items() if name not in skipped}
        if (own := runtime.config["metadata"].get("langgraph_node", "tools")) not in skipped:
            if not hasattr(nodes.get(own), "tools_by_name"):
                raise _cannot_keep(own, "hides a ToolNode, whose wrappers would miss")
            self._wrap, self._wrap_async = nodes[own]._wrap_tool_call, nodes[own]._awrap_tool_call
        self.may_drop_messages = any(map(_HOOK_NODE.search, nodes))
        for name in reversed(nodes):
            if name.endswith(".after_model") or name == "post_model_hook":
                self._hooks[name] = nodes[name]
        if getattr(nodes.get("model"), "func", repr).__module__ == "langchain.agents.factory":
            self._model = nodes["model"]

    @property
    def reads_results(self) -> bool:
        return bool(self._wrap or self._wrap_async)

    def filter(self, tools: Sequence[BaseTool]) -> None:
        """Hides the tools that `wrap_model_call` would not offer to the model."""
        try:
            if self._model:
                self._offer(tools, self._model.func, "wrap_model_call_handler")
        except _Offered as offered:
            self._hidden -= offered.args[0]

    async def filter_async(self, tools: Sequence[BaseTool]) -> None:
        try:
            afunc = self._model and self._model.afunc
            if trial := afunc and self._offer(tools, afunc, "awrap_model_call_handler"):
                await trial
        except _Offered as offered:
            self._hidden -= offered.args[0]

    def _offer(self, tools: Sequence[BaseTool], node: Any, handler: str) -> Any:
        def stop(request: Any) -> NoReturn:
            raise _Offered({each.name for each in request.tools if isinstance(each, BaseTool)})

        agent = inspect.getclosurevars(node).nonlocals
        if not agent[handler]:
            return None
        self._hidden = {tool.name for tool in tools}
        messages = self._runtime.state["messages"]
        turn = max(at for at, each in enumerate(messages) if isinstance(each, AIMessage))
        direct = [t for t in agent["default_tools"] if getattr(t, "name", "") not in self._hidden]
        request: Any = ModelRequest(
            model=agent["model"],
            system_message=agent["system_message"],
            messages=messages[:turn],
            tools=[*direct, *tools],
            state=self._runtime.state | {"messages": messages[:turn]},
            runtime=self._runtime.config["configurable"][CONFIG_KEY_RUNTIME],
        )
        return agent[handler](request, stop)

    def call(self, request: Any, execute: Callable[[Any], Any]) -> Any:
        request = self._begin(request)
        for name, hook in self._hooks.items():
            request = _reviewed(request, name, hook.invoke(request.state, request.runtime.config))
            if isinstance(request, ToolMessage):
                return request
        return self._wrap(request, execute) if self._wrap else execute(request)

    async def call_async(self, request: Any, execute: Callable[[Any], Awaitable[Any]]) -> Any:
        """A ToolNode that has only a plain wrapper runs its tools by `call`."""
        request = self._begin(request)
        for name, hook in self._hooks.items():
            update = await hook.ainvoke(request.state, request.runtime.config)
            if isinstance(request := _reviewed(request, name, update), ToolMessage):
                return request
        return await (self._wrap_async(request, execute) if self._wrap_async else execute(request))

    def _begin(self, request: Any) -> Any:
        """A tool sees the agent's state. Middleware sees it with one more message: this call."""
        call, inner = request.tool_call, request.runtime
        if call["name"] in self._hidden:
            raise Declined("the agent does not offer this tool now")
        var_child_runnable_config.set(inner.config)  # `interrupt` finds its answers there.
        state = self._runtime.state if self._runtime else {}
        runtime = dataclasses.replace(
            self._runtime or inner,
            state=state,
            config=inner.config,
            tool_call_id=inner.tool_call_id,
            tools=inner.tools,
        )
        if isinstance(state, dict) and "messages" in state:
            message = AIMessage("", tool_calls=[call], id=call["id"])
            state = state | {"messages": [*state["messages"], message]}
        elif self._hooks:
            raise _cannot_keep(min(self._hooks), "needs a dict with messages to see")
        return dataclasses.replace(request, state=state, runtime=runtime)


def _reviewed(request: Any, node: str, update: Any) -> Any:
    """The request as an `after_model` hook left it, or the hook's answer in the tool's place."""
    state, call_id, update = request.state, request.tool_call["id"], update or {}
    if not isinstance(update, dict) or any(
        update[key] != state.get(key) for key in update.keys() - _FORGETTABLE
    ):
        raise _cannot_keep(node, "changes the agent's state, which it can't do for")
    messages: Any = add_messages(state["messages"], update.get("messages", []))
    for message in reversed(messages):
        if isinstance(message, ToolMessage) and message.tool_call_id == call_id:
            return message
        calls = [each for each in getattr(message, "tool_calls", ()) if each["id"] == call_id]
        if calls and update.get("jump_to") in (None, "tools"):
            tool = {each.name: each for each in request.runtime.tools}.get(calls[0]["name"])
            state = state | update | {"messages": messages}
            return dataclasses.replace(request, tool_call=calls[0], tool=tool, state=state)
    raise Declined(f"the call was stopped by {node}")


def _cannot_keep(node: str, why: str) -> TypeError:
    return TypeError(
        f"the graph's node {node} {why} a program's calls. Give the tools that it guards to the "
        f"agent directly. If it need not see these calls, pass code_tool skip_nodes=[{node!r}]"
    )
