"""What a row yields: samples, and verdicts on its targets. Or a failure."""

import math
import statistics
from dataclasses import dataclass, field


class Failure(Exception):
    """A run failed or answered wrongly, so its time means nothing."""


def expect(answer: object, expected: object) -> None:
    if answer != expected:
        raise Failure(f"expected {expected!r}, but the answer was {answer!r}")


@dataclass
class Series:
    """One contender's samples."""

    samples: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def p99(self) -> float:
        """By nearest rank, which makes it the largest of fewer than 100 samples."""
        return sorted(self.samples)[math.ceil(len(self.samples) * 99 / 100) - 1]

    @property
    def rate(self) -> float:
        """Runs a second, if each sample is the seconds from one run's end to the next one's."""
        return len(self.samples) / sum(self.samples)


@dataclass
class Verdict:
    subject: str
    measured: str
    target: str
    is_met: bool


@dataclass
class Row:
    title: str
    seconds: dict[str, Series] = field(default_factory=dict)
    # One more column: its heading, then a cell for each contender.
    extra: tuple[str, dict[str, str]] | None = None
    verdicts: list[Verdict] = field(default_factory=list)

    def at_least(self, subject: str, value: float, target: float, unit: str = "x") -> None:
        measured = f"{round_figure(value)}{unit}"
        self.verdicts.append(Verdict(subject, measured, f"≥ {target:g}{unit}", value >= target))

    def at_most(self, subject: str, value: float, target: float, unit: str = "x") -> None:
        measured = f"{round_figure(value)}{unit}"
        self.verdicts.append(Verdict(subject, measured, f"≤ {target:g}{unit}", value <= target))


def round_figure(value: float) -> str:
    """Three significant digits, or the whole number."""
    return f"{value:.0f}" if value >= 99.95 else f"{value:.3g}"


def format_seconds(seconds: float) -> str:
    if seconds < 1e-4:
        return f"{round_figure(seconds * 1e6)} µs"
    return f"{round_figure(seconds * 1e3)} ms"
