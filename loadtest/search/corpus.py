"""Random unit vectors, queries for them, and the check of an answer."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

WIDTH = 384
K = 10
QUERY_COUNTS = (1, 32)
CHUNK_ROWS = 50_000

Floats = NDArray[np.float32]
Halves = NDArray[np.float16]
Hits = tuple[Floats, NDArray[np.int64]]  # scores and indices, a row for each query


def unit_vectors(rows: int, seed: int) -> Floats:
    """Rounded to fp16, so that every contender holds the same values."""
    vectors = np.random.default_rng(seed).standard_normal((rows, WIDTH), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors.astype(np.float16).astype(np.float32)


QUERIES = unit_vectors(max(QUERY_COUNTS), seed=0)


def _parts(rows: int) -> Iterator[slice]:
    return (slice(at, at + CHUNK_ROWS) for at in range(0, rows, CHUNK_ROWS))


def npy_file(vectors: Halves) -> Iterator[bytes]:
    header = io.BytesIO()
    npy: Any = np.lib.format
    npy.write_array_header_1_0(header, npy.header_data_from_array_1_0(vectors))
    yield header.getvalue()
    yield from (vectors[part].tobytes() for part in _parts(len(vectors)))


class Corpus:
    def __init__(self, rows: int) -> None:
        self.vectors = np.empty((rows, WIDTH), np.float16)
        self._scores = np.empty((len(QUERIES), rows), np.float32)
        for part in _parts(rows):
            chunk = unit_vectors(len(self.vectors[part]), seed=1 + part.start)
            self.vectors[part] = chunk
            self._scores[:, part] = QUERIES.astype(np.float64) @ chunk.T

    def check(
        self, name: str, hits: Hits, tolerance: float, passing: NDArray[np.bool] | None = None
    ) -> None:
        """Raises unless these are the best of the rows that are `passing`, or of all."""
        scores, indices = hits
        known = self._scores[: len(scores)]
        known = known if passing is None else np.where(passing, known, -np.inf)
        best = -np.sort(np.partition(-known, K - 1)[:, :K])
        true = np.take_along_axis(known, indices, axis=1)
        distinct = all(len(set(row)) == K for row in indices)
        if not (distinct and np.abs([scores - true, scores - best]).max() <= tolerance):
            raise RuntimeError(f"{name} gave a wrong answer")
