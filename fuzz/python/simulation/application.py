"""The client's caller. It uses the public API, except to set the runtime and the dial."""

import functools
import json
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from glovebox import AsyncSandbox, AsyncSession, Guard, Limits
from glovebox._transport.connection import Dial

from . import injections, reference, tools
from .events import Event, Kind
from .referee import Operation, Question, Referee, Session, current_operation
from .runtime import SimulatedRuntime, Task

MAX_JSON_MB = 2
LIMITS: Limits = {"timeout_ms": 20_000}
DECISIONS = {"false": False, "none": None}  # Any other word is True.
# Words for the first line of `sandbox.run` and `session.run`.
EXTRAS: dict[str, dict[str, Any]] = {
    "inputs": {"inputs": {"text": "." * tools.BULK_CHARS}},
    "files": {"files": {"a.txt": "a"}},
    "stdin": {"stdin": "line\n"},
}


class Application:
    def __init__(
        self, runtime: SimulatedRuntime, referee: Referee, dial: Dial, options: set[str]
    ) -> None:
        self.busy: dict[Operation, Task] = {}
        self._runtime, self._referee = runtime, referee
        hooks = [tools.async_hook, tools.plain_hook][:: -1 if "threads" in options else 1]
        self._own_hook = hooks[1] if "two-hooks" in options else None
        self._guard = Guard([injections.TRUSTED]) if "guard" in options else None
        self._has_new_guards = "new-guards" in options
        self._sandbox = AsyncSandbox(
            tools.TOOLS,
            approve=hooks[0],
            limits=LIMITS,
            concurrency=2 if "parallel" in options else 1,
            max_json_mb=MAX_JSON_MB,
            url="ws://simulated",
        )
        self._sandbox._make_runtime = lambda: runtime
        self._sandbox._make_dial = lambda runtime: dial
        self._sessions: list[tuple[AsyncSession, Session]] = []
        self._count = 0
        self._new_session()

    def events(self) -> Iterator[Event]:
        for task, asked in self._runtime.waiting(tools.Asked):
            for verdict in asked.verdicts:
                kind = Kind.DUE if verdict is asked.verdicts[0] else Kind.CHOICE
                happen = functools.partial(self._decide, task, asked, verdict)
                yield Event(verdict, asked.call.number, kind, happen)
        for operation, task in self.busy.items():
            if not task.must_raise:
                happen = functools.partial(self._abandon, operation)
                yield Event("abandon", task.number, Kind.CHOICE, happen)
        for name, method in _METHODS.items():
            yield Event(name, 0, Kind.CHOICE, functools.partial(method, self))
        for number, question in reversed([*enumerate(self._referee.questions, 1)]):
            for name in ("sandbox.resume", "session.resume"):
                yield Event(
                    name, number, Kind.CHOICE, functools.partial(self._resume, name, question)
                )
            yield Event("damage", number, Kind.CHOICE, functools.partial(self._damage, question))

    @property
    def open_sessions(self) -> int:
        return sum(not runner.over for runner, _ in self._sessions)

    def _decide(self, task: Task, asked: tools.Asked, verdict: str, _: str) -> None:
        asked.call.verdict = verdict
        self._runtime.turn(task)

    def _abandon(self, operation: Operation, _: str) -> None:
        """Its task is cancelled, or gets Ctrl-C."""
        operation.is_cancelled = self.busy[operation].must_raise = True

    def _start(self, operation: Operation, work: Callable[[], Awaitable[object]]) -> None:
        async def perform() -> None:
            current_operation.set(operation)
            try:
                outcome = await work()
            except BaseException as error:
                outcome = error
            del self.busy[operation]
            self._referee.on_outcome(operation, outcome)

        self.busy[operation] = self._runtime.add(perform())
        self._runtime.turn(self.busy[operation])

    def _choices(self, operation: Operation) -> dict[str, Any]:
        def on_output(stream: str, text: str) -> None:
            operation.streamed += text

        guard = self._guard or (Guard([injections.TRUSTED]) if self._has_new_guards else None)
        return {"on_output": on_output, "approve": self._own_hook, "guard": guard}

    def _runner(self, name: str) -> tuple[AsyncSandbox | AsyncSession, Session | None]:
        return self._sessions[-1] if name.startswith("session") else (self._sandbox, None)

    def _run(self, argument: str, name: str) -> None:
        self._count += 1
        words, _, code = argument.partition("\n")
        runner, session = self._runner(name)
        choices = self._choices(operation := Operation(name, session))
        for word in words.split():
            choices |= EXTRAS.get(word, {})
            operation.has_inputs |= word in EXTRAS
        self._start(operation, lambda: runner.run(f"{code}\nprogram {self._count}", **choices))

    def _resume(self, name: str, question: Question, word: str) -> None:
        runner, session = self._runner(name)
        if question.is_used:
            self._referee.happened.add("again")
        if session and (session.steps or any(each.session is session for each in self.busy)):
            self._referee.happened.add("used session")
        question.is_used, decision = True, DECISIONS.get(word, True)
        choices = self._choices(operation := Operation(name, session, question, decision))
        state = json.loads(question.state)
        operation.has_pending = type(state) is dict and state.get("pending") is not None
        self._start(operation, lambda: runner.resume(state, decision, **choices))

    def _load(self, text: str) -> None:
        """A state comes out of the store, and nothing is known of it."""
        self._referee.happened.add("damage")
        if (state := _json(text)) is not ...:
            self._referee.questions.append(Question(json.dumps(state), [], "", "", 0, {}))

    def _damage(self, question: Question, argument: str) -> None:
        """`NAME JSON` replaces the last member of that name, and `NAME` alone removes it."""
        name, _, text = argument.partition(" ")
        state, holder = json.loads(question.state), None
        unseen = [state]
        while unseen:
            if type(part := unseen.pop(0)) is dict:
                holder = part if name in part else holder
                unseen += part.values()
            elif type(part) is list:
                unseen += part
        if holder:
            holder[name] = _json(text)
            if holder[name] is ...:
                del holder[name]
            question.state = json.dumps(state)

    def _new_session(self, _: str = "") -> None:
        self._sessions.append((self._sandbox.session(), Session()))

    def _open(self, _: str) -> None:
        runner, session = self._sessions[-1]
        self._start(Operation("session.open", session), runner.__aenter__)

    def _describe(self, _: str) -> None:
        self._start(Operation("sandbox.describe"), self._sandbox.describe)

    def _stop(self, _: str, name: str) -> None:
        runner, session = self._runner(name)
        is_close = name.endswith("close")
        for operation in self.busy:
            is_affected = session in (None, operation.session) and "close" not in operation.name
            if is_affected and (is_close or operation.is_sent):
                operation.is_stopped = operation.is_cancelled = True
        self._start(Operation(name), runner.close if is_close else runner.cancel)


def _json(text: str) -> Any:
    try:
        return json.loads(reference.expand(text.encode("latin-1"))[: reference.MAX_READ_BYTES])
    except (RecursionError, ValueError):
        return ...


_METHODS: dict[str, Callable[[Application, str], None]] = {
    "sandbox.session": Application._new_session,
    "session.open": Application._open,
    "sandbox.describe": Application._describe,
    "load": Application._load,
}
for _name in ("sandbox.run", "session.run"):
    _METHODS[_name] = functools.partial(Application._run, name=_name)
for _name in ("sandbox.cancel", "session.cancel", "sandbox.close", "session.close"):
    _METHODS[_name] = functools.partial(Application._stop, name=_name)
