"""ONNX Runtime's CPU provider. Weights are initializers, which it packs once."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import onnxruntime
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from loadtest.scoreboard.peers import Route
from loadtest.scoreboard.rows import FP16, INT8, Array, Format, Problem, aligned


@dataclass(frozen=True)
class Graph:
    """Nodes that lead from the input "a" to the output "y"."""

    name: str
    a: Array
    nodes: list[NodeProto]
    initializers: dict[str, Array]


def fp16_graphs(problem: Problem) -> Iterator[Graph]:
    yield Graph(
        "fp16", problem.a, [helper.make_node("MatMul", ["a", "b"], ["y"])], {"b": problem.b}
    )
    nodes = [
        helper.make_node("Cast", ["a"], ["wide"], to=TensorProto.FLOAT),
        helper.make_node("MatMul", ["wide", "b"], ["product"]),
        helper.make_node("Cast", ["product"], ["y"], to=TensorProto.FLOAT16),
    ]
    yield Graph("fp32 weights", problem.a, nodes, {"b": problem.b.astype(np.float32)})


def int8_graphs(problem: Problem) -> Iterator[Graph]:
    signed = helper.make_node("MatMulInteger", ["a", "b"], ["y"])
    yield Graph("s8 x s8", problem.a, [signed], {"b": problem.b})
    # x86 multiplies unsigned by signed bytes. The shift is done here, outside the timing.
    shifted = (problem.a.astype(np.int16) + 128).astype(np.uint8)
    unsigned = helper.make_node("MatMulInteger", ["a", "b", "zero"], ["y"])
    yield Graph("u8 x s8", shifted, [unsigned], {"b": problem.b, "zero": np.array(128, np.uint8)})


GRAPHS: dict[Format, Callable[[Problem], Iterator[Graph]]] = {FP16: fp16_graphs, INT8: int8_graphs}


def _describe(name: str, array: Array) -> ValueInfoProto:
    dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, dtype, array.shape)


def _model(graph: Graph, output: Array) -> ModelProto:
    initializers = [
        numpy_helper.from_array(data, name) for name, data in graph.initializers.items()
    ]
    body = helper.make_graph(
        graph.nodes, graph.name, [_describe("a", graph.a)], [_describe("y", output)], initializers
    )
    return helper.make_model_gen_version(body, opset_imports=[helper.make_opsetid("", 21)])


class OnnxRuntime:
    def __init__(self, threads: int) -> None:
        self.description = f"ONNX Runtime (ORT) {onnxruntime.__version__}"
        onnxruntime.disable_telemetry_events()
        self._options = onnxruntime.SessionOptions()
        self._options.intra_op_num_threads = threads

    def _route(self, graph: Graph, output: Array) -> Route:
        session = onnxruntime.InferenceSession(
            _model(graph, output).SerializeToString(), self._options, ["CPUExecutionProvider"]
        )
        binding = session.io_binding()
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(x) for x in (aligned(graph.a), output)]
        binding.bind_ortvalue_input("a", values[0])
        binding.bind_ortvalue_output("y", values[1])

        def run() -> None:
            session.run_with_iobinding(binding)

        # It also keeps `values` alive: the binding only borrows their arrays.
        def result() -> Array:
            run()
            return np.asarray(values[1].numpy())

        return Route(f"ORT, {graph.name}", run, result)

    def routes(self, problem: Problem, cleanup: ExitStack) -> Iterator[Route]:
        if graphs := GRAPHS.get(problem.row.format):
            for graph in graphs(problem):
                yield self._route(graph, problem.blank_result())
