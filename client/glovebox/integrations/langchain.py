"""LangChain and LangGraph: tools as one tool that runs a program.

LangGraph resumes a node by running it again from its start. So each program is a small graph of its
own, whose checkpoint holds the paused state: `run` goes as far as it can, and `ask` interrupts.
"""

import asyncio
import dataclasses
import functools
import itertools
import threading
import uuid
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NotRequired, TypedDict

from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.runnables.config import patch_config
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph._internal._constants import (
    CONFIG_KEY_CHECKPOINTER,
    CONFIG_KEY_DURABILITY,
    CONFIG_KEY_RESUME_MAP,
    CONFIG_KEY_RESUMING,
    CONFIG_KEY_SCRATCHPAD,
    CONFIG_KEY_SEND,
    CONFIG_KEY_STREAM,
    NULL_TASK_ID,
    PULL,
    RESUME,
)
from langgraph.errors import GraphInterrupt, is_invalid_resume
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.pregel.protocol import StreamProtocol
from langgraph.types import _interrupt_id, interrupt
from pydantic import ValidationError

from .. import Guard, Pause, Paused, Sandbox, SandboxError, Tool, decision
from .._tools.forms import as_json
from . import Driver, Report, on_this_loop
from ._arguments import FrameworkTool
from ._driver import CONCURRENCY, show_to_tool
from ._guarding import Guarding, GuardOption, Marks
from ._langchain_calls import Call, make_node
from ._langchain_guards import Guards
from ._langchain_messages import calling_message, readings
from ._parts import checked_sandbox

ONE_AT_A_TIME = "This program was not run. Send it again as the only tool call of a message."
CUT_SHORT = "The program was cut short. Its calls may have acted, so check before you repeat one."
_TOOLS_OWN_MODES = {"custom", "messages", "tools"}
_NONE: Any = None


class _Waiting(TypedDict):
    """A call that has interrupted."""

    value: Any
    response_schema: Any
    call_id: str | None  # None if it raised Pause, and so takes its answer from decision()
    answers: list[Any]  # to its earlier interrupts
    inner_id: NotRequired[str | None]  # the interrupt's, if it came from a graph within the tool
    decision: NotRequired[Any]  # what the tool's decision() was
    is_pause: NotRequired[bool]  # It raised Pause after those, so this answer is its decision().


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
    skip_nodes: Collection[str] = (),
    guard: GuardOption = None,
    marks: Mapping[str, Marks] | None = None,
) -> BaseTool:
    """One tool, whose programs call `tools`. It starts the sandbox, to describe it to the model.

    sandbox: by default one of its own, which lasts as long as the tool.
    handle_tool_errors: makes any exception in a tool a ToolError in the program.
    skip_nodes: the graph's nodes whose middleware need not see a program's calls.
    guard: the conversation's, or a function that gets the ToolRuntime and returns it.
    marks: for the guard, by tool.
    """
    node = make_node(tools, handle_tool_errors)
    originals = list(node.tools_by_name.values())
    schemas = [convert_to_openai_function(tool) for tool in originals]
    guarding = Guarding(guard, marks)
    guarding.refuse_targets({*(marks or ())} - node.tools_by_name.keys())
    box = checked_sandbox(sandbox) or Sandbox(concurrency=CONCURRENCY)

    def prepare(code: str, runtime: Any) -> _Program:
        _refuse_shared_answer(name, runtime)
        guards = Guards(runtime, set(skip_nodes))
        read = readings(runtime, name, guarding, guards.may_drop_messages)
        its_guard = guarding.guard_for(runtime, read, name, runtime and runtime.tool_call_id)
        return _Program(box, node, schemas, code, runtime, guards, guarding, its_guard)

    # LangGraph finds `runtime` by its annotation, and passes none outside a ToolNode.
    def run(code: str, config: RunnableConfig, runtime: ToolRuntime[Any, Any] = _NONE) -> Any:
        program = prepare(code, runtime)
        program.guards.filter(originals)
        with program.retrying() as state:
            return _conclude(program.graph().invoke(state, _for_program(config, runtime, code)))

    async def run_async(
        code: str, config: RunnableConfig, runtime: ToolRuntime[Any, Any] = _NONE
    ) -> Any:
        program = prepare(code, runtime)
        await program.guards.filter_async(originals)
        with program.retrying() as state:
            config = _for_program(config, runtime, code)
            return _conclude(await program.graph().ainvoke(state, config))

    return StructuredTool.from_function(
        run,
        run_async,
        name=name,
        description=box.prompt(tools=[_as_tool(schema, repr, guarding) for schema in schemas]),
        response_format="content_and_artifact",
        handle_tool_error=True,
    )


# Without a checkpointer: where each program stopped that raised, while its message exists.
_failed: dict[tuple[int, str, str], _State] = {}


@dataclasses.dataclass
class _Program:
    sandbox: Sandbox
    node: ToolNode
    schemas: list[dict[str, Any]]
    code: str
    runtime: Any
    guards: Guards
    guarding: Guarding
    guard: Guard | None
    _failure: Exception | None = None
    _last: _State | None = None  # what `ask` saw

    def graph(self) -> Any:
        run = RunnableLambda(self._run, self._run_async).with_fallbacks(
            [RunnableLambda(self._keep_failure)],
            exceptions_to_handle=(SandboxError,),
            exception_key="failure",
        )
        graph = StateGraph(_State)
        graph.add_node("run", run)
        graph.add_node("ask", self._ask)
        graph.add_edge(START, "ask")
        graph.add_edge("run", "ask")
        graph.add_conditional_edges("ask", lambda state: END if "report" in state else "run")
        return graph.compile(name="glovebox")

    @contextmanager
    def retrying(self) -> Iterator[_State]:
        """Gives the graph's input, so that a retry goes on from the call that failed."""
        message = self.runtime and calling_message(self.runtime)
        if not message or self.runtime.config["configurable"].get(CONFIG_KEY_CHECKPOINTER):
            yield {}
            return
        key = id(message), self.runtime.tool_call_id, self.code
        try:
            yield _failed.pop(key, {})
        finally:
            if self._failure and self._last:
                _failed[key] = self._last
                weakref.finalize(message, _failed.pop, key, None)

    def _run(self, state: _State, config: RunnableConfig) -> _State:
        if self._last is None:
            return _cut_short()
        driver = self._driver(state)
        # The program has one of the graph's slots, and can't get another.
        turn = threading.Lock() if config.get("max_concurrency") else nullcontext()

        def call(name: str, arguments: dict[str, Any]) -> Any:
            made = Call(self.node.tools_by_name[name], arguments, driver, self.guards)
            with turn, driver.calling(), self._preparing(state, config, made) as inputs:
                return made.result(self.node.invoke(*inputs))

        outcome = driver.run(self._tools(call))
        if isinstance(outcome, Paused) and (erasure := _drop_old_answer(config)):
            config["configurable"][CONFIG_KEY_CHECKPOINTER].put_writes(*erasure)
        return self._after(driver, outcome)

    async def _run_async(self, state: _State, config: RunnableConfig) -> _State:
        if self._last is None:
            return _cut_short()
        driver = self._driver(state)
        turn = asyncio.Lock() if config.get("max_concurrency") else nullcontext()

        async def call(name: str, arguments: dict[str, Any]) -> Any:
            made = Call(self.node.tools_by_name[name], arguments, driver, self.guards)
            async with turn:
                with driver.calling(), self._preparing(state, config, made) as inputs:
                    return made.result(await self.node.ainvoke(*inputs))

        outcome = await driver.run_async(self._tools(on_this_loop(call)))
        if isinstance(outcome, Paused) and (erasure := _drop_old_answer(config)):
            await config["configurable"][CONFIG_KEY_CHECKPOINTER].aput_writes(*erasure)
        return self._after(driver, outcome)

    @property
    def _callers_durability(self) -> Any:
        settings = self.runtime.config["configurable"] if self.runtime else {}
        return settings.get(CONFIG_KEY_DURABILITY, "async")

    def _driver(self, state: _State) -> Driver:
        paused, said = state.get("paused"), state.get("decision")
        return Driver(self.sandbox, self.code, paused, said, guard=self.guard)

    def _keep_failure(self, state: Any) -> _State:
        """The sandbox failed before any call, so a retry starts from the same state."""
        self._failure = state["failure"]
        return {}

    def _tools(self, call: Callable[..., Any]) -> list[Tool]:
        return [
            _as_tool(each, functools.partial(call, each["name"]), self.guarding)
            for each in self.schemas
        ]

    @contextmanager
    def _preparing(
        self, state: _State, config: RunnableConfig, call: Call
    ) -> Iterator[tuple[Any, RunnableConfig]]:
        """Gives a call its own interrupts, so that no other call can take its answer."""
        waiting = state.get("waiting") if decision() is not None else None
        resumed_id = waiting and waiting["call_id"]
        call_id = resumed_id or uuid.uuid4().hex
        earlier = waiting["answers"] if waiting else []
        # Any task of an inner graph could take an answer that has no id.
        inner_id = waiting and waiting.get("inner_id")
        is_pause = waiting and waiting.get("is_pause")
        unread = [state["answer"]] if resumed_id and not (inner_id or is_pause) else []
        if waiting and "decision" in waiting:
            show_to_tool(state["answer"] if is_pause else waiting["decision"])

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
        own = {
            CONFIG_KEY_SEND: lambda writes: None,
            CONFIG_KEY_RESUMING: bool(resumed_id),
            CONFIG_KEY_RESUME_MAP: {inner_id: state["answer"]} if inner_id else {},
            CONFIG_KEY_DURABILITY: self._callers_durability,
        }
        try:
            with call.current(call_id) as tool_call:
                yield [tool_call], patch_config(config, configurable=own)
        except GraphInterrupt as raised:
            asked = raised.args[0][0]
            own_id = _interrupt_id(config["configurable"]["checkpoint_ns"], len(answers))
            raise _Interrupted(
                _Waiting(
                    value=asked.value,
                    response_schema=asked.response_schema,
                    call_id=call_id,
                    answers=answers,
                    inner_id=None if asked.id == own_id else asked.id,
                    decision=decision(),
                )
            ) from None
        except Pause as pause:  # The earlier answers, and any edit, must outlast this one.
            if not (answers or resumed_id):
                raise
            kept = _of_pause(call.name, as_json(call.edited), pause.reason)
            kept |= {"call_id": call_id, "answers": answers, "decision": None, "is_pause": True}
            raise _Interrupted(kept) from None
        except ValidationError as error:
            if not is_invalid_resume(error):
                raise
            raise _Interrupted(waiting) from None  # The answer doesn't fit its schema: ask again.

    def _after(self, driver: Driver, outcome: Report | Paused) -> _State:
        self._failure = driver.failure  # `ask` raises it, once the state is in the checkpoint.
        if isinstance(outcome, Report):
            return {"paused": None, "report": dataclasses.asdict(outcome)}
        if driver.failure:  # If the graph is run again, it goes on from the call that failed.
            return {"paused": outcome.state, "waiting": None, "decision": None}
        if isinstance(outcome.__cause__, _Interrupted):  # True only tells us which call it was.
            return {"paused": outcome.state, "waiting": outcome.reason, "decision": True}
        waiting = _of_pause(outcome.tool, outcome.arguments, outcome.reason)
        return {"paused": outcome.state, "waiting": waiting}

    def _ask(self, state: _State) -> _State:
        self._last = state
        if self._failure:
            raise self._failure
        if "report" in state or not (waiting := state.get("waiting")):
            return {}
        answer = interrupt(waiting["value"], response_schema=waiting["response_schema"])
        return {"answer": answer} if waiting["call_id"] else {"decision": answer}


class _Interrupted(Pause):
    """Its reason is a _Waiting."""


def _of_pause(tool: str, arguments: Any, reason: Any) -> _Waiting:
    value = {"tool": tool, "arguments": arguments, "reason": reason}
    return _Waiting(value=value, response_schema=None, call_id=None, answers=[])


def _cut_short() -> _State:
    """Only an earlier attempt can have passed `ask`. It was cancelled, or its process died."""
    return {"paused": None, "report": dataclasses.asdict(Report(CUT_SHORT, False, {}))}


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
    if message := calling_message(runtime):
        ids = [call["id"] for call in message.tool_calls if call["name"] == name]
        if runtime.tool_call_id in ids[1:] or 0 < len(ids) < len(message.tool_calls):
            raise ToolException(ONE_AT_A_TIME)


def _for_program(config: RunnableConfig, runtime: Any, code: str) -> RunnableConfig:
    settings, own = config.get("configurable", {}), dict[str, Any]()
    if settings.get(CONFIG_KEY_CHECKPOINTER):  # The checkpoint must be there before any call is.
        own[CONFIG_KEY_DURABILITY] = "sync"
    if stream := settings.get(CONFIG_KEY_STREAM):  # The other modes would show the paused state.
        own[CONFIG_KEY_STREAM] = StreamProtocol(stream.__call__, stream.modes & _TOOLS_OWN_MODES)
    config = patch_config(config, configurable=own)
    if runtime is None or CONFIG_KEY_SCRATCHPAD not in config["configurable"]:
        return config
    parent = config["configurable"]["checkpoint_ns"]
    message = calling_message(runtime)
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


def _as_tool(schema: dict[str, Any], function: Callable[..., Any], guarding: Guarding) -> Tool:
    name, parameters = schema["name"], schema.get("parameters", {})
    return FrameworkTool(
        function, name, schema.get("description"), parameters, guarding.marks(name)
    )
