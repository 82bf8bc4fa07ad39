"""What the engine aims for, and how the scores compare with it."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from loadtest.scoreboard.rows import CUBE, DENSE, FP16, INT8, Kind, Row
from loadtest.scoreboard.score import Score

CEILING = "the ceiling"


@dataclass(frozen=True)
class Goal:
    title: str
    least: float
    covers: Callable[[Row], bool]
    against: str = ""  # how the rival's name starts, or CEILING
    summary: Callable[[list[float]], float] = min
    held_to_avx2: bool = False
    threads: int | None = None

    def figures(self, scores: Sequence[Score]) -> list[tuple[float, Score]]:
        figures = []
        for score in scores:
            fits = score.held_to_avx2 == self.held_to_avx2 and self.threads in (None, score.threads)
            rival = score.ceiling if self.against == CEILING else score.best(self.against)
            if fits and self.covers(score.row) and (figure := score.over(rival)):
                figures.append((figure, score))
        return figures

    def text(self, figure: float) -> str:
        return f"{figure:.1%}" if self.against == CEILING else f"{figure:.3f}x"


def _dense(row: Row) -> bool:
    return row.format in DENSE and row.has_peers


def _of(kind: Kind) -> Callable[[Row], bool]:
    return lambda row: row.kind == kind


def _stored(*formats: object) -> Callable[[Row], bool]:
    return lambda row: row.kind == Kind.STORED and row.format in formats


def _narrow(title: str, least: float, m: int, *bits: int) -> Goal:
    def covers(row: Row) -> bool:
        format = row.format
        narrow = format.permits_int8 and format.block == 128 and format.bits in bits
        return narrow and row.kind == Kind.STORED and row.m == m

    return Goal(f"{title}, blocks of 128, over ORT's 4-bit", least, covers, "ORT 4-bit")


GOALS = [
    # The same as costing at most 10% more.
    Goal("Fused bias and GELU over the bare product", 1 / 1.1, _of(Kind.FUSED)),
    Goal("Dense rows over the best peer", 0.95, _dense),
    Goal("Dense rows, geometric mean", 1.15, _dense, summary=statistics.geometric_mean),
    Goal("Stored fp16 and int8 over ORT", 1, _stored(FP16, INT8), "ORT"),
    Goal("The best stored fp16 row over ORT", 1.7, _stored(FP16), "ORT", max),
    Goal("Large weights, share of read bandwidth", 0.85, _of(Kind.LARGE), CEILING),
    _narrow("4- and 2-bit at 1024³", 2.5, CUBE[0], 4, 2),
    _narrow("4- and 2-bit at 16 rows", 1.5, 16, 4, 2),
    _narrow("4-bit at 1 row", 1.1, 1, 4),
    _narrow("2-bit at 1 row", 1.5, 1, 2),
    Goal("Casts in cache over ORT", 1.5, _of(Kind.CAST_CACHED), "ORT"),
    Goal("Casts out of cache, share of memcpy", 0.9, _of(Kind.CAST_LARGE), CEILING),
    Goal("2 threads over 1 at 1024³", 1.85, _of(Kind.SCALING), threads=2),
    Goal("AVX2 over the best peer held to it", 0.9, lambda row: row.has_peers, held_to_avx2=True),
]
