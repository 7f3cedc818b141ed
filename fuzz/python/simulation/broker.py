"""One connection to a model of the broker, by docs/auditing/protocol.md and src/run.

The broker acts only while the client waits to hear from it, and may hear a cancel or a step at any
later moment. That loses no order that the client could tell apart. It relays somewhat more than
the real one: any object as a handle, and any JSON as a result's files or error.
"""

import collections
import functools
import json
from collections.abc import Callable, Iterator
from typing import Any

from glovebox import BrokerError

from . import reference
from .events import Event, Kind
from .executor import Executor, Frame
from .referee import Attempt, Call, Operation, Referee, current_call, current_operation
from .runtime import SimulatedRuntime, Task, Wait

LIMITS = {
    "timeout_ms": 30_000,
    "deadline_ms": 600_000,
    "memory_mb": 2,
    "scratch_mb": 1,
    "max_message_bytes": 1 << 16,
    "max_output_bytes": 1 << 12,
    "max_tool_calls": 200,
    "max_threads": 32,
}
DESCRIPTION = {"protocol_version": 1, "values": 2, "limits": LIMITS, "sessions": {"max": 16}}
MAX_OUTSTANDING = 64
ENVELOPE_BYTES = 256
PARAMS = {"code", "inputs", "tools", "files", "limits", "stream", "transfers", "typed", "seed"}
NO_SESSION, BAD_PARAMS, NO_MEMORY = -32600, -32602, -32603
CRASHED, TIMEOUT, BUSY, BROKEN, CANCELLED, TOO_MANY = -32001, -32002, -32003, -32005, -32009, -32010

Message = dict[str, Any]


class Run:
    """A plain run, or a step."""

    def __init__(self, message: Message, attempt: Attempt) -> None:
        params = message["params"]
        self.id, self.attempt = message["id"], attempt
        self.limits = LIMITS | {k: min(n, LIMITS[k]) for k, n in params.get("limits", {}).items()}
        self.tools = [each["name"] if type(each) is dict else each for each in params["tools"]]
        self.streams = params.get("stream", False)
        self.room = self.limits["max_message_bytes"] - ENVELOPE_BYTES
        self.executor = Executor(params, self.room)
        self.outstanding: dict[int, Call | None] = {}  # None for a transfer
        self.stdout = ""
        self.has_acted = False
        self.verdict: int | None = None  # of a step that has been interrupted


class Link:
    """It is the client's Transport."""

    def __init__(self, number: int, runtime: SimulatedRuntime, referee: Referee) -> None:
        self.number = number
        self.has_ended = self.is_closed = False
        self._runtime, self._referee = runtime, referee
        self._require = referee.verdict.require
        self._is_cut = self._is_silent = False
        self._unheard = collections.deque[tuple[Message, Operation | None]]()
        self._unread = collections.deque[tuple[bytes, Call | None]]()
        self.reader: Wait | None = None
        self._unanswered: dict[int, Call | None] = {}  # by the client, even if their run has ended
        self._last_call_id = 0
        self._run: Run | None = None
        self._session_id: int | None = None
        self._steps: list[str] | None = None  # what the session has run, once it is ready

    def send(self, message: bytes) -> None:
        self._require(len(message) <= LIMITS["max_message_bytes"], "a message is within the limit")
        try:
            parsed = reference.parse(message, reference.MAX_DEPTH + 2)
        except ValueError:
            return self._require(False, "the client sends only JSON", message)
        if "method" not in parsed:
            self._require(parsed["id"] in self._unanswered, "a call is answered once", parsed)
            if call := self._unanswered.pop(parsed["id"], None):
                self._referee.on_answer(call, parsed)
        operation = current_operation.get() if "code" in parsed.get("params", ()) else None
        if operation:
            operation.is_sent = True
        if not self.has_ended:
            self._unheard.append((parsed, operation))
            self._hear_at_once()

    async def receive(self, seconds: float) -> bytes | None:
        self._require(not self.reader, "one task at a time reads a connection")
        has_news = bool(self._unread or self._is_cut or self._is_silent)
        self.reader = Wait(self, is_over=has_news)
        try:
            await self.reader
        finally:
            self.reader = None
        if self._unread and not self.is_closed:
            message, call = self._unread.popleft()
            current_call.set(call)  # The task that answers it inherits this.
            if call:
                call.attempt.asked[call.key] += 1
            return message
        if self._is_cut:
            self.has_ended = True
            raise BrokerError("the connection was lost")
        return None

    async def close(self) -> None:
        self.has_ended = self.is_closed = self._is_cut = True
        self._wake()
        await Wait(is_over=True)

    def keeps_session(self) -> bool:
        """Whether it has one once it has heard the rest. It hears that now."""
        while self._unheard and not self._is_gone:
            self._hear()
        return self._session_id is not None and not self._is_gone

    @property
    def _is_gone(self) -> bool:
        return self.has_ended or self._is_cut or self._is_silent

    def events(self) -> Iterator[Event]:
        if (run := self._run) and run.attempt.operation.is_over and not self._is_gone:
            is_told = any(each.get("method") == "cancel" for each, _ in self._unheard)
            self._require(run.verdict or is_told, "no run outlives its caller")
        if not self.has_ended:
            yield Event("die", self.number, Kind.CHOICE, self._die)
        for task, link in self._runtime.waiting(Link):
            if link is self and self.reader and not self.reader.is_over:
                for name, kind, happen in self._choices():
                    yield Event(
                        name, self.number, kind, functools.partial(self._then_read, task, happen)
                    )

    def _choices(self) -> Iterator[tuple[str, Kind, Callable[[str], object]]]:
        if self._unheard:
            yield "hear", Kind.DUE, self._hear
        if run := self._run:
            yield from self._choices_of_run(run)
        elif self._steps is not None:
            yield "expire", Kind.CHOICE, functools.partial(self._end, TIMEOUT)
        elif self._session_id is not None:
            yield "ready", Kind.DUE, self._make_ready
            yield "busy", Kind.CHOICE, functools.partial(self._end, BUSY)
        yield "lose", Kind.DUE if self.has_ended else Kind.CHOICE, self._cut
        yield "silence", Kind.CHOICE, self._fall_silent

    def _choices_of_run(self, run: Run) -> Iterator[tuple[str, Kind, Callable[[str], object]]]:
        yield "crash", Kind.CHOICE, functools.partial(self._end, CRASHED)
        yield "starve", Kind.CHOICE, functools.partial(self._end, NO_MEMORY)
        if run.verdict:
            yield "yield", Kind.DUE, self._yield
            return
        if not self._is_waiting(run):
            yield "act", Kind.DUE, self._act
        if not run.has_acted and self._session_id is None:
            yield "busy", Kind.CHOICE, functools.partial(self._end, BUSY)
        if run.attempt.is_replay and run.executor.can_stray:
            yield "stray", Kind.CHOICE, run.executor.stray
        if run.attempt.is_replay and run.executor.can_swap:
            yield "swap", Kind.CHOICE, run.executor.swap
        yield "quit", Kind.CHOICE, self._return
        yield "timeout", Kind.LATE, functools.partial(self._interrupt, TIMEOUT)

    def _then_read(self, task: Task, happen: Callable[[str], object], argument: str) -> None:
        happen(argument)
        if self.reader and self.reader.is_over:
            self._runtime.turn(task)

    def _wake(self) -> None:
        if self.reader:
            self.reader.end()

    def _die(self, _: str) -> None:
        """The client can see that the broker has gone before it has read the last messages."""
        self.has_ended = True

    def _cut(self, _: str) -> None:
        self._is_cut = True
        self._wake()

    def _fall_silent(self, _: str) -> None:
        self._is_silent = True
        self._wake()

    def _hear_at_once(self) -> None:
        """Only a cancel and a step can cross with something that the broker sends."""
        while self._unheard and self._unheard[0][0].get("method") not in ("cancel", "step"):
            self._take(*self._unheard.popleft())

    def _hear(self, _: str = "") -> None:
        self._take(*self._unheard.popleft())
        self._hear_at_once()

    def _take(self, message: Message, operation: Operation | None) -> None:
        method, run = message.get("method"), self._run
        if method is None:
            if run and message["id"] in run.outstanding:
                run.executor.hear(message, is_transfer=not run.outstanding.pop(message["id"]))
                self._carry_on(run)
        elif method == "describe":
            lack = {"unavailable": "not yet"} if "unavailable" in self._referee.happened else {}
            self._put({"id": message["id"], "result": DESCRIPTION | lack})
        elif method == "cancel":
            if message["params"]["id"] == self._session_id and self._session_id is not None:
                self._end(CANCELLED)
            elif run and message["params"]["id"] == run.id:
                self._interrupt(CANCELLED)
        elif method == "step" and self._session_id is None:
            self._refuse(message["id"], NO_SESSION)
        else:
            is_free = self._steps is not None if method == "step" else self._session_id is None
            self._require(is_free and not run, "a request waits for the last one's answer", method)
            if method == "open_session":
                self._session_id = message["id"]
            else:
                assert operation
                self._begin(message, operation)

    def _begin(self, message: Message, operation: Operation) -> None:
        params = message["params"]
        self._require(params.keys() <= PARAMS, "a request has only known members", [*params])
        names = (each.get("name") if type(each) is dict else each for each in params["tools"])
        limits = params.get("limits", {})
        if not all(type(name) is str for name in names) or (
            limits.get("max_message_bytes", 2048) < 2048 or limits.get("memory_mb") == 0
        ):
            self._referee.happened.add("bad request")
            return self._refuse(message["id"], BAD_PARAMS)
        self._run = Run(message, self._referee.on_start(operation, params, self._steps))
        self._carry_on(self._run)

    def _make_ready(self, _: str) -> None:
        self._steps = []
        self._put({"method": "session_ready", "params": {"id": self._session_id}})

    def _is_waiting(self, run: Run) -> bool:
        frame = run.executor.next
        if frame is None or frame.method != "wait":
            return False
        return None in run.outstanding.values() if frame.text else bool(run.outstanding)

    def _carry_on(self, run: Run) -> None:
        if self._steps is not None and not run.executor.owes_cut:
            self._steps[:] = run.attempt.steps
        while run.executor.next and run.executor.next.method == "wait":
            if self._is_waiting(run):
                return
            run.executor.advance()

    def _act(self, _: str) -> None:
        run = self._run
        assert run
        run.has_acted = True
        if (frame := run.executor.next) is None:
            return self._return()
        if frame.method == "print":
            self._print(run, frame.text.decode(errors="replace"))
        elif type(self._read(run, frame.text)) is not dict or (
            len(run.outstanding) == MAX_OUTSTANDING
        ):
            return self._break(BROKEN)
        elif frame.method == "transfer":
            run.attempt.note_transfer(frame.text)
            self._relay(run, "transfer", frame.text, None)
        elif run.attempt.asked.total() >= run.limits["max_tool_calls"]:
            return self._break(TOO_MANY)
        elif frame.tool in run.tools:
            params = b'{"tool":%b,"args":%b}' % (json.dumps(frame.tool).encode(), frame.text)
            self._relay(run, "call_tool", params, self._referee.on_call(run.attempt, frame))
        run.executor.advance()
        self._carry_on(run)

    def _read(self, run: Run, text: bytes) -> object:
        try:
            return reference.parse(text) if len(text) <= run.room else ValueError
        except ValueError:
            return ValueError

    def _print(self, run: Run, text: str) -> None:
        text = text[: run.limits["max_output_bytes"] - len(run.stdout)]
        run.stdout += text
        if run.streams and text:
            params = {"id": run.id, "stream": "stdout", "text": text}
            self._put({"method": "output", "params": params})

    def _relay(self, run: Run, method: str, params: bytes, call: Call | None) -> None:
        self._last_call_id += 1
        run.outstanding[self._last_call_id] = self._unanswered[self._last_call_id] = call
        parts = self._last_call_id, method.encode(), params
        self._unread.append((b'{"id":%d,"method":"%b","params":%b}' % parts, call))
        self._wake()

    def _return(self, _: str = "") -> None:
        run = self._run
        assert run
        label = Frame("value", json.dumps(run.attempt.code[-20:]).encode())
        members = {"value": label} | run.executor.members
        text = b"".join(b',"%b":%b' % (k.encode(), each.text) for k, each in members.items())
        if len(text) > run.room or any(
            self._read(run, each.text) is ValueError for each in members.values()
        ):
            return self._break(BROKEN)
        run.attempt.note_result(members)
        head = {"status": "error" if "error" in members else "completed"} | self._output(run)
        body = json.dumps(head).encode()[:-1] + text
        self._unread.append((b'{"id":%d,"result":%b}}' % (run.id, body), None))
        self._run = None
        self._wake()

    def _interrupt(self, code: int, _: str = "") -> None:
        assert self._run
        if self._session_id is None:
            self._end(code)
        else:
            self._run.verdict = self._run.verdict or code

    def _yield(self, _: str) -> None:
        run, self._run = self._run, None
        assert run and run.verdict
        self._refuse(run.id, run.verdict, self._output(run) | {"session": "open"})

    def _break(self, code: int) -> None:
        self._referee.happened.add("forgery")
        self._end(code)

    def _end(self, code: int, _: str = "") -> None:
        """Ends the run, or the whole session. With no memory left, its errors have no data."""
        run, session_id = self._run, self._session_id
        self._run = self._session_id = self._steps = None
        over = {} if session_id is None else {"session": "over"}
        has_data = code != NO_MEMORY
        if run:
            verdict = (run.verdict or code) if has_data else code
            self._refuse(run.id, verdict, self._output(run) | over if has_data else None)
        if session_id is not None:
            self._refuse(session_id, code, self._output(None) | over if has_data else None)

    def _output(self, run: Run | None) -> Message:
        return {"stdout": run.stdout if run else "", "stderr": "", "dropped": {}, "usage": {}}

    def _refuse(self, request_id: int, code: int, data: Message | None = None) -> None:
        error = {"code": code, "message": f"error {code}"} | ({"data": data} if data else {})
        self._put({"id": request_id, "error": error})

    def _put(self, message: Message) -> None:
        self._unread.append((json.dumps(message).encode(), None))
        self._wake()
