"""OpenBLAS as SciPy builds it, which multiplies only fp32 and cannot pack ahead."""

import ctypes
from collections.abc import Iterator
from contextlib import ExitStack
from importlib.metadata import distribution

from loadtest.scoreboard.native import Support, declare
from loadtest.scoreboard.peers import Setting, cblas
from loadtest.scoreboard.peers.staging import ALL_FP32, Staging
from loadtest.scoreboard.problem import Problem
from loadtest.scoreboard.race import Route
from loadtest.scoreboard.rows import BF16, FP16, FP32


class Peer:
    def __init__(self, setting: Setting, support: Support) -> None:
        package = distribution("scipy-openblas32")
        path = package.locate_file("scipy_openblas32/lib/libscipy_openblas.so")
        self._blas = declare(
            ctypes.CDLL(str(path)), {"scipy_openblas_get_corename": (ctypes.c_char_p,)}
        )
        self._support = support
        core = self._blas.scipy_openblas_get_corename().decode()
        self.description = f"OpenBLAS {package.version} ({core})"

    def routes(self, problem: Problem, cleanup: ExitStack) -> Iterator[Route]:
        formats = (FP32, FP16, BF16) if self._support.converts else (FP32,)
        if problem.row.format in formats:
            functions = self._blas.scipy_cblas_sgemm, self._blas.scipy_cblas_sgemv
            staging = Staging(problem, self._support, ALL_FP32)
            yield from cblas.fp32_routes("OpenBLAS", *functions, problem.row, staging)
