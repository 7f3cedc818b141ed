"""Judges the client by what the application and the broker see. It never looks inside."""

import base64
import collections
import contextlib
import contextvars
import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

import glovebox
from glovebox import Paused, Result, SandboxError
from pydantic import BaseModel

from . import injections, reference
from .events import Verdict
from .executor import Frame
from .runtime import Cancellation

LOSSES = {"lose", "die", "silence", "unreachable"}
STOPS = {"sandbox.cancel", "session.cancel", "sandbox.close", "session.close", "abandon"}
ENDS = LOSSES | STOPS | {"timeout", "crash", "starve", "forgery", "ctrl-c"}
PAUSES = {"pause", "tool-pause", "guard"}
# The only errors that a caller may get, each with the events of which one must have happened.
CAUSES: dict[type[BaseException], set[str]] = {
    glovebox.BrokerError: LOSSES,
    glovebox.Busy: {"busy"},
    glovebox.Cancelled: STOPS - {"abandon"},
    glovebox.CannotResume: ENDS | {"time", "stray", "quit", "damage", "again", "unread", "bulk"},
    glovebox.ExecutorCrashed: {"crash"},
    glovebox.InvalidRequest: {"damage", "bad request", "used session"},
    glovebox.ProgramTooLarge: {"damage", "bulk"},
    glovebox.ProtocolViolation: {"forgery"},
    glovebox.SandboxError: {"starve"},
    glovebox.SessionOver: ENDS | {"expire", "session.resume"} | PAUSES,
    glovebox.TimeLimitExceeded: {"timeout", "expire"},
    glovebox.TooManyToolCalls: {"forgery"},
    Paused: PAUSES,
    RuntimeError: {"sandbox.close"},
    KeyboardInterrupt: {"ctrl-c"},
    Cancellation: {"abandon"},
}
NOTHING_RAN = (glovebox.Busy, glovebox.SessionOver, glovebox.InvalidRequest)
GUARD = -1


@dataclass(eq=False)
class Story:
    """One program, through all the times that it is run."""

    acts: collections.Counter[str] = field(default_factory=collections.Counter)  # by a call's key
    receipts: dict[str, str] = field(default_factory=dict)  # the key of the call that got each
    given: list[str] = field(default_factory=list)  # the receipts, as they were first sent
    permits: injections.Permits = field(default_factory=injections.Permits)


@dataclass(eq=False)
class Session:
    steps: list[str] | None = None  # what its executor has run
    is_half_resumed: bool = False
    reader: injections.Reader = field(default_factory=injections.Reader)


@dataclass(eq=False)
class Question:
    """What a person was asked."""

    state: str
    steps: list[str]
    tool: str
    arguments: str  # as the hook saw them, or as the guard showed them
    asker: int  # GUARD, or the hook's number, from 0. The tool comes after the last.
    answers: dict[int, object]  # what each before it had been told
    is_used: bool = False


@dataclass(eq=False)
class Operation:
    """One call of a method of the client."""

    name: str
    session: Session | None = None
    question: Question | None = None
    decision: object = None
    has_pending: bool = False  # in the state that it was given
    has_inputs: bool = False
    is_sent: bool = False
    is_over: bool = False
    is_stopped: bool = False  # No tool may begin for it.
    is_cancelled: bool = False  # It must end without a tool's help.
    attempt: "Attempt | None" = None  # the latest
    decided: "Call | None" = None  # the call that got a decision
    paused: list["Call"] = field(default_factory=list)
    streamed: str = ""


@dataclass(eq=False)
class Attempt:
    """One time that a program is run."""

    code: str
    story: Story
    operation: Operation
    steps: list[str]  # of its executor, up to this one
    is_replay: bool
    reader: injections.Reader
    innocent: collections.Counter[str] = field(default_factory=collections.Counter)
    asked: collections.Counter[str] = field(default_factory=collections.Counter)
    began: list["Call"] = field(default_factory=list)
    given: list[str] = field(default_factory=list)
    pieces: dict[str, bytes] = field(default_factory=dict)
    value: bytes | None = None
    may_be_forged: bool = False

    def note_transfer(self, params: bytes) -> None:
        self.may_be_forged = True
        members = reference.parse(params)
        with contextlib.suppress(LookupError, TypeError, ValueError):
            name = repr(members["write"])
            whole = self.pieces.get(name, b"") + base64.b64decode(members["data"])
            self.pieces[name] = whole[: reference.MAX_READ_BYTES + 1]

    def note_result(self, members: dict[str, Frame]) -> None:
        self.value = self.resolve(members["value"].text)
        self.may_be_forged |= len(members) > 1

    def resolve(self, text: bytes) -> bytes | None:
        """What it stands for, unless that is too long to judge."""
        members = reference.parse(text)
        if type(members) is dict and "$large" in members:
            self.may_be_forged = True
            text = self.pieces.pop(repr(members.get("id")), b"")
        return text if len(text) <= reference.MAX_READ_BYTES else None


@dataclass(eq=False)
class Call:
    number: int
    attempt: Attempt
    tool: str
    text: bytes | None
    key: str  # Calls that the client may take for the same have the same.
    seen: str | None = None  # its arguments, as the first hook got them
    plain: str | None = None  # and as JSON, if they have no other types
    approvals: int = 0
    answers: dict[int, object] = field(default_factory=dict)  # the decision that each hook read
    has_begun: bool = False
    verdict: str | None = None  # what its hook or tool is about to do
    receipt: str | None = None


current_operation = contextvars.ContextVar[Operation | None]("operation", default=None)
current_call = contextvars.ContextVar[Call | None]("call", default=None)


class Referee:
    def __init__(self, verdict: Verdict, options: set[str], limits: dict[str, int]) -> None:
        self.verdict = verdict
        self.happened: set[str] = set()  # the events that were not due, and what came of them
        self.questions: list[Question] = []
        self._require = verdict.require
        self._hooks, self._limits = 1 + ("two-hooks" in options), limits
        self._reader = injections.Reader() if "guard" in options else None
        if options & {"guard", "new-guards"}:
            self.happened.add("guard")
        self._stories: dict[str, Story] = {}
        self._count = 0

    @property
    def _has_true_record(self) -> bool:
        """Whoever can write to a state can change what has run, and what was shown."""
        return "damage" not in self.happened

    def on_start(self, operation: Operation, params: Any, steps: list[str] | None) -> Attempt:
        code, session, question = params["code"], operation.session, operation.question
        is_replay = code in self._stories
        self._require(not is_replay or question, "a run is never repeated unasked")
        limits = params.get("limits", {})
        is_within = all(limits.get(name, n + 1) <= n for name, n in self._limits.items())
        self._require(is_within, "nothing raises the caller's limits", limits)
        ran = [*(steps or ()), code]
        if question and self._has_true_record:
            self._require(ran == question.steps[: len(ran)], "a resume runs the same steps", ran)
        elif session and not question:
            is_same = session.steps is None or session.steps is steps
            self._require(is_same and not session.is_half_resumed, "a step has its variables")
        if session:
            session.steps = steps
            session.is_half_resumed = bool(
                question and self._has_true_record and ran != question.steps
            )
        story = self._stories.setdefault(code, Story())
        if session and question and len(ran) == 1:
            session.reader = injections.Reader()
        reader = self._reader or (session.reader if session else injections.Reader())
        reader.has_read |= operation.has_inputs
        if question and question.asker == GUARD and operation.decision is True:
            permits = self._stories[question.steps[-1]].permits
            permits.yeses[question.state] = question.tool, question.arguments
        is_replay |= bool(question)
        operation.attempt = Attempt(code, story, operation, ran, is_replay, reader)
        return operation.attempt

    def on_call(self, attempt: Attempt, frame: Frame) -> Call:
        self._count += 1
        text, key = attempt.resolve(frame.text), ""
        with contextlib.suppress(ValueError):
            key = _digest(reference.in_no_order(reference.parse(text or b"")))
        if text is None:
            self.happened.add("bulk")
        call = Call(self._count, attempt, frame.tool, text, f"{frame.tool} {key}")
        if "guard" in self.happened and not attempt.reader.has_read:
            attempt.innocent[call.key] += 1
            attempt.story.permits.innocent |= attempt.innocent
        return call

    def on_hook(self, call: Call, tool: str, arguments: dict[str, Any]) -> None:
        self._require(tool == call.tool, "a hook is asked about the tool that was called")
        self._require(not call.attempt.operation.is_stopped, "no hook is asked once a run must end")
        if call.seen is None:
            call.seen, call.plain = _snapshot(arguments), _as_json(call, arguments)
        self._require(call.seen == _snapshot(arguments), "all hooks see the same", arguments)

    def on_decision(self, call: Call, decision: object) -> None:
        """A hook or a tool has read it."""
        operation = call.attempt.operation
        if decision is None:
            return self._check_no_decision(call)
        self._require(operation.question, "a decision reaches only its own run")
        self._require(operation.decided in (None, call), "a decision reaches only one call")
        operation.decided, call.answers[call.approvals] = call, decision
        if (question := operation.question) and self._has_true_record:
            is_same = (call.tool, call.seen) == (question.tool, question.arguments)
            self._require(is_same, "a decision binds the arguments that were shown", call.text)
            due = self._due(call, question)
            self._require(decision is due, "a decision answers only its own question")
        return None

    def _check_no_decision(self, call: Call) -> None:
        question = call.attempt.operation.question
        if question and question.asker != GUARD and self._has_true_record:
            is_same = (call.tool, call.seen) == (question.tool, question.arguments)
            is_pending = is_same and call.attempt.asked[call.key] == 1
            self._require(not is_pending or self._due(call, question) is None, "no answer is lost")

    def _due(self, call: Call, question: Question) -> object:
        """What the hook or tool whose turn it is must read."""
        turn, decision = call.approvals, call.attempt.operation.decision
        if turn == question.asker:
            return decision
        if turn in question.answers:
            return question.answers[turn]
        earlier = (answer for hook, answer in question.answers.items() if hook < question.asker)
        if turn == self._hooks and False in earlier:  # A later yes does not undo that.
            return False
        is_tools_no = question.asker == self._hooks and decision is False
        return decision if turn == self._hooks or is_tools_no else None

    def on_pause(self, call: Call) -> None:
        operation = call.attempt.operation
        operation.paused.append(call)
        operation.is_stopped = True
        if call.has_begun:
            call.attempt.began.remove(call)
            call.attempt.story.acts[call.key] -= 1

    def on_tool(self, call: Call, tool: str, arguments: dict[str, Any]) -> None:
        attempt, operation = call.attempt, call.attempt.operation
        self._require(tool == call.tool and not call.has_begun, "a call runs its own tool, once")
        self._require(call.approvals == self._hooks, "a tool runs only if every hook says yes")
        self._require(call.seen == _snapshot(arguments), "a tool gets what was approved", arguments)
        self._require(not operation.is_stopped, "no tool begins once a run must end")
        self._require(attempt is operation.attempt, "no tool begins after its step")
        call.has_begun = True
        attempt.began.append(call)
        attempt.story.acts[call.key] += 1
        if self._has_true_record:
            is_once = attempt.story.acts[call.key] <= attempt.asked[call.key]
            self._require(is_once, "no tool runs twice", call.text)
            if "guard" in self.happened and injections.may_leak(tool, arguments):
                permits = attempt.story.permits.count(call.key, tool, call.plain)
                is_allowed = attempt.story.acts[call.key] <= permits
                self._require(is_allowed, "after a stranger's text, only a person lets data out")
            if question := operation.question:
                self._require(attempt.steps == question.steps, "no tool runs in an earlier step")
                must_be_read = question.asker < self._hooks and operation.decision is not None
                is_pending = (tool, call.seen) == (question.tool, question.arguments)
                is_only = attempt.asked[call.key] == 1
                if must_be_read and is_pending and is_only:
                    was_read = question.asker in call.answers
                    self._require(was_read, "an unread decision lets nothing by")
        if call.text and not operation.question and "'$type'" not in repr(sent := _sent(call)):
            is_same = tool not in ("note", "relay") or _snapshot(sent) == call.seen
            self._require(is_same, "a tool gets what the program sent", arguments)
            self._require(_as_json(call, sent), "no tool gets a number that is too large")

    def on_return(self, call: Call) -> str:
        """Returns a receipt, for the tool to give."""
        receipts = call.attempt.story.receipts
        call.receipt = f"receipt {call.key} {sum(key == call.key for key in receipts.values())}"
        receipts[call.receipt] = call.key
        return call.receipt

    def on_answer(self, call: Call, answer: dict[str, Any]) -> None:
        attempt, story, receipt = call.attempt, call.attempt.story, answer.get("result")
        has_run = call in attempt.began or "result" in answer  # One that paused has not.
        attempt.reader.has_read |= has_run and injections.is_untrusted(call.tool)
        if type(receipt) is not str or not self._has_true_record:
            return
        receipt = receipt.rstrip(".")
        is_own = call.receipt == receipt if call.has_begun else receipt in story.receipts
        is_own = is_own and story.receipts[receipt] == call.key and receipt not in attempt.given
        self._require(is_own, "an answer reaches only its own call", receipt)
        question = attempt.operation.question
        if question and attempt.steps != question.steps:
            self._require(receipt in story.given, "what had no answer has none in a replay")
        if receipt not in story.given:
            story.given.append(receipt)
        elif "time" not in self.happened and attempt.operation.question is self.questions[0]:
            earlier = story.given[: story.given.index(receipt)]
            is_in_order = call.has_begun or {*earlier} <= {*attempt.given}
            self._require(is_in_order or self.happened & ENDS, "answers keep their first order")
        attempt.given.append(receipt)

    def on_outcome(self, operation: Operation, outcome: object) -> None:
        operation.is_stopped = operation.is_over = True
        attempt = operation.attempt
        if attempt and attempt.may_be_forged:
            self.happened.add("forgery")
        if isinstance(outcome, BaseException):
            has_cause = self.happened & CAUSES.get(type(outcome), set())
            self._require(has_cause, "an error is documented, and has a cause", outcome)
            is_ours = type(outcome) is not RuntimeError or "is closed" in str(outcome)
            self._require(is_ours, "an error is documented, and has a cause", outcome)
        if isinstance(outcome, Result | SandboxError):
            outcome.text().encode()
        if isinstance(outcome, Result | SandboxError | Paused):
            self._check_calls(operation, outcome)
        if isinstance(outcome, Result):
            self._check_result(operation, outcome)
        if isinstance(outcome, Paused):
            self._keep_question(operation, outcome)

    def _check_calls(self, operation: Operation, outcome: Result | SandboxError | Paused) -> None:
        attempt = operation.attempt
        began = collections.Counter(call.tool for call in (attempt.began if attempt else ()))
        listed = collections.Counter(c.tool for c in outcome.calls if c.status != "refused")
        self._require(began <= listed, "`calls` lists each tool that began", outcome)
        self._require(not (began and isinstance(outcome, NOTHING_RAN)), "nothing ran", outcome)
        if attempt and self._has_true_record:
            story = attempt.story
            returned = sum(call.status == "returned" for call in outcome.calls)
            codes = operation.question.steps if operation.question else [attempt.code]
            receipts = sum(len(self._stories[code].receipts) for code in codes)
            self._require(returned <= receipts, "only a tool that returned says so")
            if isinstance(outcome, Result) and "again" not in self.happened:
                is_exact = listed.total() == story.acts.total()
                self._require(is_exact, "`calls` lists just the tools that began", outcome.calls)

    def _check_result(self, operation: Operation, result: Result) -> None:
        attempt, question = operation.attempt, operation.question
        if question and not operation.has_pending:  # It was a saved session.
            if operation.session and not attempt:
                operation.session.steps = None
            return
        self._require(attempt, "a result is that of its own run")
        self._require(operation.streamed == result.stdout, "the output is what was streamed")
        if attempt and attempt.value and result.ok:
            is_same = repr(result.value) == repr(reference.parse(attempt.value))
            self._require(is_same, "a result is that of its own run", result.value)
        paths = ({*name.split("/")} for name in result.files)
        self._require(all(not {"", ".", ".."} & parts for parts in paths), "a file stays inside")

    def _keep_question(self, operation: Operation, paused: Paused) -> None:
        shown = json.dumps(paused.arguments, sort_keys=True)
        state = json.dumps(paused.state, allow_nan=False)
        if paused.reason and operation.attempt:  # Our hooks and tools give none.
            is_plain = paused.tool == "note" or paused.arguments == {"to": "ann", "body": ""}
            self._require(not is_plain, "the guard asks only about what may let data out")
            steps = operation.attempt.steps
            return self.questions.append(Question(state, steps, paused.tool, shown, GUARD, {}))
        self._require(operation.paused, "a run pauses only at a Pause")
        for call in operation.paused[:1]:
            is_same = paused.tool == call.tool and call.plain in (None, shown)
            self._require(is_same, "a person is shown what the tool would get", shown)
            answers = call.answers | self._kept_for_tool(operation, call)
            asked = call.tool, call.seen or "", call.approvals, answers
            self.questions.append(Question(state, call.attempt.steps, *asked))
        return None

    def _kept_for_tool(self, operation: Operation, call: Call) -> dict[int, object]:
        """It must ask again, if a hook has now paused the call that it had paused."""
        earlier, tool = operation.question, self._hooks
        if not earlier or (call.tool, call.seen) != (earlier.tool, earlier.arguments):
            return {}
        has_asked = tool == earlier.asker or tool in earlier.answers
        return {tool: None} if has_asked and call.approvals < tool else {}


def _sent(call: Call) -> Any:
    return reference.parse(call.text or b"")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]


def _snapshot(arguments: dict[str, Any]) -> str:
    return _digest(repr([(name, arguments[name]) for name in sorted(arguments)]))


def _as_json(call: Call, arguments: dict[str, Any]) -> str | None:
    def simplify(value: object) -> object:
        if not isinstance(value, BaseModel):
            raise TypeError
        return dict(value)

    if hasattr(place := arguments.get("place"), "_asdict"):  # A person is shown its names.
        arguments = arguments | {"place": place._asdict()}  # type: ignore[union-attr]
    with contextlib.suppress(TypeError, ValueError):
        if call.text:  # It goes through JSON twice, so that all keys are strings.
            text = json.dumps(arguments, default=simplify, allow_nan=False)
            ordered = json.dumps(json.loads(text), sort_keys=True)
            return ordered if len(ordered) == len(text) else None  # Two keys have become one.
    return None
