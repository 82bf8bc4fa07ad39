"""Times several routes in turns, so that a machine's drift falls on all of them alike."""

import statistics
import time
from collections.abc import Callable, Sequence

WARM_UP_SECONDS = 0.02
TURN_SECONDS = 0.08
LEAST_CALLS = 3


def wait_for_idle_threads() -> None:
    """Thread pools spin for a while after their work, on the cores that the next route needs."""
    pause = 0.01
    for _ in range(500):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 10:
            return
    raise RuntimeError("a library's threads never go to sleep, so no timing would be fair")


def _median_call(run: Callable[[], object], seconds: float) -> float:
    durations: list[float] = []
    end = time.perf_counter() + seconds
    while len(durations) < LEAST_CALLS or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        durations.append(time.perf_counter() - start)
    return statistics.median(durations)


def time_in_turns(runs: Sequence[Callable[[], object]], rounds: int) -> list[list[float]]:
    """For each run, the seconds that a call took in each round."""
    times: list[list[float]] = [[] for _ in runs]
    for number in range(rounds):
        for turn in range(len(runs)):
            index = (number + turn) % len(runs)
            wait_for_idle_threads()
            _median_call(runs[index], WARM_UP_SECONDS)
            times[index].append(_median_call(runs[index], TURN_SECONDS))
    return times
