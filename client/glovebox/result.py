"""What a run returns, and its rendering for a model."""

from dataclasses import dataclass, field
from typing import Any, Literal

TEXT_CHARS = 20_000


@dataclass(frozen=True)
class Usage:
    """What the run consumed, as the broker measured it."""

    wall_ms: float = 0
    cpu_ms: float = 0
    max_rss_kb: int = 0
    tool_calls: int = 0


@dataclass(frozen=True)
class Dropped:
    """Bytes cut from the middle of each stream by the output limit."""

    stdout: int = 0
    stderr: int = 0


@dataclass(frozen=True)
class ProgramError:
    """The exception that the program did not catch."""

    type: str
    message: str
    traceback: str = ""


@dataclass(frozen=True)
class Result:
    """A run that ended by itself. Everything but `usage` and `dropped` is the program's word."""

    status: Literal["completed", "error"]
    stdout: str = ""
    stderr: str = ""
    value: Any = None
    error: ProgramError | None = None
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    dropped: Dropped = Dropped()
    usage: Usage = Usage()

    @property
    def ok(self) -> bool:
        return self.status == "completed"

    def text(self, max_chars: int = TEXT_CHARS) -> str:
        """The result as a model should read it. Each section is cut to `max_chars`."""
        error = self.error
        sections = {
            "stdout": self.stdout,
            "stderr": self.stderr,
            "value": "" if self.value is None else repr(self.value),
            "files": "\n".join(f"{name} ({len(data)} bytes)" for name, data in self.files.items()),
            "error": (error.traceback or f"{error.type}: {error.message}") if error else "",
        }
        return render_sections(sections, max_chars) or "The program printed and returned nothing."


def render_sections(sections: dict[str, str], max_chars: int) -> str:
    text = "\n".join(
        f"[{title}]\n" + shorten(body.removesuffix("\n"), max_chars)
        for title, body in sections.items()
        if body
    )
    return encodable(text)


def shorten(text: str, max_chars: int) -> str:
    """Keeps the head and the tail, where the plan and the failure are."""
    if len(text) <= max_chars:
        return text
    half = max_chars // 2
    return f"{text[:half]}\n[{len(text) - 2 * half} characters cut]\n{text[len(text) - half :]}"


def encodable(text: str) -> str:
    """Spells out lone surrogates, which JSON can carry but a model's API would refuse."""
    return text.encode(errors="backslashreplace").decode()
