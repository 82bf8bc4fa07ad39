"""Times in turns what may report its own time. A GPU's threads need not go idle in between."""

import time
from collections.abc import Callable, Sequence
from statistics import median

Timer = Callable[[], float]


def seconds_of(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def in_turns(timers: Sequence[Timer], rounds: int, calls: int) -> list[list[float]]:
    """For each timer, its median in each round."""
    medians = [[median(timer() for _ in range(calls)) for timer in timers] for _ in range(rounds)]
    return [list(column) for column in zip(*medians, strict=True)]
