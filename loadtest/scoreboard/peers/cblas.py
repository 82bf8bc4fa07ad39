"""The fp32 routes that every CBLAS library has."""

from collections.abc import Iterator
from typing import Any

from loadtest.scoreboard.peers.staging import Staging
from loadtest.scoreboard.problem import Array, blank
from loadtest.scoreboard.race import Route
from loadtest.scoreboard.rows import Row

ROW_MAJOR, PLAIN, TRANSPOSED = 101, 111, 112


def gemm_arguments(row: Row, staging: Staging) -> tuple[object, ...]:
    m, n, k = row.m, row.n, row.k
    return (ROW_MAJOR, PLAIN, PLAIN, m, n, k, 1.0, staging.a, k, staging.b, n, 0.0, staging.c, n)


def _transposed(matrix: Array) -> Array:
    turned = blank(matrix.shape[::-1], matrix.dtype.name)
    for first in range(0, len(matrix), 64):  # numpy is far faster in strips
        turned[:, first : first + 64] = matrix[first : first + 64].T
    return turned


def fp32_routes(name: str, sgemm: Any, sgemv: Any, row: Row, staging: Staging) -> Iterator[Route]:
    yield staging.route(f"{name} sgemm", sgemm, *gemm_arguments(row, staging))
    if row.m > 1:
        return
    n, k, vectors = row.n, row.k, (staging.a, 1, 0.0, staging.c, 1)
    matrix = (TRANSPOSED, k, n, 1.0, staging.b, n)
    yield staging.route(f"{name} sgemv", sgemv, ROW_MAJOR, *matrix, *vectors)
    if row.stored:
        turned = staging.weights.form("transposed", lambda: _transposed(staging.b))
        matrix = (PLAIN, n, k, 1.0, turned, k)
        yield staging.route(f"{name} sgemv, N x K", sgemv, ROW_MAJOR, *matrix, *vectors)
