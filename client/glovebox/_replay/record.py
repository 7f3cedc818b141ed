"""What is kept of a run or a session, so that it can be run again without its tools."""

from dataclasses import dataclass, field
from typing import Any, Literal

from .._protocol.request import Request
from .._result import Call, Status, list_calls
from .._tools.guard import Guard

ENTRY_BYTES = 128  # what a call or a step costs beside its data
MAX_SPENT_STATES = 10_000

Key = tuple[str, str, int]
Pauser = Literal["guard", "hook", "tool"]


@dataclass(eq=False)
class Entry:
    """One call, and its answer."""

    tool: str
    digest: str  # of the very text of its arguments
    repeat: int = 0  # how many calls of its step had that tool and digest before it
    arguments: bytes | None = None  # if they are short
    result: bytes | None = None
    error: str | None = None
    status: Status = "unfinished"

    @property
    def key(self) -> Key:
        return self.tool, self.digest, self.repeat

    @property
    def is_answered(self) -> bool:
        return self.result is not None or self.error is not None

    @property
    def size(self) -> int:
        return ENTRY_BYTES + len(self.arguments or "") + len(self.result or self.error or "")

    def as_call(self) -> Call:
        return Call(self.tool, self.status, self.arguments.decode() if self.arguments else None)


@dataclass(eq=False)
class Step:
    """A plain run is one step."""

    request: Request
    calls: list[Entry] = field(default_factory=list)  # in the order of their answers
    tape: list[str] = field(default_factory=list)  # what it read of the clock and of randomness
    longest_gap: float = 0  # the most seconds that the program took to come to its next call
    outcome: dict[str, str] | None = None  # digests of its result, if it finished
    is_cut: bool = False  # It was interrupted, and its tape says where.
    paused_at: str | None = None  # the tool
    stored: dict[str, Any] | None = None  # its form in a state, once that can no longer change
    key: str | None = None  # its key in the session's store
    # Until a step from a state of version 1 has been replayed, it has no tape and no outcome.
    is_version_1: bool = False
    interrupted_ms: int | None = None

    @property
    def is_settled(self) -> bool:
        """Whether a replay can end as it did."""
        return self.outcome is not None or self.is_cut

    @property
    def size(self) -> int:
        return self.request.size + sum(map(len, self.tape)) + sum(e.size for e in self.calls)

    def name(self, number: int) -> str:
        first = self.request.code.lstrip()[:200].partition("\n")[0]
        return f"step {number} ({first[:60]!r}{'...' * (first[:60] != self.request.code.strip())})"

    def tell_dropped(self, number: int, why: str) -> str:
        """For the model, which may have read its output and will count on its variables."""
        calls = list_calls([entry.as_call() for entry in self.calls])
        return f"The session is as it was before {self.name(number)}, which {why}.\n{calls}".strip()


@dataclass(frozen=True)
class Question:
    """What a person was asked. A state of version 1 doesn't say."""

    shown: dict[str, bytes]  # each argument, as it was checked
    paused_by: Pauser
    hook: int | None  # which one paused, counted from 0
    hooks: int  # how many the run had
    answers: dict[int, Any]  # earlier hooks' decisions, and None under `hooks` if the tool asked
    is_cleared: bool  # by a guard
    printed: dict[str, str]  # the start of each stream


@dataclass(frozen=True)
class Pending:
    state_id: str
    entry: Entry
    question: Question | None


class History:
    """The steps of a run or a session. Above its bound it forgets them, and can't be stored."""

    def __init__(self, max_mb: int, *, is_session: bool) -> None:
        self.max_mb = max_mb
        self.is_session = is_session
        self.steps: list[Step] = []
        self.count = 0  # of its steps, also the forgotten ones
        self.requests = 0  # that the broker took, also those of a replay
        self.notes: dict[str, None] = {}  # for the model, with the next step's outcome
        self.guard: Guard | None = None
        self._size = 0

    @property
    def is_whole(self) -> bool:
        return self._size <= self.max_mb << 20

    def has_room(self, size: int) -> bool:
        return self._size + size <= self.max_mb << 20

    def append(self, step: Step) -> None:
        self.count += 1
        self.steps.append(step)
        self.grow(ENTRY_BYTES + step.size)

    def withdraw(self, step: Step | None) -> None:
        """The broker refused the last request, so nothing ran."""
        self.requests -= 1
        if step and (self.steps[-1:] == [step] or not self.is_whole):
            self.count -= 1
            del self.steps[-1:]
            self._size -= (ENTRY_BYTES + step.size) * self.is_whole

    def grow(self, size: int) -> None:
        self._size += size
        if not self.is_whole:
            self.steps = []

    def without_last(self, why: str) -> "History":
        other = History(self.max_mb, is_session=True)
        *other.steps, last = self.steps
        other.count, other.guard = self.count - 1, self.guard
        other._size = self._size - ENTRY_BYTES - last.size
        other.notes = self.notes | {last.tell_dropped(self.count, why): None}
        return other

    def put_under(self, guard: Guard | None) -> None:
        """A guard stays for all later steps, and learns what the earlier ones have read."""
        if guard is None or guard is self.guard:
            return
        if self.guard is None and (self.count or self.notes):  # An undone step leaves a note.
            guard.distrust("a step that ran without the guard")
        elif self.guard and self.guard.untrusted:
            guard.distrust(self.guard.untrusted)
        self.guard = guard


class Spent:
    """The states of one sandbox under which a tool has run. It catches a second `resume` of one."""

    def __init__(self) -> None:
        self._ids: dict[str, None] = {}

    def __contains__(self, state_id: str) -> bool:
        return state_id in self._ids

    def claim(self, state_id: str) -> bool:
        if state_id in self._ids:
            return False
        self._ids[state_id] = None
        if len(self._ids) > MAX_SPENT_STATES:
            del self._ids[next(iter(self._ids))]
        return True

    def release(self, state_id: str) -> None:
        self._ids.pop(state_id, None)
