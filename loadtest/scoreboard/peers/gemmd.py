"""Our engine, through shim.c."""

import ctypes
from contextlib import ExitStack
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_void_p
from typing import Any

from loadtest.scoreboard.native import Call, Support, declare
from loadtest.scoreboard.peers import Setting
from loadtest.scoreboard.problem import Array, Problem, Weights
from loadtest.scoreboard.race import Route

SIGNATURES: dict[str, tuple[Any, ...]] = {
    "shim_error": (c_char_p,),
    "shim_engine": (c_void_p, c_int, c_char_p),
    "shim_isa": (c_char_p, c_void_p),
    "shim_matrix": (c_void_p, c_char_p, c_size_t, c_size_t, c_void_p, c_bool),
    "shim_quantise": (c_bool, c_void_p, c_void_p, c_size_t),
    "shim_result": (c_void_p,),
    "dtype_parse": (c_int, c_char_p),
    "tensor_release": (None, c_void_p),
}


class Gemmd:
    def __init__(self, setting: Setting) -> None:
        self._shim = declare(ctypes.CDLL(str(setting.libraries / "libshim.so")), SIGNATURES)
        isa = setting.isa.encode() if setting.isa else None
        self._engines = {
            threads: self._checked(self._shim.shim_engine(threads, isa))
            for threads in {1, setting.threads}
        }
        self.isa: str = self._shim.shim_isa(self._engines[1]).decode()
        # The last weights are kept, because packing large ones takes longer than timing them.
        self._kept: dict[tuple[Weights, bool], int] = {}
        self._release_kept = ExitStack()

    def _checked(self, answer: int | None) -> int:
        if not answer:
            raise RuntimeError(f"gemmd: {self._shim.shim_error().decode()}")
        return answer

    def _tensor(
        self, cleanup: ExitStack, dtype: str, shape: tuple[int, ...], data: Array, stored: bool
    ) -> int:
        tensor = self._shim.shim_matrix(dtype.encode(), *shape, data.ctypes.data, stored)
        cleanup.callback(self._shim.tensor_release, tensor)
        return self._checked(tensor)

    def _matrix(self, cleanup: ExitStack, array: Array, stored: bool) -> int:
        return self._tensor(cleanup, array.dtype.name, array.shape, array, stored)

    def _weights(self, problem: Problem) -> int:
        row, b, cleanup = problem.row, problem.b, self._release_kept
        if (b, row.stored) not in self._kept:
            cleanup.close()
            if row.format.block:
                dtype = f"uint{row.format.bits}"
                tensor = self._tensor(cleanup, dtype, (row.n, row.k), b.unpadded(), row.stored)
                scales = self._matrix(cleanup, b.scales, row.stored)
                self._checked(self._shim.shim_quantise(tensor, scales, row.format.block))
            else:
                tensor = self._matrix(cleanup, b.data, row.stored)
            self._kept = {(b, row.stored): tensor}
        return self._kept[b, row.stored]

    def call(self, problem: Problem, cleanup: ExitStack, threads: int, fused: bool) -> Call:
        format, engine = problem.row.format, self._engines[threads]
        a = self._matrix(cleanup, problem.a, stored=False)
        if problem.row.is_cast:
            return (self._shim.shim_cast, engine, a, self._shim.dtype_parse(format.result.encode()))
        bias = self._matrix(cleanup, problem.bias, stored=True) if fused else 0
        b = self._weights(problem)
        return (self._shim.shim_matmul, engine, a, b, bias, format.permits_int8)

    def route(self, name: str, call: Call, problem: Problem, support: Support) -> Route:
        def fetch() -> None:
            data = self._checked(self._shim.shim_result())
            ctypes.memmove(problem.result.ctypes.data, data, problem.result.nbytes)

        return Route(name, support.repeater(call), group=name, fetch=fetch)
