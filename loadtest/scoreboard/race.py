"""Times routes in many short rounds, and stops timing those that cannot win."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from loadtest.scoreboard.native import Repeat
from loadtest.timing import turns

WARM_UP_SECONDS = 0.001
TURN_SECONDS = 0.003
BATCH_SECONDS = 0.0003  # long enough to hide the step from Python into C
PEAK_SAMPLES = 5
LONG_CALL_SECONDS = 0.02  # a cold start is lost in a call of this length
SLOW_ROW_SECONDS = 0.8
# After each round: how far behind its group's best a route may be, and how many go on.
CUTS = [(1.6, 4), (1.3, 3), (1.2, 3), (1.15, 2)]


@dataclass(eq=False)
class Route:
    """One way to do a row's work, with all its preparation done."""

    name: str
    repeat: Repeat
    group: str = ""  # the fastest route of each group is timed to the end
    fetch: Callable[[], object] | None = None  # brings the result to Problem.result
    scale: float = 1  # the row's work over that of one call
    is_right: bool = True  # fast int8 routes may saturate, and people run them all the same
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


def groups(routes: Iterable[Route]) -> list[list[Route]]:
    """Each with its fastest route first."""
    members = defaultdict(list)
    for route in sorted(routes, key=lambda route: route.least):
        members[route.group].append(route)
    return list(members.values())


def _contenders(routes: Sequence[Route], rounds_done: int) -> list[Route]:
    left = []
    for group in groups(routes):
        best = group[0].least
        if rounds_done == 0:  # there is only the checked call to go by
            left += [route for route in group if route.least <= 2 * best + LONG_CALL_SECONDS]
        else:
            margin, places = CUTS[min(rounds_done, len(CUTS)) - 1]
            left += [route for route in group[:places] if route.least <= margin * best]
    return [route for route in routes if route in left]


def race(routes: Sequence[Route], rounds: int | None, seconds: float) -> list[Route]:
    """Runs at least so many rounds and seconds. Returns the routes that were timed to the end."""
    left, done = list(routes), 0
    start = time.perf_counter()
    while True:
        left = _contenders(left, done)
        for route in turns(left, done):
            route.take_turn()
        done += 1
        elapsed = time.perf_counter() - start
        if elapsed >= seconds and done >= (rounds or (3 if elapsed > SLOW_ROW_SECONDS else 5)):
            return left
