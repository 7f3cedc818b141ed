"""Pydantic AI: an agent's tools as one tool that runs a program."""

import asyncio
import contextlib
import copy
import functools
import uuid
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_ai import (
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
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
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.tool_manager import ToolManager
from pydantic_ai.tools import AgentDepsT
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset
from pydantic_core import PydanticSerializationError, to_json
from typing_extensions import TypedDict

from .. import Pause, Paused, Sandbox, Tool, ToolError, decision
from . import Driver, on_this_loop, python_name
from .driver import CODE_SCHEMA, CONCURRENCY
from .parts import checked_sandbox

Approval = bool | ToolApproved | ToolDenied


class _Arguments(TypedDict):
    code: str


_VALIDATOR: Any = TypeAdapter(_Arguments).validator


@dataclass(kw_only=True)
class _CodeTool(ToolsetTool[AgentDepsT]):
    inner: dict[str, ToolsetTool[AgentDepsT]]


@dataclass
class CodeToolset(WrapperToolset[AgentDepsT]):
    """Offers one tool, whose programs call the tools of `wrapped`.

    sandbox: by default one of its own, which lasts as long as the toolset.
    name: the tool's.
    max_retries: how many programs in a row may fail.
    """

    _: KW_ONLY
    sandbox: Sandbox = field(default_factory=lambda: Sandbox(concurrency=CONCURRENCY))
    name: str = "run_python"
    max_retries: int = 3

    def __post_init__(self) -> None:
        checked_sandbox(self.sandbox)

    async def get_tools(self, ctx: RunContext[AgentDepsT]) -> dict[str, ToolsetTool[AgentDepsT]]:
        tools = await super().get_tools(ctx)
        inner = {name: tool for name, tool in tools.items() if _suits_programs(tool.tool_def)}
        direct = {name: tool for name, tool in tools.items() if name not in inner}
        if self.name in direct:
            raise UserError(f"a tool is already named {self.name}; pass another name=")
        stubs = [_as_tool(tool.tool_def, repr) for tool in inner.values()]
        definition = ToolDefinition(
            name=self.name,
            description=await asyncio.to_thread(self.sandbox.prompt, tools=stubs),
            parameters_json_schema=CODE_SCHEMA,
            sequential=any(tool.tool_def.sequential for tool in inner.values()),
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
        manager = replace(ctx.tool_manager, toolset=self.wrapped, tools=tool.inner)
        return await _Program(self.sandbox, tool_args["code"], ctx, manager).run()


@dataclass
class CodeMode(AbstractCapability[AgentDepsT]):
    """Puts all of an agent's tools in a CodeToolset, also those from `@agent.tool`."""

    sandbox: Sandbox = field(default_factory=lambda: Sandbox(concurrency=CONCURRENCY))
    name: str = "run_python"
    max_retries: int = 3

    def get_wrapper_toolset(self, toolset: AbstractToolset[AgentDepsT]) -> CodeToolset[AgentDepsT]:
        return CodeToolset(
            toolset, sandbox=self.sandbox, name=self.name, max_retries=self.max_retries
        )


def decide(
    requests: DeferredToolRequests,
    approvals: Mapping[str, Approval],
    metadata: Mapping[str, dict[str, Any]] | None = None,
) -> DeferredToolResults:
    """As `requests.build_results`, but each answer is for the call at which a program paused.

    The program goes on either way, so that the model learns what its earlier calls did.
    """
    results = requests.build_results(approvals=approvals, metadata=dict(metadata or {}))
    for call_id, approval in approvals.items():
        paused = requests.metadata.get(call_id, {})
        if "program_state" in paused:
            answer = {"approval": approval, "metadata": results.metadata.get(call_id)}
            results.approvals[call_id] = True
            results.metadata[call_id] = paused | {"answer": answer}
    return results


class _Program:
    def __init__(
        self, sandbox: Sandbox, code: str, ctx: RunContext[Any], manager: ToolManager[Any]
    ) -> None:
        self._ctx, self._manager = ctx, manager
        self._paused = _paused(ctx)
        answer = self._paused.get("answer", {})
        self._metadata = answer.get("metadata")
        self._approval = TypeAdapter[Approval](Approval).validate_python(
            answer.get("approval", True), strict=True
        )
        is_approved = self._approval is True or isinstance(self._approval, ToolApproved)
        self._driver = Driver(sandbox, code, self._paused.get("program_state"), is_approved)
        self._content: list[UserContent] = []
        self._running = 1  # This call counts too.
        is_serial = manager.get_parallel_execution_mode() == "sequential" or any(
            definition.sequential for definition in manager.tool_defs
        )
        self._turn = asyncio.Lock() if is_serial else contextlib.nullcontext()

    async def run(self) -> ToolReturn:
        call = on_this_loop(self._call)
        tools = [_as_tool(d, functools.partial(call, d.name)) for d in self._manager.tool_defs]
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
        async with self._turn:
            self._running += 1
            try:
                with self._driver.calling():
                    self._check_usage()
                    value = await self._dispatch(name, arguments)
            finally:
                self._running -= 1
        if isinstance(value, ToolDenied):
            raise ToolError(value.message)
        if not isinstance(value, ToolReturn):
            return value
        self._content += [value.content] if isinstance(value.content, str) else value.content or []
        return value.return_value

    def _check_usage(self) -> None:
        if limits := self._ctx.usage_limits:
            usage = copy.copy(self._ctx.usage)
            usage.tool_calls += self._running
            limits.check_before_tool_call(usage)

    async def _dispatch(self, name: str, arguments: dict[str, Any]) -> Any:
        call_id, metadata = f"glovebox_{uuid.uuid4().hex}", None
        if is_pending := decision() is not None:
            if not decision():
                return self._approval or ToolDenied()
            metadata = self._metadata
            if "tool_call_id" in self._paused:  # An earlier approval may have edited the arguments.
                call_id, arguments = self._paused["tool_call_id"], self._paused["arguments"]
            if (edited := getattr(self._approval, "override_args", None)) is not None:
                arguments = edited
        try:
            call = ToolCallPart(name, to_json(arguments).decode(), call_id)
        except PydanticSerializationError as error:  # A string has a lone surrogate.
            raise ToolError(f"invalid arguments: {error}") from None
        try:
            return await self._manager.handle_call(
                call, approved=is_pending, metadata=metadata, wrap_validation_errors=False
            )
        except ApprovalRequired as request:
            raise Pause(_Asked(call, request.metadata)) from None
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


@dataclass(frozen=True)
class _Asked:
    call: ToolCallPart
    metadata: dict[str, Any] | None


def _request(paused: Paused) -> dict[str, Any]:
    request = {"tool": paused.tool, "arguments": paused.arguments, "reason": paused.reason}
    if isinstance(asked := paused.reason, _Asked):
        request = {
            "tool": asked.call.tool_name,
            "arguments": asked.call.args_as_dict(),
            "reason": asked.metadata,
            "tool_call_id": asked.call.tool_call_id,
        }
    return request | {"program_state": paused.state}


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
    """The others need the framework or the provider to see the model call them."""
    return definition.kind in ("function", "unapproved") and not (
        definition.defer_loading
        or definition.tool_kind
        or definition.unless_tool_kind
        or definition.with_native
        or definition.unless_native
    )


def _as_tool(definition: ToolDefinition, function: Callable[..., Any]) -> Tool:
    return Tool(
        function,
        name=python_name(definition.name),
        description=definition.description or "",
        parameters=definition.parameters_json_schema,
        returns=definition.return_schema,
        awaitable=False,
    )
