"""Times routes in many short rounds, and stops timing those that cannot win."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from loadtest.scoreboard.native import Repeat
from loadtest.scoreboard.timing import turns

WARM_UP_SECONDS = 0.001
TURN_SECONDS = 0.003
BATCH_SECONDS = 0.0003  # long enough to hide the step from Python into C
PEAK_SAMPLES = 5
LONG_CALL_SECONDS = 0.02  # a cold start is lost in a call of this length


@dataclass(eq=False)
class Route:
    """One way to do a row's work, with all its preparation done."""

    name: str
    repeat: Repeat
    group: str = ""  # the fastest route of each group is timed to the end
    fetch: Callable[[], object] | None = None  # brings the result to Problem.result
    scale: float = 1  # the row's work over that of one call
    counts_best_call: bool = False  # of each turn, and not the median one

    times: list[float] = field(default_factory=list)  # seconds in each round
    least: float = float("inf")  # the seconds of its fastest call

    def time(self, calls: int) -> float:
        start = time.perf_counter()
        self.repeat(calls)
        seconds = (time.perf_counter() - start) / calls
        self.least = min(self.least, seconds)
        return seconds

    def _typical_call(self, seconds: float) -> float:
        end = time.perf_counter() + seconds
        samples: list[float] = []
        least_samples = PEAK_SAMPLES if self.counts_best_call else 1
        while len(samples) < least_samples or time.perf_counter() < end:
            samples.append(self.time(max(1, int(BATCH_SECONDS / self.least))))
        return min(samples) if self.counts_best_call else statistics.median(samples)

    def take_turn(self) -> None:
        if not LONG_CALL_SECONDS < self.least < float("inf"):
            self._typical_call(WARM_UP_SECONDS)
        self.times.append(self._typical_call(TURN_SECONDS) * self.scale)


def _contenders(routes: Sequence[Route], rounds_done: int) -> list[Route]:
    """The margin narrows as evidence grows. Before any round there is only the checked call."""
    margin, slack = (2, LONG_CALL_SECONDS) if rounds_done == 0 else (1 + 0.6 / rounds_done, 0)
    return [
        route
        for route in routes
        if route.least
        <= min(rival.least for rival in routes if rival.group == route.group) * max(margin, 1.15)
        + slack
    ]


def race(routes: Sequence[Route], rounds: int, seconds: float) -> list[Route]:
    """Runs at least so many rounds and seconds. Returns the routes that were timed to the end."""
    left, done = list(routes), 0
    end = time.perf_counter() + seconds
    while done < rounds or time.perf_counter() < end:
        left = _contenders(left, done)
        for route in turns(left, done):
            route.take_turn()
        done += 1
    return left
