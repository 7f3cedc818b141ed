"""Records each run's tool calls, so that it can pause, and answers from the record when it resumes.

No tool runs twice, because of one rule: while a recorded call has not come again, no call that
is new reaches a hook or a tool. Calls are matched by name and arguments, and not by their order,
which threads and tasks may change.
"""

import asyncio
import collections
import hashlib
import json
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

from .errors import ToolError
from .pause import CannotResume, Halt, Pause, current_decision
from .request import Request, Sent

ENTRY_BYTES = 128  # what a call or a step costs beside its data
LEAST_PATIENCE_SECONDS = 3.0
MAX_SPENT_STATES = 10_000

# Asks the hook and calls the tool. It calls its argument just before the tool.
Perform = Callable[[Callable[[], None]], Awaitable[bytes]]

_canonical = json.JSONEncoder(sort_keys=True, default=str).encode


@dataclass
class Call:
    tool: str
    digest: str  # of its arguments
    result: bytes | None = None
    error: str | None = None

    @property
    def is_answered(self) -> bool:
        return self.result is not None or self.error is not None


@dataclass(eq=False)
class Step:
    """A plain run is one step."""

    request: Request
    sent: Sent | None = None
    calls: list[Call] = field(default_factory=list)
    longest_gap: float = 0  # the most seconds that the program took to come to its next call
    interrupted_ms: int | None = None  # when it timed out or was cancelled, if it did


class Spent:
    """The states of one sandbox under which a tool has run. It catches a second `resume` of one."""

    def __init__(self) -> None:
        self._ids: dict[str, None] = {}

    def claim(self, state_id: str) -> bool:
        if state_id in self._ids:
            return False
        self._ids[state_id] = None
        if len(self._ids) > MAX_SPENT_STATES:
            del self._ids[next(iter(self._ids))]
        return True

    def release(self, state_id: str) -> None:
        self._ids.pop(state_id, None)


class History:
    """The steps of a run or a session. Above its bound it forgets them, and can't pause."""

    def __init__(self, max_mb: int, spent: Spent, *, is_session: bool) -> None:
        self.max_mb = max_mb
        self.spent = spent
        self.is_session = is_session
        self.steps: list[Step] = []
        self.size = 0

    @property
    def is_whole(self) -> bool:
        return self.size <= self.max_mb << 20

    def grow(self, size: int) -> None:
        self.size += size + ENTRY_BYTES
        if not self.is_whole:
            for step in self.steps:
                step.calls.clear()
            self.steps.clear()


@dataclass(frozen=True)
class Resumption:
    """What the last step of a state needs beside its record."""

    state_id: str
    pending: Call
    decision: Any


class Journal:
    """The calls of one step. With `record` it is a replay, which goes on only with `resumption`."""

    def __init__(
        self,
        history: History,
        request: Request,
        record: Step | None = None,
        resumption: Resumption | None = None,
    ) -> None:
        self.history = history
        self.request = request
        self.step = record or Step(request)
        self.paused: tuple[Call, dict[str, Any], Pause] | None = None
        self.fault: CannotResume | None = None
        self.running: dict[asyncio.Task[Any], str] = {}  # the tools that have begun
        self._is_replay = record is not None
        self._resumption = resumption
        self._has_claimed = self._has_acted = False
        self._heard = time.monotonic()
        self._expected: dict[tuple[str, str], collections.deque[Call]] = {}
        for call in [*self.step.calls, *([resumption.pending] if resumption else [])]:
            self._expected.setdefault((call.tool, call.digest), collections.deque()).append(call)
        self._caught_up, self._decided = asyncio.Event(), asyncio.Event()
        if not self._is_replay:
            self._decided.set()

    @property
    def wants_seed(self) -> bool:
        """A session is seeded once, so that a seed which its program sets lasts."""
        may_pause = self.history.is_session or bool(self.request.toolbox.tools)
        is_first = self.history.is_whole and not self.history.steps
        return may_pause and is_first and not self._is_replay

    def begin(self, sent: Sent) -> None:
        self.step.sent = sent
        self.history.steps.append(self.step)
        answers = sum(len(call.result or call.error or "") for call in self.step.calls)
        self.history.grow(len(self.request.code) + sent.size + answers)

    def end_early(self, response: dict[str, Any] | None, elapsed_ms: int) -> None:
        """The step was refused, or interrupted. A session may outlive either."""
        if self.step not in self.history.steps[-1:]:
            return
        if response and "data" not in response["error"]:
            self.history.steps.pop()
        elif self.step.interrupted_ms is None:
            self.step.interrupted_ms = elapsed_ms

    def next_state_id(self) -> str:
        """A state keeps its id for as long as no tool has run under it."""
        if not self._resumption or self._has_acted:
            return secrets.token_hex(16)
        if self._has_claimed:
            self.history.spent.release(self._resumption.state_id)
        return self._resumption.state_id

    def check_complete(self) -> None:
        """For when the program has ended by itself."""
        missing = [call for calls in self._expected.values() for call in calls]
        pending = self._resumption and self._resumption.pending
        if self.step.interrupted_ms is None and not self.fault:
            for call in missing:
                if call.is_answered or call is pending:
                    self.fault = _diverged(f"it ended without its call to {call.tool}")
                    return

    async def answer(self, tool: str, arguments: dict[str, Any], perform: Perform) -> bytes:
        """Raises ToolError for the program, or Halt."""
        is_noted = self.history.is_whole or bool(self._expected)
        call = Call(tool, _digest(arguments) if is_noted else "")
        now = time.monotonic()
        if self._decided.is_set():
            self.step.longest_gap = max(self.step.longest_gap, now - self._heard)
        self._heard = now

        recorded = self._take(call)
        if recorded and recorded.error is not None:
            raise ToolError(recorded.error)
        if recorded and recorded.result is not None:
            return recorded.result
        if self._is_replay and not self._resumption:
            await self._stay_unanswered(call, was_so=recorded is not None)
        if not self._decided.is_set():
            await self._await_replay(call, is_pending=recorded is not None)
        current_decision.set(self._resumption.decision if self._resumption and recorded else None)
        try:
            return await self._perform(call, arguments, perform)
        finally:
            self._decided.set()
            self._heard = time.monotonic()

    def _take(self, call: Call) -> Call | None:
        key = call.tool, call.digest
        if key not in self._expected:
            return None
        recorded = self._expected[key].popleft()
        if not self._expected[key]:
            del self._expected[key]
        if not self._expected:
            self._caught_up.set()
        return recorded

    async def _stay_unanswered(self, call: Call, *, was_so: bool) -> NoReturn:
        """In an earlier step of a session nothing is called. What was left open stays so."""
        if not was_so and self.step.interrupted_ms is None:
            self._give_up(_diverged(f"it made a new call to {call.tool}"))
        await asyncio.Event().wait()
        raise Halt

    async def _await_replay(self, call: Call, *, is_pending: bool) -> None:
        """Another task may yet make the recorded calls. If none does, the program has strayed."""
        patience = LEAST_PATIENCE_SECONDS + 2 * self.step.longest_gap
        while not self._caught_up.is_set():
            left = self._heard + patience - time.monotonic()
            if left <= 0:
                missing = next(iter(self._expected))[0]
                how = "other arguments" if missing == call.tool else f"no call to {missing} before"
                self._give_up(_diverged(f"it called {call.tool} with {how}"))
            waiting = asyncio.ensure_future(self._caught_up.wait())
            try:
                await asyncio.wait([waiting], timeout=left)
            finally:
                waiting.cancel()
        if not is_pending:  # It goes first, or another call's pause could lose its decision.
            await self._decided.wait()

    async def _perform(self, call: Call, arguments: dict[str, Any], perform: Perform) -> bytes:
        task = asyncio.current_task()
        assert task

        def before_tool() -> None:
            self._halt_if_over()
            if self._resumption and not self._has_claimed:
                if not self.history.spent.claim(self._resumption.state_id):
                    self._give_up(CannotResume("cannot resume: this state was resumed already"))
                self._has_claimed = True
            self.running[task] = call.tool
            self._decided.set()

        self._halt_if_over()
        try:
            call.result = await perform(before_tool)
        except ToolError as error:
            call.error = str(error)
            raise
        except Pause as pause:
            self.paused = self.paused or (call, arguments, pause)
            self.running.pop(task, None)
            raise Halt from None
        finally:
            if call.is_answered:
                self._has_acted |= self.running.pop(task, None) is not None
            # One that was cancelled stays in `running`, since nobody knows what it did.
            if (call.is_answered or not self.paused) and self.history.is_whole:
                self.step.calls.append(call)
                self.history.grow(len(call.result or call.error or ""))
        return call.result

    def _halt_if_over(self) -> None:
        if self.paused or self.fault:
            raise Halt

    def _give_up(self, fault: CannotResume) -> NoReturn:
        self.fault = self.fault or fault
        raise Halt


def _digest(arguments: dict[str, Any]) -> str:
    return hashlib.sha256(_canonical(arguments).encode()).hexdigest()


def _diverged(how: str) -> CannotResume:
    return CannotResume(
        f"cannot resume: the program behaved differently the second time ({how}). "
        "No tool was called again, and no new call was made. "
        "It may depend on the time, on random ids or on the order of a set."
    )
