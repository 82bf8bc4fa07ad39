"""A row's seeded operands, and the check of a result against float64."""

import math
from collections.abc import Callable, Hashable
from functools import cache, lru_cache
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from loadtest.scoreboard.rows import Format, Kind, Row

Array = NDArray[Any]

LINE = 64
POOL = 1_048_583  # a prime, so that no two rows of a matrix are alike
SAMPLE = 96


def blank(shape: tuple[int, ...], dtype: str) -> Array:
    """Zeros that start on a cache line, with a spare line behind them for whole vectors."""
    kind = np.dtype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)
    size = math.prod(shape) * kind.itemsize
    room = np.zeros(size + 2 * LINE, np.uint8)
    return room[-room.ctypes.data % LINE :][:size].view(kind).reshape(shape)


@cache
def _pool(dtype: str, seed: int) -> Array:
    generator = np.random.default_rng(seed)
    pool = blank((POOL,), dtype)
    if np.issubdtype(pool.dtype, np.integer):
        pool[:] = np.frombuffer(generator.bytes(pool.nbytes), dtype)
    else:
        pool[:] = generator.uniform(-1, 1, POOL)
    return pool


def random(shape: tuple[int, ...], dtype: str, seed: int) -> Array:
    """Floats in (-1, 1), or integers of the whole range. Large arrays repeat a pool, for speed."""
    array = blank(shape, dtype)
    for first in range(0, array.size, POOL):
        part = array.reshape(-1)[first : first + POOL]
        part[:] = _pool(dtype, seed)[: part.size]
    return array


def unpack(packed: Array, bits: int) -> Array:
    """The codes along the last axis, lowest bits first."""
    codes = packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & (1 << bits) - 1
    return codes.reshape(*packed.shape[:-1], -1)


class Weights:
    """`data` is K x N if dense. If not, it is N rows of packed codes, padded to whole blocks."""

    def __init__(self, format: Format, n: int, k: int, reach: int) -> None:
        self._format, self._k = format, k
        if format.block:
            blocks = -(-k // format.block)
            self.data = random((n, blocks * format.block * format.bits // 8), "uint8", seed=1)
            self.scales = random((n, blocks), "float32", seed=2) / 4 + 0.5
        else:
            self.data = random((k, n), format.input, seed=1)
            self.scales = blank((0,), "float32")
            if reach:
                self.data //= 128 // reach
        self._forms: dict[Hashable, Array] = {}

    def form(self, key: Hashable, make: Callable[[], Array]) -> Array:
        """Keeps what a peer makes of the weights, for other peers and the next rows."""
        if key not in self._forms:
            self._forms[key] = make()
        return self._forms[key]

    def columns(self, indices: Array) -> Array:
        """The values that these columns stand for."""
        bits, block = self._format.bits, self._format.block
        if not block:
            return self.data[:, indices].astype(np.float64)
        codes = unpack(self.data[indices], bits).astype(np.float64) - (1 << bits - 1)
        return np.asarray((codes * self.scales[indices].repeat(block, axis=1))[:, : self._k].T)

    def unpadded(self) -> Array:
        """The data with no room between its rows."""
        bits, block = self._format.bits, self._format.block
        if not block or self._k % block == 0:
            return self.data
        codes = unpack(self.data, bits)[:, : self._k, None]
        return np.packbits(np.unpackbits(codes, 2, bits, "little"), bitorder="little")


_weights = lru_cache(maxsize=1)(Weights)


def _sample(count: int) -> Array:
    """Seeded indices, with the first and the last."""
    chosen = np.random.default_rng(count).choice(count, min(count, SAMPLE), replace=False)
    return np.union1d(chosen, [0, count - 1])


class Problem:
    def __init__(self, row: Row) -> None:
        self.row = row
        self.a = random((row.m, row.k or row.n), row.format.input, seed=0)
        self.b = _weights(row.format, row.n, row.k, row.reach)
        self.bias = random((1, row.n), row.format.input, seed=3)
        self.result = blank((row.m, row.n), row.format.result)  # every route ends here
        rows, columns = _sample(row.m), _sample(row.n)
        self._sample = np.ix_(rows, columns)
        if row.is_cast:
            self._bare = self.a[self._sample].astype(self.result.dtype).astype(np.float64)
        else:
            self._bare = self.a[rows].astype(np.float64) @ self.b.columns(columns)

    @property
    def traffic(self) -> int:
        """The bytes that any solution must read or write."""
        return self.a.nbytes + self.b.data.nbytes + self.b.scales.nbytes + self.result.nbytes

    def is_solved(self, bare: bool) -> bool:
        """Whether `result` is right. `bare` leaves out a fused row's bias and GELU."""
        expected = self._bare
        if self.row.kind == Kind.FUSED and not bare:
            x = expected + self.bias[0, self._sample[1]].astype(np.float64)
            expected = x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))
        error = np.abs(self.result[self._sample].astype(np.float64) - expected).max()
        return bool(error <= self.row.format.tolerance * np.abs(expected).max())
