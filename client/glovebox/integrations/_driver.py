"""Runs one program for a framework whose tools raise their own kinds of pauses and errors."""

import asyncio
import concurrent.futures
import contextlib
import dataclasses
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from typing import Any

from .. import (
    AsyncSandbox,
    BrokerError,
    Guard,
    Pause,
    Paused,
    Result,
    Sandbox,
    SandboxError,
    Tool,
    ToolError,
)
from .._errors import Abort, Declined
from .._protocol.calls import Arguments, ToolCall
from .._replay.decisions import Decision, current_decision
from .._values.names import python_name
from ._parts import error_text

CONCURRENCY = 16  # of an adapter's own sandbox, which all of an agent's runs share


@dataclasses.dataclass(frozen=True)
class Report:
    """How a program ended, for the model."""

    text: str
    ok: bool
    files: dict[str, bytes]


class Driver:
    """One run or resumption. With `state`, `code` is not used."""

    def __init__(
        self,
        sandbox: Sandbox,
        code: str,
        state: Mapping[str, Any] | None = None,
        decision: Any = None,
        *,
        guard: Guard | None = None,
    ) -> None:
        self.failure: Exception | None = None  # for the caller to raise
        self._notes: dict[str, None] = {}
        self._sandbox, self._guard = sandbox, guard
        self._has_called = False
        self._code, self._state, self._decision = code, state, decision

    @contextlib.contextmanager
    def calling(self) -> Iterator[None]:
        """Around a tool's call. These frameworks end an agent's run at an unexpected exception.

        So the program must neither see it nor go on. A pause ends it, and lets other calls finish.
        """
        if self.failure:
            raise Pause
        self._has_called = True
        try:
            yield
        except (ToolError, Pause):
            raise
        except Exception as error:
            self.failure = self.failure or error
            raise Abort from None

    def note(self, tool: str, text: str) -> None:
        """For the model, however the program ends."""
        self._notes[f"Of a call to {tool}: {text:.1000}"] = None

    def run(self, tools: Sequence[Tool]) -> Report | Paused:
        """Look at `failure` before the outcome."""
        try:
            return self._report(self._start(self._sandbox, tools))
        except (Paused, SandboxError) as error:
            return self._report_error(error)

    async def run_async(self, tools: Sequence[Tool]) -> Report | Paused:
        """Cancelling this cancels the program. Wrap the tools' functions in `on_this_loop`."""
        future = self._sandbox._submit(lambda inner: self._start(inner, tools))
        try:
            return self._report(await asyncio.wrap_future(future))
        except (Paused, SandboxError) as error:
            return self._report_error(error)

    def approve(
        self, name: str, arguments: dict[str, Any], decision: Any = None
    ) -> concurrent.futures.Future[None]:
        """Asks the sandbox's hook about a call that was edited after the hook had allowed it.

        The future raises ToolError unless the hook says yes. Such a call can't pause.
        """

        async def ask(inner: AsyncSandbox) -> None:
            current_decision.set(Decision(decision))
            call = ToolCall(python_name(name), Arguments.of({}), lambda: True, checked=arguments)
            try:
                await inner._client.caller.approve(inner._choices.toolbox, call)
            except Pause:
                raise Declined("the call was changed, and then needed another approval") from None
            except ToolError as error:
                raise Declined(str(error)) from None

        return self._sandbox._submit(ask)

    @property
    def has_hook(self) -> bool:
        return bool(self._sandbox._inner._choices.toolbox.hooks)

    def told_to_hook(self) -> Any:
        """What a person has told the sandbox's hook about the pending call."""
        question = (self._state or {}).get("question")
        if not question or question["paused_by"] == "hook":
            return self._decision
        return question["answers"].get("0")

    def _start(self, sandbox: Any, tools: Sequence[Tool]) -> Any:
        if self._state is None:
            return sandbox.run(self._code, tools=tools, guard=self._guard)
        return sandbox.resume(self._state, self._decision, tools=tools, guard=self._guard)

    def _report_error(self, error: Paused | SandboxError) -> Report | Paused:
        error.notes = [*error.notes, *self._notes]
        if isinstance(error, Paused):
            error.state["notes"] += self._notes
            return error
        if isinstance(error, BrokerError) and self._has_called:
            # A framework that retries must get this report, and not start the program again.
            self.failure = self.failure or error
            return Report(error.text(), False, {})
        return Report(error_text(error), False, {})

    def _report(self, result: Result) -> Report:
        result.notes.extend(self._notes)
        return Report(result.text(), result.ok, result.files)


def show_to_tool(decision: Any) -> None:
    """A yes to the framework's question is none to a `Pause`. The tool sees what it had before."""
    current_decision.set(Decision(decision))


def on_this_loop(
    function: Callable[..., Coroutine[Any, Any, Any]],
) -> Callable[..., Coroutine[Any, Any, Any]]:
    """A Sandbox has its own event loop, but a framework's tools need the agent's."""
    loop = asyncio.get_running_loop()

    async def call(*arguments: Any) -> Any:
        future = asyncio.run_coroutine_threadsafe(function(*arguments), loop)
        return await asyncio.wrap_future(future)

    return call
