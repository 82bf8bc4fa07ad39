"""Times several routes in turns, so that a machine's drift falls on all of them alike."""

import statistics
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

WARM_UP_SECONDS = 0.02
TURN_SECONDS = 0.08
LEAST_CALLS = 3

T = TypeVar("T")


def _another_thread_runs() -> bool:
    for task in Path("/proc/self/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
            state = (task / "stat").read_bytes().rpartition(b")")[2].split()[0]
            if state == b"R" and int(task.name) != threading.get_native_id():
                return True
    return False


def wait_for_idle_threads() -> None:
    """Thread pools spin for a while after their work, on the cores that the next route needs."""
    end = time.perf_counter() + 10
    while _another_thread_runs():
        if time.perf_counter() > end:
            raise RuntimeError("a library's threads never go to sleep, so no timing would be fair")
        time.sleep(0.0005)


def turns(players: Sequence[T], round_number: int) -> Iterator[T]:
    """Each player once the machine is quiet. Every round starts with another."""
    for turn in range(len(players)):
        wait_for_idle_threads()
        yield players[(round_number + turn) % len(players)]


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
        for index in turns(range(len(runs)), number):
            _median_call(runs[index], WARM_UP_SECONDS)
            times[index].append(_median_call(runs[index], TURN_SECONDS))
    return times
