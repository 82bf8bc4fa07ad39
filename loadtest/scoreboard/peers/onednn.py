"""oneDNN's matmul primitive, through its C interface. The numbers are from dnnl_types.h."""

import ctypes
from collections.abc import Iterator
from contextlib import ExitStack
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p

import numpy as np

from loadtest.scoreboard.native import Call, Support, declare
from loadtest.scoreboard.peers import Setting, UnavailableError
from loadtest.scoreboard.peers.staging import ALL_FP32, Staging
from loadtest.scoreboard.problem import Array, Problem, blank
from loadtest.scoreboard.race import Route
from loadtest.scoreboard.rows import BF16, FP16, FP32, INT8

DTYPES = {"float16": 1, "bfloat16": 2, "float32": 3, "int32": 4, "int8": 5}
CPU, IN_ORDER, UNIMPLEMENTED = 1, 1, 3
ANY_LAYOUT, ROW_MAJOR = 1, 3
QUERY_IMPLEMENTATION, QUERY_WEIGHTS = 8, 131
SOURCE, DESTINATION, WEIGHTS = 1, 17, 33

# The dtypes of a, b and c that each format can be multiplied in.
FORMS = {
    FP32: {"fp32": ALL_FP32},
    INT8: {"s8s8": ("int8", "int8", "int32")},
    **{
        half: {
            half.name: (half.input, half.input, half.input),
            f"fp32 x {half.name}": ("float32", half.input, "float32"),
            "fp32": ALL_FP32,
        }
        for half in (FP16, BF16)
    },
}


class Peer:
    def __init__(self, setting: Setting, support: Support) -> None:
        path = setting.onednn / "lib/libdnnl.so"
        if not path.exists():
            raise UnavailableError("install micromamba, or set ONEDNN to the prefix of a build")
        signatures = {
            "dnnl_version": (POINTER(c_int),),
            "dnnl_primitive_desc_query_md": (c_void_p, c_void_p, c_int, c_int),
            "dnnl_memory_desc_get_size": (c_size_t, c_void_p),
        }
        self._dnnl = declare(ctypes.CDLL(str(path)), signatures)
        self._support = support
        self._for_good = ExitStack()
        self._engine = self._create(self._for_good, "engine", "engine_create", CPU, c_size_t(0))
        self._stream = self._create(
            self._for_good, "stream", "stream_create", self._engine, IN_ORDER
        )
        self.description = "oneDNN {}.{}.{}".format(*self._dnnl.dnnl_version()[:3])

    def _create(self, cleanup: ExitStack, kind: str, function: str, *arguments: object) -> c_void_p:
        handle = c_void_p()
        status = getattr(self._dnnl, f"dnnl_{function}")(byref(handle), *arguments)
        if status:
            error = NotImplementedError if status == UNIMPLEMENTED else RuntimeError
            raise error(f"dnnl_{function} gave status {status}")
        cleanup.callback(getattr(self._dnnl, f"dnnl_{kind}_destroy"), handle)
        return handle

    def _describe(self, cleanup: ExitStack, array: Array, layout: int = ROW_MAJOR) -> c_void_p:
        arguments = 2, (c_int64 * 12)(*array.shape), DTYPES[array.dtype.name], layout
        return self._create(cleanup, "memory_desc", "memory_desc_create_with_tag", *arguments)

    def _execution(
        self, cleanup: ExitStack, plan: c_void_p, operands: dict[int, tuple[c_void_p, Array]]
    ) -> Call:
        """On the CPU with OpenMP the work is done when the call returns."""
        primitive = self._create(cleanup, "primitive", "primitive_create", plan)
        cleanup.callback(operands.clear)  # keeps the arrays until then
        arguments = []
        for role, (layout, array) in operands.items():
            place = layout, self._engine, c_void_p(array.ctypes.data)
            arguments.append((role, self._create(cleanup, "memory", "memory_create", *place).value))
        execute, table = self._dnnl.dnnl_primitive_execute, np.array(arguments, np.intp)
        return (execute, primitive.value, self._stream.value, len(table), table)

    def _pack(self, cleanup: ExitStack, plan: c_void_p, staging: Staging) -> tuple[c_void_p, Array]:
        layout = c_void_p(self._dnnl.dnnl_primitive_desc_query_md(plan, QUERY_WEIGHTS, 0))

        def reorder() -> Array:
            plain = self._describe(cleanup, staging.b)
            packed = blank((self._dnnl.dnnl_memory_desc_get_size(layout),), "uint8")
            ends = plain, self._engine, layout, self._engine, None
            copy = self._create(cleanup, "primitive_desc", "reorder_primitive_desc_create", *ends)
            operands = {SOURCE: (plain, staging.b), DESTINATION: (layout, packed)}
            self._support.run(*self._execution(cleanup, copy, operands))
            return packed

        size = c_size_t()
        self._dnnl.dnnl_memory_desc_get_blob(None, byref(size), layout)
        blob = ctypes.create_string_buffer(size.value)
        self._dnnl.dnnl_memory_desc_get_blob(blob, byref(size), layout)
        return layout, staging.weights.form(blob.raw, reorder)

    def _matmul(self, cleanup: ExitStack, staging: Staging, packs: bool) -> Call:
        a, c = self._describe(cleanup, staging.a), self._describe(cleanup, staging.c)
        b = self._describe(cleanup, staging.b, ANY_LAYOUT if packs else ROW_MAJOR)
        layouts = self._engine, a, b, None, c, None
        plan = self._create(cleanup, "primitive_desc", "matmul_primitive_desc_create", *layouts)
        implementation = c_char_p()
        self._dnnl.dnnl_primitive_desc_query(plan, QUERY_IMPLEMENTATION, 0, byref(implementation))
        if (implementation.value or b"").startswith(b"ref"):
            raise NotImplementedError("there is only the reference loop, which takes minutes")
        weights = self._pack(cleanup, plan, staging) if packs else (b, staging.b)
        operands = {SOURCE: (a, staging.a), WEIGHTS: weights, DESTINATION: (c, staging.c)}
        return self._execution(cleanup, plan, operands)

    def routes(self, problem: Problem, cleanup: ExitStack) -> Iterator[Route]:
        for name, dtypes in FORMS.get(problem.row.format, {}).items():
            if dtypes[0] != problem.a.dtype.name and not self._support.converts:
                continue
            staging = Staging(problem, self._support, dtypes)
            for packs in (False, True) if problem.row.stored else (False,):
                try:
                    call = self._matmul(cleanup, staging, packs)
                except NotImplementedError:
                    continue
                yield staging.route(f"oneDNN {name}{', packed' if packs else ''}", *call)
