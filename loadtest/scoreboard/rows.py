"""What is timed: the rows of the board, their data and their right answers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Format:
    name: str
    operands: DTypeLike
    result: DTypeLike
    tolerance: float  # as a share of the largest value in the result


FP16 = Format("fp16", np.float16, np.float16, 2**-10)
INT8 = Format("int8", np.int8, np.int32, 0)


@dataclass(frozen=True)
class Row:
    format: Format
    m: int
    n: int
    k: int

    @property
    def name(self) -> str:
        return f"{self.format.name} stored {self.m}x{self.n}x{self.k}"

    @property
    def operations(self) -> int:
        return 2 * self.m * self.n * self.k


SHAPES = [(1024, 1024, 1024), (16, 4096, 4096), (1, 4096, 4096)]
ROWS = [Row(format, *shape) for format in (FP16, INT8) for shape in SHAPES]


def aligned(array: Array) -> Array:
    """A copy that starts on a cache line, which numpy does not promise."""
    room = np.empty(array.nbytes + 64, np.uint8)
    copy = room[-room.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def _random(generator: np.random.Generator, dtype: DTypeLike, shape: tuple[int, int]) -> Array:
    if np.issubdtype(dtype, np.floating):
        return generator.uniform(-1, 1, shape).astype(dtype)
    limits = np.iinfo(np.dtype(dtype).name)
    return generator.integers(limits.min, limits.max, shape, endpoint=True).astype(dtype)


class Problem:
    """A row with its operands."""

    def __init__(self, row: Row) -> None:
        generator = np.random.default_rng(0)
        self.row = row
        self.a = _random(generator, row.format.operands, (row.m, row.k))
        self.b = _random(generator, row.format.operands, (row.k, row.n))
        self._expected = self.a.astype(np.float64) @ self.b.astype(np.float64)

    def blank_result(self) -> Array:
        return aligned(np.zeros((self.row.m, self.row.n), self.row.format.result))

    def is_solved_by(self, result: Array) -> bool:
        error = np.abs(result - self._expected).max()
        return bool(error <= self.row.format.tolerance * np.abs(self._expected).max())
