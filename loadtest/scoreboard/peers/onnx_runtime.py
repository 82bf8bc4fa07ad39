"""ONNX Runtime's CPU provider. Stored weights are initializers, which it packs once."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import numpy as np
import onnxruntime
from onnx import NodeProto, TensorProto, ValueInfoProto, helper

from loadtest.scoreboard.native import Repeat, Support
from loadtest.scoreboard.peers import Setting, UnavailableError
from loadtest.scoreboard.peers.staging import stored_as
from loadtest.scoreboard.problem import Array, Problem, blank, unpack
from loadtest.scoreboard.race import Route
from loadtest.scoreboard.rows import BF16, FP16, FP32, INT8

OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
IR_VERSION = 10
ACCURACY_FP32, ACCURACY_INT8 = 1, 4


@dataclass(frozen=True)
class Graph:
    """Nodes that lead from the input "a" and the weights to the output "y"."""

    name: str
    a: Array
    nodes: list[NodeProto]
    weights: dict[str, Array] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    group: str = "ORT"
    before: Repeat | None = None  # fills `a`


def _type(array: Array) -> int:
    return helper.np_dtype_to_tensor_dtype(array.dtype)


def _cast(source: str, target: str, dtype: int = TensorProto.FLOAT) -> NodeProto:
    return helper.make_node("Cast", [source], [target], to=dtype)


def _float_graphs(problem: Problem, support: Support) -> Iterator[Graph]:
    row, b = problem.row, problem.b.data
    if row.format != BF16:  # it has no such kernel
        yield Graph("MatMul", problem.a, [helper.make_node("MatMul", ["a", "b"], ["y"])], {"b": b})
    if row.format != FP32:
        nodes = [
            _cast("a", "wide a"),
            _cast("b", "wide b"),
            helper.make_node("MatMul", ["wide a", "wide b"], ["product"]),
            _cast("product", "y", _type(problem.result)),
        ]
        weights = {"b": b}
        if row.stored and support.converts:
            del nodes[1]
            weights = {"wide b": stored_as("float32", problem, support)}
        yield Graph("MatMul in fp32", problem.a, nodes, weights)


def _int8_graphs(problem: Problem, support: Support) -> Iterator[Graph]:
    b = problem.b.data
    yield Graph("s8s8", problem.a, [helper.make_node("MatMulInteger", ["a", "b"], ["y"])], {"b": b})
    if support.converts:
        shifted = blank(problem.a.shape, "uint8")
        # On one thread, or OpenMP's would spin beside its own.
        shift = support.repeater(support.conversion(problem.a, shifted, threads=1))
        node = helper.make_node("MatMulInteger", ["a", "b", "zero"], ["y"])
        weights = {"b": b, "zero": np.array([128], np.uint8)}
        yield Graph("u8s8", shifted, [node], weights, before=shift)


def _narrow_graph(problem: Problem, bits: int, codes: Array) -> Graph:
    row, scales = problem.row, problem.b.scales
    node = helper.make_node(
        "MatMulNBits",
        ["a", "b", "scales"],
        ["y"],
        domain="com.microsoft",
        K=row.k,
        N=row.n,
        bits=bits,
        block_size=row.format.block,
        accuracy_level=ACCURACY_INT8 if row.format.permits_int8 else ACCURACY_FP32,
    )
    weights = {"b": codes.reshape(*scales.shape, -1), "scales": scales}
    return Graph(f"{bits}-bit", problem.a, [node], weights, group=f"ORT {bits}-bit")


def _narrow_graphs(problem: Problem) -> Iterator[Graph]:
    row, codes = problem.row, problem.b.data
    graph = _narrow_graph(problem, row.format.bits, codes)
    yield graph
    if row.format.bits == 2 and row.format.permits_int8 and row.stored:
        yield replace(graph, name="2-bit, LUT", settings={"mlas.use_lut_gemm": "1"})
        # The same values in 4 bits, whose zero point is 8 and not 2.
        nibbles = unpack(np.arange(256, dtype=np.uint8)[:, None], 2) + 6
        table = (nibbles << np.arange(0, 16, 4)).sum(axis=1).astype("<u2")
        yield _narrow_graph(problem, 4, table[codes].view(np.uint8))


def _graphs(problem: Problem, support: Support) -> Iterator[Graph]:
    format = problem.row.format
    if problem.row.is_cast:
        yield Graph("Cast", problem.a, [_cast("a", "y", _type(problem.result))])
    elif format in (FP32, FP16, BF16):
        yield from _float_graphs(problem, support)
    elif format == INT8:
        yield from _int8_graphs(problem, support)
    elif format.permits_int8 or problem.row.stored:
        yield from _narrow_graphs(problem)


def _describe(name: str, array: Array) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, _type(array), array.shape)


def _placeholder(name: str, array: Array) -> TensorProto:
    """An initializer whose data comes with the session's options, which saves copying it."""
    tensor = TensorProto(name=name, data_type=_type(array), dims=array.shape)
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="memory")
    return tensor


def _value(array: Array) -> onnxruntime.OrtValue:
    """It borrows the array."""
    bits = array.view(f"u{array.itemsize}")
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, _type(array))


class Peer:
    def __init__(self, setting: Setting, support: Support) -> None:
        if setting.holds_to_avx2:
            raise UnavailableError("it cannot be held to AVX2")
        self.description = f"ONNX Runtime (ORT) {onnxruntime.__version__}"
        onnxruntime.disable_telemetry_events()
        self._support = support

    def _options(self, graph: Graph) -> onnxruntime.SessionOptions:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._support.threads
        for entry in {"session.intra_op.spin_duration_us": "1000", **graph.settings}.items():
            options.add_session_config_entry(*entry)
        return options

    def _route(self, graph: Graph, problem: Problem, cleanup: ExitStack) -> Route:
        constants = graph.weights if problem.row.stored else {}
        inputs = {"a": graph.a} | ({} if problem.row.stored else graph.weights)
        arrays = {**inputs, **constants, "y": problem.result}
        values = {name: _value(array) for name, array in arrays.items()}
        cleanup.callback(values.clear)  # keeps them until then
        body = helper.make_graph(
            graph.nodes,
            graph.name,
            [_describe(*item) for item in inputs.items()],
            [_describe("y", problem.result)],
            [_placeholder(*item) for item in constants.items()],
        )
        model = helper.make_model(body, opset_imports=OPSETS, ir_version=IR_VERSION)
        options = self._options(graph)
        if constants:
            options.add_external_initializers(list(constants), [values[x] for x in constants])
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        binding = session.io_binding()
        for name in inputs:
            binding.bind_ortvalue_input(name, values[name])
        binding.bind_ortvalue_output("y", values["y"])

        def repeat(times: int) -> None:
            for _ in range(times):
                if graph.before:
                    graph.before(1)
                session.run_with_iobinding(binding)

        # The board has a column for ONNX Runtime, so with stored weights it is always timed.
        return Route(f"ORT {graph.name}", repeat, graph.group if problem.row.stored else "")

    def routes(self, problem: Problem, cleanup: ExitStack) -> Iterator[Route]:
        for graph in _graphs(problem, self._support):
            yield self._route(graph, problem, cleanup)
