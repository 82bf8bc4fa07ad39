"""Our engine, through shim.c."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import ExitStack
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path

from loadtest.scoreboard.peers import Route
from loadtest.scoreboard.rows import Array, Problem

# Each function's result, then its parameters.
SIGNATURES: dict[str, tuple[type | None, list[type]]] = {
    "shim_error": (c_char_p, []),
    "shim_engine": (c_void_p, [c_int, c_char_p]),
    "shim_isa": (c_char_p, [c_void_p]),
    "shim_matrix": (c_void_p, [c_char_p, c_size_t, c_size_t, c_void_p, c_bool]),
    "shim_data": (c_void_p, [c_void_p]),
    "shim_matmul": (c_void_p, [c_void_p, c_void_p, c_void_p]),
    "tensor_release": (None, [c_void_p]),
}


class Gemmd:
    def __init__(self, library: Path, threads: int, isa: str | None) -> None:
        # As the service sets it. libgomp reads it when it is loaded.
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")
        self._shim = ctypes.CDLL(str(library.resolve()))
        for name, signature in SIGNATURES.items():
            function = getattr(self._shim, name)
            function.restype, function.argtypes = signature
        self._engine = self._checked(self._shim.shim_engine(threads, isa.encode() if isa else None))
        self.description = f"gemmd on {self._shim.shim_isa(self._engine).decode()}"

    def _checked(self, pointer: int | None) -> int:
        if pointer is None:
            raise RuntimeError(self._shim.shim_error().decode())
        return pointer

    def _matrix(self, array: Array, cleanup: ExitStack, stored: bool) -> int:
        dtype = array.dtype.name.encode()
        tensor = self._checked(
            self._shim.shim_matrix(dtype, *array.shape, array.ctypes.data, stored)
        )
        cleanup.callback(self._shim.tensor_release, tensor)
        return tensor

    def routes(self, problem: Problem, cleanup: ExitStack) -> Iterator[Route]:
        a = self._matrix(problem.a, cleanup, stored=False)
        b = self._matrix(problem.b, cleanup, stored=True)

        def multiply() -> int:
            return self._checked(self._shim.shim_matmul(self._engine, a, b))

        def result() -> Array:
            tensor, array = multiply(), problem.blank_result()
            ctypes.memmove(array.ctypes.data, self._shim.shim_data(tensor), array.nbytes)
            self._shim.tensor_release(tensor)
            return array

        yield Route("gemmd", lambda: self._shim.tensor_release(multiply()), result)
