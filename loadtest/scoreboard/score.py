"""What was measured for a row."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from loadtest.scoreboard.rows import Row


@dataclass(frozen=True)
class Times:
    """A route's seconds in each round."""

    name: str
    rounds: Sequence[float]

    @property
    def median(self) -> float:
        return statistics.median(self.rounds)


@dataclass
class Record:
    """The best that a probe has done in the whole run. A disturbed turn cannot lower it."""

    name: str
    seconds: float = float("inf")  # for each operation or byte


@dataclass(frozen=True)
class Ceiling:
    record: Record
    work: float

    @property
    def seconds(self) -> float:
        return self.record.seconds * self.work


@dataclass(frozen=True)
class Score:
    row: Row
    threads: int
    held_to_avx2: bool
    ours: Times
    rivals: Sequence[Times]
    inexact: Times | None  # the fastest peer that gave a wrong result
    ceiling: Ceiling | None

    @property
    def share(self) -> float | None:
        return self.ceiling.seconds / self.ours.median if self.ceiling else None

    def best(self, prefix: str = "") -> Times | None:
        """The fastest of the rivals whose names start so."""
        named = (rival for rival in self.rivals if rival.name.startswith(prefix))
        return min(named, key=lambda rival: rival.median, default=None)

    def ratios(self, other: Times) -> list[float]:
        return [theirs / ours for theirs, ours in zip(other.rounds, self.ours.rounds, strict=True)]

    def over(self, other: Times | None) -> float | None:
        """How many times as fast we are."""
        return statistics.median(self.ratios(other)) if other else None

    @property
    def over_fastest(self) -> float:
        """Over the best rival, or an inexact one that is faster. The row must have a rival."""
        return min(filter(None, map(self.over, (self.best(), self.inexact))))


@dataclass(frozen=True)
class Section:
    """The scores of one process."""

    title: str
    notes: Sequence[str]
    scores: list[Score]
