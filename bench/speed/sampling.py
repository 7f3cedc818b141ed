"""Takes samples in shuffled rounds, so that a drifting machine treats all contenders alike."""

import itertools
import random
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .results import Series

# Long enough for the last turn's teardown to end, and for a spare to be replaced.
PAUSE_SECONDS = 0.02

Turn = Callable[[], list[float]]


@dataclass(frozen=True)
class Effort:
    is_quick: bool
    has_peers: bool

    def choose(self, full: int, quick: int) -> int:
        return quick if self.is_quick else full


def interleave(
    turns: Mapping[str, Turn], rounds: int, every: Mapping[str, int] | None = None
) -> dict[str, Series]:
    """A turn yields one or more samples. Unless there is only one round, one more warms up first.

    `every` lets a slow contender take its turn only in each nth round.
    """
    series = {name: Series() for name in turns}
    for number in range(-1 if rounds > 1 else 0, rounds):
        for name in random.sample(list(turns), len(turns)):
            if number > 0 and number % (every or {}).get(name, 1):
                continue
            time.sleep(PAUSE_SECONDS)
            samples = turns[name]()
            if number >= 0:
                series[name].samples += samples
    return series


def gaps(moments: list[float]) -> list[float]:
    return [later - earlier for earlier, later in itertools.pairwise(moments)]
