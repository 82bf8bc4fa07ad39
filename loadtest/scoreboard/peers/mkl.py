"""Intel's oneMKL, through its CBLAS interface and the packed and JIT extensions of that."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from ctypes import c_size_t, c_void_p
from importlib.metadata import version
from pathlib import Path

import numpy as np

from loadtest.scoreboard.native import Support, declare
from loadtest.scoreboard.peers import Setting, UnavailableError
from loadtest.scoreboard.peers.cblas import PLAIN, ROW_MAJOR, fp32_routes, gemm_arguments
from loadtest.scoreboard.peers.staging import ALL_FP32, Staging
from loadtest.scoreboard.problem import Array, Problem, blank
from loadtest.scoreboard.race import Route
from loadtest.scoreboard.rows import BF16, FP16, FP32, INT8, Row

PACKED, B_MATRIX, ROW_OFFSET, FIXED_OFFSET = 151, 162, 171, 173
HALF_ROUTINES = {FP16: "f16f16f32", BF16: "bf16bf16f32"}
JIT_OPERATIONS = 2 * 128**3  # its kernels are for small matrices, on one thread


class Peer:
    def __init__(self, setting: Setting, support: Support) -> None:
        path = next(Path(sys.prefix, "lib").glob("libmkl_rt.so*"), None)
        if not path:
            raise UnavailableError("it is not installed, and is built only for x86-64")
        signatures = {
            "mkl_jit_get_sgemm_ptr": (c_void_p, c_void_p),
            "mkl_jit_destroy": (None, c_void_p),
        }
        self._mkl = declare(ctypes.CDLL(str(path)), signatures)
        self._support = support
        self.description = f"MKL {version('mkl')}"

    def _pack(self, routine: str, row: Row, b: Array) -> Array:
        measure = getattr(self._mkl, f"cblas_{routine}_pack_get_size")
        measure.restype = c_size_t
        sizes = row.m, row.n, row.k
        packed = blank((measure(B_MATRIX, *sizes),), "uint8")
        # Only sgemm takes alpha, and the others never see a float.
        pack = getattr(self._mkl, f"cblas_{routine}_pack")
        self._support.run(pack, ROW_MAJOR, B_MATRIX, PLAIN, *sizes, 1.0, b, row.n, packed)
        return packed

    def _jit(self, row: Row, staging: Staging, cleanup: ExitStack) -> Route:
        m, n, k = row.m, row.n, row.k
        handle = blank((1,), "intp")
        create = self._mkl.mkl_cblas_jit_create_sgemm
        self._support.run(create, handle, ROW_MAJOR, PLAIN, PLAIN, m, n, k, 1.0, k, n, 0.0, n)
        jitter = int(handle[0])
        cleanup.callback(self._mkl.mkl_jit_destroy, jitter)
        kernel = self._mkl.mkl_jit_get_sgemm_ptr(jitter)
        return staging.route("MKL sgemm, JIT", kernel, jitter, staging.a, staging.b, staging.c)

    def _fp32(self, problem: Problem, cleanup: ExitStack) -> Iterator[Route]:
        row, staging = problem.row, Staging(problem, self._support, ALL_FP32)
        yield from fp32_routes("MKL", self._mkl.cblas_sgemm, self._mkl.cblas_sgemv, row, staging)
        if row.operations <= JIT_OPERATIONS:
            yield self._jit(row, staging, cleanup)
        if row.stored:
            yield self._packed_float("sgemm", row, staging)

    def _packed_float(self, routine: str, row: Row, staging: Staging) -> Route:
        m, n, k = row.m, row.n, row.k
        alpha = () if routine == "sgemm" else (1.0,)
        operands = staging.a, k, self._pack(routine, row, staging.b), n, 0.0, staging.c, n
        return staging.route(
            f"MKL {routine.removeprefix('gemm_')}, packed",
            getattr(self._mkl, f"cblas_{routine}_compute"),
            *(ROW_MAJOR, PLAIN, PACKED, m, n, k, *alpha, *operands),
        )

    def _half(self, problem: Problem) -> Iterator[Route]:
        row, dtype = problem.row, problem.row.format.input
        name = HALF_ROUTINES[row.format]
        staging = Staging(problem, self._support, (dtype, dtype, "float32"))
        gemm = getattr(self._mkl, f"cblas_gemm_{name}")
        yield staging.route(f"MKL {name}", gemm, *gemm_arguments(row, staging))
        if row.stored:
            yield self._packed_float(f"gemm_{name}", row, staging)

    def _integer(self, problem: Problem, name: str, a: str, b: str) -> Iterator[Route]:
        row, staging = problem.row, Staging(problem, self._support, (a, b, "int32"))
        m, n, k = row.m, row.n, row.k
        # Unsigned rows are 128 too large. For stored weights the correction is known ahead.
        shift, mode, offsets = -128 if a == "uint8" else 0, FIXED_OFFSET, blank((n,), "int32")
        if shift and row.stored:
            offsets[:] = shift * staging.b.sum(axis=0, dtype=np.int32)
            shift, mode = 0, ROW_OFFSET

        def route(label: str, suffix: str, layout: int, weights: Array) -> Route:
            return staging.route(
                f"MKL {name}{label}",
                getattr(self._mkl, f"cblas_gemm_{name}{suffix}"),
                *(ROW_MAJOR, PLAIN, layout, mode, m, n, k, 1.0, staging.a, k, shift),
                *(weights, n, 0, 0.0, staging.c, n, offsets),
            )

        yield route("", "", PLAIN, staging.b)
        if row.stored:
            yield route(", packed", "_compute", PACKED, self._pack(f"gemm_{name}", row, staging.b))

    def routes(self, problem: Problem, cleanup: ExitStack) -> Iterator[Route]:
        format = problem.row.format
        if format in (FP32, FP16, BF16):
            yield from self._fp32(problem, cleanup)
        if format in HALF_ROUTINES:
            yield from self._half(problem)
        if format == INT8:
            yield from self._integer(problem, "s8u8s32", "uint8", "int8")
            # It stays exact where there is no VNNI.
            yield from self._integer(problem, "s16s16s32", "int16", "int16")
