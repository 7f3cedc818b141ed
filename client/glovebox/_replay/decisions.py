"""Which of a pending call's hooks gets a person's answer. One yes answers one question."""

import contextvars
from dataclasses import dataclass
from typing import Any

from .._protocol.calls import ToolCall
from .._tools.forms import as_json
from .record import Question


@dataclass
class Decision:
    value: Any
    was_read: bool = False


current_decision = contextvars.ContextVar[Decision | None]("glovebox_decision", default=None)


def decision() -> Any:
    """In the hook or tool that paused, and in that hook's tool, what was given to `resume`."""
    if (given := current_decision.get()) is None:
        return None
    given.was_read = True
    return given.value


class Decisions:
    """For one call. `question` and `value` are those of its state, if it is the pending one."""

    def __init__(self, hooks: int) -> None:
        self.hook: int | None = None  # the one whose turn it is
        self._given: dict[int | None, Decision] = {}  # by hook, and under None for the tool
        self._hooks = hooks
        self._must_be_read: list[Decision] = []
        self._has_tool_asked = False

    def recall(self, call: ToolCall, question: Question | None, value: Any) -> None:
        if question is None:
            return self._recall_version_1(call, value)
        call.shown, call.is_cleared = question.shown, question.is_cleared or None
        if question.paused_by == "guard":
            call.is_cleared = None if value is None else value is True
            return None
        answers = {hook: Decision(earlier) for hook, earlier in question.answers.items()}
        self._has_tool_asked = question.paused_by == "tool" or question.hooks in answers
        # A later hook's plain yes must not undo what an earlier one was told, such as a lower sum.
        told = [each for each in question.answers.values() if not _is_plain(each)]
        is_kept = told and question.paused_by == "hook" and _is_plain(value)
        self._given[None] = answers.pop(question.hooks, Decision(told[-1] if is_kept else value))
        if question.paused_by == "hook" and value is not None:  # With none, it may look that up.
            self._must_be_read = [asked := Decision(value)]
            answers[question.hook or 0] = asked
        if question.paused_by == "tool" and value is False:  # A hook may be what enforces a no.
            self._given |= {hook: Decision(False) for hook in range(self._hooks)}
        if question.hooks == self._hooks:  # Or which is which can't be told, so each asks again.
            self._given.update(answers.items())
        return None

    def turn_to(self, hook: int | None) -> None:
        self.hook = hook
        current_decision.set(self._given.get(hook))

    @property
    def is_unread(self) -> bool:
        """Whether the person's answer would count for nothing if the tool began."""
        return any(not each.was_read for each in self._must_be_read)

    def answers(self) -> dict[int, Any]:
        """Those that hooks have read and passed, which they need again if another pauses."""
        end = self._hooks if self.hook is None else self.hook
        passed = {hook: self._given[hook] for hook in range(end) if hook in self._given}
        kept = {hook: _stored(each.value) for hook, each in passed.items() if each.was_read}
        if self._has_tool_asked and self.hook is not None:
            kept[self._hooks] = None  # The tool must ask again, and not take this hook's answer.
        return kept

    def _recall_version_1(self, call: ToolCall, value: Any) -> None:
        """It had one hook, and doesn't say who paused. Its digest ignores a set's order."""
        given = Decision(None if b'"$type":"set"' in (call.arguments.text or b"") else value)
        self._given = dict.fromkeys([*range(self._hooks)[-1:], None], given)
        self._must_be_read = [] if given.value is True else [given]


def _is_plain(answer: Any) -> bool:
    return answer is None or answer is True


def _stored(value: Any) -> Any:
    try:
        return as_json(value)
    except (TypeError, ValueError):
        return True
