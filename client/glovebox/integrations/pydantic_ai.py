"""Pydantic AI: an agent's tools as one tool that runs a program."""

import asyncio
import contextlib
import contextvars
import functools
import uuid
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_ai import (
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    ModelMessage,
    ModelRetry,
    RunContext,
    ToolApproved,
    ToolCallPart,
    ToolDefinition,
    ToolDenied,
    ToolFailed,
    ToolReturn,
    UserContent,
    UserError,
)
from pydantic_ai.capabilities import (
    AbstractCapability,
    CapabilityOrdering,
    SetToolMetadata,
    WrapperCapability,
)
from pydantic_ai.tool_manager import ToolManager
from pydantic_ai.tools import AgentDepsT
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset
from pydantic_core import PydanticSerializationError, to_json
from typing_extensions import TypedDict

from .. import Guard, Pause, Paused, Sandbox, Tool, ToolError, decision
from .._errors import Declined
from .._tools.forms import as_json
from . import Driver, on_this_loop
from ._arguments import FrameworkTool, changed_by_check, has_bytes
from ._driver import CONCURRENCY, show_to_tool
from ._guarding import Guarding, GuardOption, Marks, Reading
from ._parts import checked_sandbox

Approval = bool | ToolApproved | ToolDenied
CODE_SCHEMA = {
    "type": "object",
    "properties": {"code": {"type": "string", "description": "The Python program."}},
    "required": ["code"],
    "additionalProperties": False,
}
# A denial that is made without `decide` ends the program, and the model hears only of the denial.
DENIALS = "If a program is denied, the calls that it made before the denied one are not undone."
# The kinds of a message's parts that only the model or the application writes.
_OWN_PARTS = {
    *("text", "thinking", "tool-call", "builtin-tool-call", "system-prompt", "retry-feedback"),
    *("instruction-baseline", "instruction-delta", "model-settings-delta"),
    "tool-availability-delta",
}


class _Arguments(TypedDict):
    code: str


_VALIDATOR: Any = TypeAdapter(_Arguments).validator


@dataclass(kw_only=True)
class _CodeTool(ToolsetTool[AgentDepsT]):
    inner: dict[str, ToolsetTool[AgentDepsT]]


_on_checked = contextvars.ContextVar[Callable[..., Awaitable[None]]]("glovebox_on_checked")


class _Watched(WrapperToolset[AgentDepsT]):
    """A call comes here once the framework has checked its arguments."""

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        await _on_checked.get()(ctx.tool_call_id, tool_args)
        return await super().call_tool(name, tool_args, ctx, tool)


@dataclass
class CodeToolset(WrapperToolset[AgentDepsT]):
    """Offers one tool, whose programs call the tools of `wrapped`.

    sandbox: by default one of its own, which lasts as long as the toolset.
    name: the tool's.
    max_retries: how many programs in a row may fail.
    guard: the conversation's, or a function that gets the RunContext and returns it.
    marks: for the guard, by tool.
    """

    _: KW_ONLY
    sandbox: Sandbox = field(default_factory=lambda: Sandbox(concurrency=CONCURRENCY))
    name: str = "run_python"
    max_retries: int = 3
    guard: GuardOption = None
    marks: Mapping[str, Marks] | None = None
    _has_all_tools: bool = False  # Then the agent's capabilities have already had their say.

    def __post_init__(self) -> None:
        checked_sandbox(self.sandbox)
        self._guarding = Guarding(self.guard, self.marks)

    async def get_tools(self, ctx: RunContext[AgentDepsT]) -> dict[str, ToolsetTool[AgentDepsT]]:
        tools = await super().get_tools(ctx)
        inner = {name: tool for name, tool in tools.items() if _suits_programs(tool.tool_def)}
        direct = {name: tool for name, tool in tools.items() if name not in inner}
        if not self._has_all_tools and (root := ctx.root_capability):
            root.apply(_refuse_wrapper)
            kept = await root.prepare_tools(ctx, [each.tool_def for each in inner.values()])
            direct |= {d.name: inner[d.name] for d in kept if not _suits_programs(d)}
            inner = {d.name: replace(inner[d.name], tool_def=d) for d in kept if _suits_programs(d)}
        if self.name in direct:
            raise UserError(f"a tool is already named {self.name}; pass another name=")
        self._guarding.refuse_targets(direct)
        # At each step, since a history processor may yet drop what the model has read.
        self._guarding.guard_for(ctx, _readings(ctx.messages), self.name)
        stubs = [_as_tool(tool.tool_def, repr, self._guarding) for tool in inner.values()]
        prompt = await asyncio.to_thread(self.sandbox.prompt, tools=stubs)
        # A program can't see the calls that run beside it, so under a limit none may.
        is_counted = bool(ctx.usage_limits and ctx.usage_limits.tool_calls_limit is not None)
        definition = ToolDefinition(
            name=self.name,
            description=f"{prompt}\n\n{DENIALS}",
            parameters_json_schema=CODE_SCHEMA,
            sequential=is_counted or any(tool.tool_def.sequential for tool in inner.values()),
        )
        direct[self.name] = _CodeTool(
            toolset=self,
            tool_def=definition,
            max_retries=self.max_retries,
            args_validator=_VALIDATOR,
            inner=inner,
        )
        return direct

    async def call_tool(
        self,
        name: str,
        tool_args: dict[str, Any],
        ctx: RunContext[AgentDepsT],
        tool: ToolsetTool[AgentDepsT],
    ) -> Any:
        if not isinstance(tool, _CodeTool):
            return await super().call_tool(name, tool_args, ctx, tool)
        assert ctx.tool_manager
        # The framework's own dispatcher, so that validators, hooks and usage see every call.
        manager = replace(ctx.tool_manager, toolset=_Watched(self.wrapped), tools=tool.inner)
        guard = self._guarding.guard_for(ctx, _readings(ctx.messages), name, ctx.tool_call_id)
        program = _Program(self.sandbox, tool_args["code"], ctx, manager, guard)
        return await program.run(self._guarding)


@dataclass
class CodeMode(AbstractCapability[AgentDepsT]):
    """Puts all of an agent's tools in a CodeToolset, also those from `@agent.tool`."""

    sandbox: Sandbox = field(default_factory=lambda: Sandbox(concurrency=CONCURRENCY))
    name: str = "run_python"
    max_retries: int = 3
    guard: GuardOption = None
    marks: Mapping[str, Marks] | None = None

    def get_ordering(self) -> CapabilityOrdering:
        """Another capability's wrapper may guard the tools, so calls must pass through it."""
        return CapabilityOrdering(position="outermost", wraps=[AbstractCapability])

    def get_wrapper_toolset(self, toolset: AbstractToolset[AgentDepsT]) -> CodeToolset[AgentDepsT]:
        return CodeToolset(
            toolset,
            sandbox=self.sandbox,
            name=self.name,
            max_retries=self.max_retries,
            guard=self.guard,
            marks=self.marks,
            _has_all_tools=True,
        )


def decide(
    requests: DeferredToolRequests,
    approvals: Mapping[str, Approval],
    metadata: Mapping[str, dict[str, Any]] | None = None,
) -> DeferredToolResults:
    """As `requests.build_results`, but a paused program's answer has its pause's `id` as its key.

    The program goes on either way, so that the model learns what its earlier calls did.
    """
    answers, notes = dict(approvals), dict(metadata or {})
    for call_id, paused in requests.metadata.items():
        if "program_state" not in paused:
            continue
        if (key := paused.get("id", call_id)) in approvals:
            answer = {"approval": answers.pop(key), "metadata": notes.pop(key, None)}
            answers[call_id], notes[call_id] = True, paused | {"answer": answer}
        elif call_id in approvals:
            raise UserError(
                f"every pause of this program has the call id {call_id!r}, so an old answer could "
                "approve a new call; give the answer under the 'id' in that call's metadata"
            )
    return requests.build_results(approvals=answers, metadata=notes)


class _Program:
    def __init__(
        self,
        sandbox: Sandbox,
        code: str,
        ctx: RunContext[Any],
        manager: ToolManager[Any],
        guard: Guard | None,
    ) -> None:
        self._ctx, self._manager = ctx, manager
        self._paused = _paused(ctx)
        answer = self._paused.get("answer", {})
        self._metadata = answer.get("metadata")
        self._approval = TypeAdapter[Approval](Approval).validate_python(
            answer.get("approval", True), strict=True
        )
        is_approved = self._approval is True or isinstance(self._approval, ToolApproved)
        state = self._paused.get("program_state")
        self._paused_by = paused_by = ((state or {}).get("question") or {}).get("paused_by")
        if paused_by == "guard" and getattr(self._approval, "override_args", None) is not None:
            raise UserError("the guard's question takes a yes or a no, and no override_args")
        self._driver = Driver(sandbox, code, state, is_approved, guard=guard)
        if paused_by in ("guard", "hook") and isinstance(self._approval, ToolDenied):
            self._driver.note(self._paused["tool"], self._approval.message)
        self._content: list[UserContent] = []
        self._own_slot = asyncio.Lock()
        is_serial = manager.get_parallel_execution_mode() == "sequential" or any(
            definition.sequential for definition in manager.tool_defs
        )
        self._turn = asyncio.Lock() if is_serial else contextlib.nullcontext()

    async def run(self, guarding: Guarding) -> ToolReturn:
        call = on_this_loop(self._call)
        tools = [
            _as_tool(d, functools.partial(call, d.name), guarding) for d in self._manager.tool_defs
        ]
        outcome = await self._driver.run_async(tools)
        if self._driver.failure:
            raise self._driver.failure
        if isinstance(outcome, Paused):
            raise ApprovalRequired(_request(outcome))
        if not outcome.ok:
            raise ModelRetry(outcome.text)
        files = {"files": outcome.files} if outcome.files else None
        return ToolReturn(outcome.text, content=self._content or None, metadata=files)

    async def _call(self, name: str, arguments: dict[str, Any]) -> Any:
        async with self._turn, contextlib.AsyncExitStack() as held:
            with self._driver.calling():
                await self._take_slot(name, held)
            with self._driver.calling(), self._counted():  # Another call may have failed meanwhile.
                value = await self._dispatch(name, arguments)
        if isinstance(value, ToolDenied):
            raise Declined(value.message)
        if not isinstance(value, ToolReturn):
            return value
        self._content += [value.content] if isinstance(value.content, str) else value.content or []
        return value.return_value

    async def _take_slot(self, name: str, held: contextlib.AsyncExitStack) -> None:
        """Under `max_tool_concurrency`: the slot that the program holds, or another if sooner."""
        if not self._own_slot.locked():
            return await held.enter_async_context(self._own_slot)
        slots = self._own_slot, self._manager.acquire_tool_call_capacity(name)
        waits = [asyncio.create_task(held.enter_async_context(slot)) for slot in slots]
        try:
            done, _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()
            await asyncio.gather(*waits, return_exceptions=True)
        return done.pop().result()

    @contextlib.contextmanager
    def _counted(self) -> Iterator[None]:
        """The framework counts a call when it ends. Calls that overlap must see it before that."""
        usage = self._ctx.usage
        usage.tool_calls += 1
        try:
            if limits := self._ctx.usage_limits:  # The program's own call counts too.
                limits.check_before_tool_call(replace(usage, tool_calls=usage.tool_calls + 1))
            yield
        finally:
            usage.tool_calls -= 1

    async def _edited(self, name: str, approval: object, said: bool | None = None) -> Any:
        """The approval's `override_args`, if it has any, once the sandbox's hook allows them."""
        if (edited := getattr(approval, "override_args", None)) is not None:
            await asyncio.wrap_future(self._driver.approve(name, edited, said))
        return edited

    async def _apply_answer(self, name: str, arguments: dict[str, Any]) -> tuple[Any, Any]:
        """For the pending call: its arguments, and what its hook was told about just those."""
        paused, told = self._paused, self._driver.told_to_hook()
        is_frameworks = "tool_call_id" in paused  # An answer to a hook is none to the framework.
        if is_frameworks and paused["arguments"] != as_json(arguments):  # They were edited before.
            arguments, told = paused["arguments"], paused.get("hooks_decision")
        is_for_hook = not is_frameworks and self._paused_by != "tool"
        edited = await self._edited(name, self._approval, is_for_hook or None)
        if "tools_decision" in paused:
            show_to_tool(paused["tools_decision"] if edited is None else None)
        return (arguments, told) if edited is None else (edited, is_for_hook or None)

    async def _dispatch(self, name: str, arguments: dict[str, Any]) -> Any:
        call_id, metadata, is_approved, told = f"glovebox_{uuid.uuid4().hex}", None, False, None
        if decision() is not None:
            if not decision():
                return self._approval if isinstance(self._approval, ToolDenied) else ToolDenied()
            metadata, is_approved = self._metadata, "tool_call_id" in self._paused
            call_id = self._paused.get("tool_call_id", call_id)
            arguments, told = await self._apply_answer(name, arguments)

        judged = arguments  # by the sandbox's hook

        async def check_edits(_: DeferredToolRequests, results: DeferredToolResults) -> None:
            nonlocal judged, told
            if (edited := await self._edited(name, results.approvals.get(call_id))) is not None:
                judged, told = edited, None

        async def on_checked(its_id: str, checked: dict[str, Any]) -> None:
            nonlocal judged
            is_judged = its_id == call_id and self._driver.has_hook
            if is_judged and (changed := changed_by_check(judged, checked)):
                await asyncio.wrap_future(self._driver.approve(name, changed, told))
                judged = changed

        def asking(reason: Any, **more: Any) -> Pause:
            asked = _Asked(tool=name, arguments=as_json(arguments), reason=reason)
            return Pause(_Asked(asked, tool_call_id=call_id, hooks_decision=told, **more))

        _on_checked.set(on_checked)
        try:
            given = arguments if has_bytes(arguments) else to_json(arguments).decode()
        except PydanticSerializationError as error:  # A string has a lone surrogate.
            raise Declined(f"invalid arguments: {error}") from None
        try:
            return await self._manager.handle_call(
                ToolCallPart(name, given, call_id),
                approved=is_approved,
                metadata=metadata,
                wrap_validation_errors=False,
                on_inline_deferred=check_edits,
            )
        except ApprovalRequired as request:
            raise asking(request.metadata, tools_decision=decision()) from None
        except Pause as pause:  # The framework's approval, and any edit, must outlast this one.
            raise (asking(pause.reason) if is_approved else pause) from None
        except (ModelRetry, ToolFailed) as error:
            raise ToolError(error.message) from None
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, f['loc']))}: {f['msg']}" for f in error.errors())
            raise ToolError("invalid arguments: " + "; ".join(faults)) from None
        except CallDeferred as error:
            raise UserError(
                f"{name} raised CallDeferred, and a program can't wait for a deferred result; "
                "give that tool to the agent directly"
            ) from error


class _Asked(dict[str, Any]):
    """The framework's request for an approval, as the reason of a Pause."""


def _request(paused: Paused) -> dict[str, Any]:
    request = {"tool": paused.tool, "arguments": paused.arguments, "reason": paused.reason}
    if isinstance(paused.reason, _Asked):
        request = paused.reason
    return request | {"id": uuid.uuid4().hex, "program_state": paused.state}


def _paused(ctx: RunContext[Any]) -> dict[str, Any]:
    """What `_request` made, if this call resumes a program."""
    if not ctx.tool_call_approved:
        return {}
    if "program_state" not in (ctx.tool_call_metadata or ()):
        raise UserError(
            "the approval lacks the paused program's state, and starting again would repeat its "
            "calls; make the results with glovebox.integrations.pydantic_ai.decide"
        )
    return dict(ctx.tool_call_metadata)


def _suits_programs(definition: ToolDefinition) -> bool:
    """The framework must handle the others' calls or text itself, or hide their results."""
    return (
        definition.kind in ("function", "unapproved")
        and definition.description_authority == "operator"
        and definition.ui_visibility in (None, "public")
        and not (
            definition.defer_loading
            or definition.tool_kind
            or definition.unless_tool_kind
            or definition.with_native
            or definition.unless_native
            or (definition.annotations and definition.annotations.model_facing)
        )
    )


def _refuse_wrapper(capability: AbstractCapability[Any]) -> None:
    """Of the framework's own wrappers, only one can be a part of a guard."""
    if isinstance(capability, WrapperCapability):
        capability.wrapped.apply(_refuse_wrapper)
    is_known = capability.get_wrapper_toolset.__module__.startswith(("pydantic_ai.", __name__))
    if not is_known or isinstance(capability, SetToolMetadata):
        raise UserError(
            f"{type(capability).__name__} wraps the agent's tools, and would miss those in a "
            "CodeToolset; use the capability CodeMode instead"
        )


def _readings(messages: Iterable[ModelMessage]) -> Iterator[Reading]:
    parts: Iterable[Any] = (part for message in messages for part in message.parts)
    for part in parts:
        if part.part_kind == "user-prompt":
            is_one = isinstance(part.content, str)
            yield from map(Reading.of_user, [part.content] if is_one else part.content)
        elif part.part_kind in ("tool-return", "builtin-tool-return", "retry-prompt"):
            yield Reading.of_tool(part.tool_name, part.tool_call_id)
        elif part.part_kind not in _OWN_PARTS or getattr(part, "citations", None):
            yield Reading(f"a message's {part.part_kind} part")


def _as_tool(tool: ToolDefinition, function: Callable[..., Any], guarding: Guarding) -> Tool:
    parameters, marks = tool.parameters_json_schema, guarding.marks(tool.name)
    return FrameworkTool(
        function, tool.name, tool.description, parameters, marks, tool.return_schema
    )
