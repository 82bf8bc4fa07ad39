"""The least time that the machine needs for a row, from the loops in support/probes.c."""

import statistics
from collections.abc import Iterator, Sequence

from loadtest.machine import beyond_cache, cpu_has, last_level_cache
from loadtest.scoreboard.native import Support
from loadtest.scoreboard.problem import Problem, random
from loadtest.scoreboard.race import Route, race
from loadtest.scoreboard.rows import Kind
from loadtest.scoreboard.score import Ceiling, Record

PEAK_ROUNDS, PEAK_SUMS = 100_000, 12
PATTERNS = [(streams, ahead) for streams in (1, 4, 8) for ahead in (0, 2048)]


def _best_rate(routes: list[Route]) -> float:
    """Calls a second."""
    return 1 / min(statistics.median(route.times) for route in race(routes, 3, 0))


class Ceilings:
    """The rates found at the start only tell which probes to race beside a row."""

    def __init__(self, support: Support, isa: str) -> None:
        self._support = support
        self._width = 512 if cpu_has("avx512bw") and not isa.startswith("avx2") else 256
        self._has_vnni = self._width == 512 and cpu_has("avx512_vnni")
        self._records: dict[tuple[str, int], Record] = {}
        # Large enough for huge pages, and for the largest weights with their scales.
        self._memory = random((beyond_cache() * 3 // 2,), "uint8", seed=1)

        self._peaks: dict[bool, float] = {}
        figures = []
        for integer in (False, True) if cpu_has("avx2") else ():
            probe = self._peak(integer, operations=1)
            self._peaks[integer] = _best_rate([probe])
            figures.append(f"{probe.name} {self._peaks[integer] / 1e9:.0f} GOP/s")
        self._cache_rate, self._memory_rate = (
            size * _best_rate(self._reads(size))
            for size in (last_level_cache() // 4, beyond_cache())
        )
        figures.append(f"reads at {self._cache_rate / 1e9:.1f} GB/s from the last-level cache")
        self.description = f"{', '.join(figures)} and {self._memory_rate / 1e9:.1f} from memory"

    def _peak(self, integer: bool, operations: int) -> Route:
        support = self._support
        name = ("VNNI" if self._has_vnni else "integer") if integer else "FMA"
        loop = getattr(support.library, f"peak_{name.lower()}_{self._width}")
        lanes = self._width // (8 if integer else 32)
        work = 2 * lanes * PEAK_SUMS * PEAK_ROUNDS * support.threads
        repeat = support.repeater((loop, PEAK_ROUNDS, support.threads))
        return Route(f"{name} peak", repeat, "peak", scale=operations / work, counts_best_call=True)

    def _reads(self, size: int) -> list[Route]:
        support = self._support
        name = "memory read" if size > last_level_cache() else "cache read"
        length = min(size, self._memory.size)
        return [
            Route(
                name,
                support.repeater(
                    (support.library.probe_read, self._memory, length, *pattern, support.threads)
                ),
                "read",
                scale=size / length,
            )
            for pattern in PATTERNS
        ]

    def _copy(self, traffic: int) -> Route:
        support, size = self._support, traffic // 2
        call = (support.library.probe_copy, self._memory[size:], self._memory, size)
        return Route("memcpy", support.repeater((*call, support.threads)), "copy")

    def routes(self, problem: Problem) -> Iterator[Route]:
        """The probes that might bind the row."""
        row = problem.row
        if row.is_cast:
            yield self._copy(problem.traffic)
            return
        if row.kind == Kind.LARGE:
            yield from self._reads(problem.traffic)
            return
        integer = row.format.multiplies_integers
        arithmetic = row.operations / self._peaks.get(integer, float("inf"))
        if arithmetic > problem.traffic / self._cache_rate / 2:
            yield self._peak(integer, row.operations)
        rate = self._cache_rate if problem.traffic < last_level_cache() / 4 else self._memory_rate
        if problem.traffic / rate > arithmetic * 0.8:
            yield from self._reads(problem.traffic)

    def binding(self, problem: Problem, probes: Sequence[Route]) -> Ceiling | None:
        """Notes what the row's probes did, and returns the ceiling that needs the longest."""
        ceilings = []
        for probe in (probe for probe in probes if probe.times):
            is_peak = probe.group == "peak"
            work = problem.row.operations if is_peak else problem.traffic
            # How fast a cache delivers depends on how much is read.
            size = 0 if is_peak or work >= beyond_cache() else work
            record = self._records.setdefault((probe.name, size), Record(probe.name))
            record.seconds = min(record.seconds, min(probe.times) / work)
            ceilings.append(Ceiling(record, work))
        return max(ceilings, key=lambda ceiling: ceiling.seconds, default=None)
