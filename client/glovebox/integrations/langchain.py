"""LangChain and LangGraph: tools as one tool that runs a program.

LangGraph resumes a node by running it again from its start. So each program is a small graph of its
own, whose checkpoint holds the paused state: `run` goes as far as it can, and `ask` interrupts.
"""

import contextvars
import dataclasses
import functools
import itertools
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypedDict

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.runnables.config import patch_config
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph._internal._constants import (
    CONFIG_KEY_CHECKPOINTER,
    CONFIG_KEY_DURABILITY,
    CONFIG_KEY_RESUMING,
    CONFIG_KEY_SCRATCHPAD,
    CONFIG_KEY_SEND,
    NULL_TASK_ID,
    PULL,
    RESUME,
)
from langgraph.errors import GraphInterrupt, is_invalid_resume
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.prebuilt.tool_node import ToolInvocationError
from langgraph.types import interrupt
from pydantic import ValidationError

from .. import Pause, Paused, Sandbox, Tool, ToolError, decision
from . import Driver, Report, on_this_loop, python_name
from .driver import CONCURRENCY
from .parts import checked_sandbox

ONE_AT_A_TIME = "This program was not run. Send it again as the only tool call of a message."
_NONE: Any = None


@dataclasses.dataclass
class _Call:
    """One of a program's calls, for the code that runs beneath the ToolNode."""

    runtime: Any  # the ToolRuntime of the program's own call, if it has one
    # A ToolMessage has a result only as text, so the tool notes here what it returns.
    returned: list[Any] = dataclasses.field(default_factory=list)


_call = contextvars.ContextVar[_Call]("glovebox_call")


class _Waiting(TypedDict):
    """A call that has interrupted."""

    value: Any
    response_schema: Any
    call_id: str | None  # None if it raised Pause, and so takes its answer from decision()
    answers: list[Any]  # to its earlier interrupts


class _State(TypedDict, total=False):
    paused: dict[str, Any] | None
    waiting: _Waiting | None
    answer: Any
    decision: Any
    report: dict[str, Any]


def code_tool(
    tools: Sequence[BaseTool | Callable[..., Any]],
    *,
    sandbox: Sandbox | None = None,
    name: str = "run_python",
    handle_tool_errors: bool = False,
) -> BaseTool:
    """One tool, whose programs call `tools`. It starts the sandbox, to describe it to the model.

    sandbox: by default one of its own, which lasts as long as the tool.
    handle_tool_errors: makes any exception in a tool a ToolError in the program.
    """
    originals = ToolNode(tools).tools_by_name.values()
    options: dict[str, Any] = {"handle_tool_errors": _error_as_text} if handle_tool_errors else {}
    node = ToolNode(
        list(map(_noting_results, originals)),
        wrap_tool_call=_with_agents_runtime,
        awrap_tool_call=_with_agents_runtime,
        **options,
    )
    schemas = [convert_to_openai_function(tool) for tool in originals]
    box = checked_sandbox(sandbox) or Sandbox(concurrency=CONCURRENCY)

    # LangGraph finds `runtime` by its annotation, and passes none outside a ToolNode.
    def run(code: str, config: RunnableConfig, runtime: ToolRuntime[Any, Any] = _NONE) -> Any:
        _refuse_shared_answer(name, runtime)
        program = _Program(box, node, schemas, code, runtime)
        return _conclude(program.graph().invoke({}, _for_program(config, runtime, code)))

    async def run_async(
        code: str, config: RunnableConfig, runtime: ToolRuntime[Any, Any] = _NONE
    ) -> Any:
        _refuse_shared_answer(name, runtime)
        program = _Program(box, node, schemas, code, runtime)
        return _conclude(await program.graph().ainvoke({}, _for_program(config, runtime, code)))

    return StructuredTool.from_function(
        run,
        run_async,
        name=name,
        description=box.prompt(tools=[_as_tool(schema, repr) for schema in schemas]),
        response_format="content_and_artifact",
        handle_tool_error=True,
    )


class _Program:
    def __init__(
        self,
        sandbox: Sandbox,
        node: ToolNode,
        schemas: list[dict[str, Any]],
        code: str,
        runtime: Any,
    ) -> None:
        self._sandbox, self._node, self._schemas = sandbox, node, schemas
        self._code, self._runtime = code, runtime
        self._failure: Exception | None = None

    def graph(self) -> Any:
        graph = StateGraph(_State)
        graph.add_node("run", RunnableLambda(self._run, self._run_async))
        graph.add_node("ask", self._ask)
        graph.add_edge(START, "run")
        graph.add_edge("run", "ask")
        graph.add_conditional_edges("ask", lambda state: END if "report" in state else "run")
        return graph.compile(name="glovebox")

    def _run(self, state: _State, config: RunnableConfig) -> _State:
        driver = Driver(self._sandbox, self._code, state.get("paused"), state.get("decision"))

        def call(name: str, arguments: dict[str, Any]) -> Any:
            with driver.calling(), self._preparing(state, config, name, arguments) as inputs:
                return self._result(name, self._node.invoke(*inputs))

        outcome = driver.run(self._tools(call))
        if isinstance(outcome, Paused) and (erasure := _drop_old_answer(config)):
            config["configurable"][CONFIG_KEY_CHECKPOINTER].put_writes(*erasure)
        return self._after(driver, outcome, state)

    async def _run_async(self, state: _State, config: RunnableConfig) -> _State:
        driver = Driver(self._sandbox, self._code, state.get("paused"), state.get("decision"))

        async def call(name: str, arguments: dict[str, Any]) -> Any:
            with driver.calling(), self._preparing(state, config, name, arguments) as inputs:
                return self._result(name, await self._node.ainvoke(*inputs))

        outcome = await driver.run_async(self._tools(on_this_loop(call)))
        if isinstance(outcome, Paused) and (erasure := _drop_old_answer(config)):
            await config["configurable"][CONFIG_KEY_CHECKPOINTER].aput_writes(*erasure)
        return self._after(driver, outcome, state)

    def _tools(self, call: Callable[..., Any]) -> list[Tool]:
        return [_as_tool(each, functools.partial(call, each["name"])) for each in self._schemas]

    @contextmanager
    def _preparing(
        self, state: _State, config: RunnableConfig, name: str, arguments: dict[str, Any]
    ) -> Iterator[tuple[Any, RunnableConfig]]:
        """Gives a call its own interrupts, so that no other call can take its answer."""
        waiting = state.get("waiting") if decision() is not None else None
        resumed_id = waiting and waiting["call_id"]
        call_id = resumed_id or uuid.uuid4().hex
        earlier = waiting["answers"] if waiting else []
        unread = [state["answer"]] if resumed_id else []

        def read_answer(consume: bool = False) -> Any:
            return (unread.pop() if consume else unread[0]) if unread else None

        answers = list(earlier)
        config = _apart(
            config,
            config["configurable"]["checkpoint_ns"].rpartition("|")[0],  # the same in each `run`
            call_id,
            resume=answers,
            get_null_resume=read_answer,
            interrupt_counter=itertools.count().__next__,
        )
        own = {CONFIG_KEY_SEND: lambda writes: None, CONFIG_KEY_RESUMING: bool(resumed_id)}
        call = {"type": "tool_call", "name": name, "args": arguments, "id": call_id}
        _call.set(_Call(self._runtime))
        try:
            yield [call], patch_config(config, configurable=own)
        except GraphInterrupt as raised:
            asked = raised.args[0][0]
            raise _Interrupted(
                _Waiting(
                    value=asked.value,
                    response_schema=asked.response_schema,
                    call_id=call_id,
                    answers=answers,
                )
            ) from None
        except ValidationError as error:
            if not is_invalid_resume(error):
                raise
            raise _Interrupted(waiting) from None  # The answer doesn't fit its schema: ask again.

    def _result(self, name: str, output: Any) -> Any:
        if not isinstance(output, dict):
            raise TypeError(
                f"{name} returned a Command, which a program can't apply; "
                "give that tool to the agent directly"
            )
        (message,) = output["messages"]
        if message.status == "error":
            raise ToolError(message.text)
        value = _call.get().returned[-1]
        if self._node.tools_by_name[name].response_format == "content_and_artifact":
            value = value[0]
        return value.content if isinstance(value, ToolMessage) else value

    def _after(self, driver: Driver, outcome: Report | Paused, state: _State) -> _State:
        self._failure = driver.failure  # `ask` raises it, once the state is in the checkpoint.
        if isinstance(outcome, Report):
            return {"paused": None, "report": dataclasses.asdict(outcome)}
        if driver.failure:  # If the graph is run again, it goes on from the call that failed.
            return {"paused": outcome.state, "waiting": None, "decision": None}
        if isinstance(outcome.__cause__, _Interrupted):
            # The sandbox's hook has let this call through. On resuming it is asked again, and
            # gets the same decision, or True if it had needed none.
            is_same = (state.get("paused") or {}).get("pending") == outcome.state["pending"]
            allowed = state["decision"] if is_same and state.get("decision") is not None else True
            return {"paused": outcome.state, "waiting": outcome.reason, "decision": allowed}
        value = {"tool": outcome.tool, "arguments": outcome.arguments, "reason": outcome.reason}
        waiting = _Waiting(value=value, response_schema=None, call_id=None, answers=[])
        return {"paused": outcome.state, "waiting": waiting}

    def _ask(self, state: _State) -> _State:
        if self._failure:
            raise self._failure
        if "report" in state or not (waiting := state["waiting"]):
            return {}
        answer = interrupt(waiting["value"], response_schema=waiting["response_schema"])
        return {"answer": answer} if waiting["call_id"] else {"decision": answer}


class _Interrupted(Pause):
    """Its reason is a _Waiting."""


def _conclude(state: _State) -> tuple[str, dict[str, bytes] | None]:
    if "report" not in state:
        raise RuntimeError("a tool interrupted the program; that needs a graph with a checkpointer")
    report = Report(**state["report"])
    if not report.ok:
        raise ToolException(report.text)
    return report.text, report.files or None


def _drop_old_answer(config: RunnableConfig) -> tuple[RunnableConfig, list[Any], str] | None:
    """An answer that came before a question is not for that question.

    LangGraph keeps the value of `Command(resume=value)` in the outermost checkpoint, and offers it
    again at each `invoke` until that step ends. This takes it from the current `invoke`, and
    returns the arguments of `put_writes` that erase it from the checkpoint.
    """
    settings = config["configurable"]
    read_answer = settings[CONFIG_KEY_SCRATCHPAD].get_null_resume
    if read_answer(False) is None:
        return None
    read_answer(True)
    namespace, checkpoint_id = min(settings["checkpoint_map"].items())
    place = {"checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}
    return patch_config(config, configurable=place), [(RESUME, None)], NULL_TASK_ID


def _refuse_shared_answer(name: str, runtime: Any) -> None:
    """The calls of a plain ToolNode share one answer, so a yes for one could go to another.

    `create_agent` gives each call a task of its own, and has no such limit.
    """
    if runtime is None or not runtime.config["configurable"].get(CONFIG_KEY_CHECKPOINTER):
        return
    if runtime.config["metadata"].get("langgraph_path", [None])[0] != PULL:
        return
    if message := _calling_message(runtime):
        ids = [call["id"] for call in message.tool_calls if call["name"] == name]
        if runtime.tool_call_id in ids[1:] or 0 < len(ids) < len(message.tool_calls):
            raise ToolException(ONE_AT_A_TIME)


def _calling_message(runtime: Any) -> AIMessage | None:
    """The state is a list of messages, or has one under a name that the graph's author chose."""
    state = getattr(runtime.state, "__dict__", None) or runtime.state
    for messages in state.values() if isinstance(state, dict) else [state]:
        if isinstance(messages, list):
            last = next((each for each in reversed(messages) if isinstance(each, AIMessage)), None)
            if last and any(call["id"] == runtime.tool_call_id for call in last.tool_calls):
                return last
    return None


def _for_program(config: RunnableConfig, runtime: Any, code: str) -> RunnableConfig:
    if config.get("configurable", {}).get(CONFIG_KEY_DURABILITY) == "exit":
        # LangGraph would not save a finished program, and would run it again with its node.
        config = patch_config(config, configurable={CONFIG_KEY_DURABILITY: "async"})
    if runtime is None or CONFIG_KEY_SCRATCHPAD not in config["configurable"]:
        return config
    parent = config["configurable"]["checkpoint_ns"]
    message = _calling_message(runtime)
    ids = [call["id"] for call in message.tool_calls] if message else []
    if message and message.id and ids.count(runtime.tool_call_id) == 1:
        # The namespace ends in the task's id, which `update_state` changes. The message's stays.
        parent = f"{parent.rpartition(':')[0]}:{_id_for(message.id)}"
    # A call that is made again, as by a retry, goes on from its checkpoint.
    config = patch_config(config, configurable={CONFIG_KEY_RESUMING: True})
    return _apart(config, parent, f"{runtime.tool_call_id} {code}")


def _apart(config: RunnableConfig, parent: str, call_id: str, **members: Any) -> RunnableConfig:
    """A graph that this call starts finds its checkpoint by the call's id, and not by its turn."""
    place = f"{parent}|call:{_id_for(call_id)}"
    scratchpad = dataclasses.replace(
        config["configurable"][CONFIG_KEY_SCRATCHPAD],
        subgraph_counter=itertools.count().__next__,
        **members,
    )
    return patch_config(
        config, configurable={"checkpoint_ns": place, CONFIG_KEY_SCRATCHPAD: scratchpad}
    )


def _id_for(text: str) -> uuid.UUID:
    """In a namespace, `|` and `:` have a meaning."""
    return uuid.uuid5(uuid.NAMESPACE_OID, ascii(text))


def _with_agents_runtime(request: Any, execute: Callable[[Any], Any]) -> Any:
    """A tool is to see the agent's state, and not that of the program's own graph."""
    outer, inner = _call.get().runtime, request.runtime
    runtime = (
        dataclasses.replace(outer, config=inner.config, tool_call_id=inner.tool_call_id)
        if outer
        else dataclasses.replace(inner, state={})
    )
    return execute(dataclasses.replace(request, runtime=runtime))


def _error_as_text(error: Exception) -> str:
    if isinstance(error, Pause | ToolError):
        raise error
    return error.message if isinstance(error, ToolInvocationError) else repr(error)


def _noting_results(tool: BaseTool) -> BaseTool:
    if tool.return_direct:
        raise ValueError(f"{tool.name} has return_direct; give that tool to the agent directly")

    @functools.wraps(tool._run)
    def run(*arguments: Any, **keywords: Any) -> Any:
        _call.get().returned.append(value := tool._run(*arguments, **keywords))
        return value

    @functools.wraps(tool._arun)
    async def run_async(*arguments: Any, **keywords: Any) -> Any:
        _call.get().returned.append(value := await tool._arun(*arguments, **keywords))
        return value

    copy = tool.model_copy()
    vars(copy).update(_run=run, _arun=run_async)
    return copy


def _as_tool(schema: dict[str, Any], function: Callable[..., Any]) -> Tool:
    return Tool(
        function,
        name=python_name(schema["name"]),
        description=schema.get("description", ""),
        parameters=schema.get("parameters", {}),
        awaitable=False,
    )
