"""The node tests that ship with ONNX pass as step lists too, on every instruction set."""

from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.interop.onnx_models import NODE_TESTS, clamp_where_undefined
from tests.interop.onnx_requests import DTYPES, OPERATORS

# The others must match bit for bit.
INEXACT = {"Gemm", "MatMul", "Gelu", "Sigmoid", "Tanh", "Softmax", "LayerNormalization"}


def find_cases():
    """Every graph of one node that has our operators and our dtypes, by its test's name."""
    for model in sorted(NODE_TESTS.glob("*/model.onnx")):
        graph = onnx.load(model).graph
        types = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
        if len(graph.node) == 1 and graph.node[0].op_type in OPERATORS and types <= DTYPES.keys():
            yield model.parent.name, graph.node[0]


CASES = dict(find_cases())


def load(name, kind, count):
    files = sorted((NODE_TESTS / name).glob(f"test_data_set_0/{kind}_*.pb"))
    return [numpy_helper.to_array(onnx.load_tensor(file)) for file in files[:count]]


def bit_patterns(values):
    """All NaNs count as one."""
    return np.where(np.isnan(values), 0, values.view(f"u{values.itemsize}")), np.isnan(values)


@pytest.mark.parametrize("name", CASES)
def test_node(every_isa, name):
    node = CASES[name]
    inputs, outputs = load(name, "input", len(node.input)), load(name, "output", len(node.output))
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    if node.op_type in ("Cast", "CastLike"):
        outputs = [clamp_where_undefined(inputs[0], outputs[0])]
    if node.op_type == "LayerNormalization":
        outputs = outputs[:1]  # the optional Mean and InvStdDev are for training
    for isa, gemmd in every_isa.items():
        results = OPERATORS[node.op_type](gemmd, *inputs, **attributes)
        for result, expected in zip(results, outputs, strict=True):
            assert (result.dtype, result.shape) == (expected.dtype, expected.shape), isa
            if node.op_type in INEXACT:
                np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-6, err_msg=isa)
            else:
                np.testing.assert_equal(bit_patterns(result), bit_patterns(expected), isa)


def test_no_case_has_vanished():
    assert Counter(node.op_type for node in CASES.values()) == {
        "Gemm": 11,
        "MatMul": 7,
        "MatMulInteger": 1,
        "QLinearMatMul": 8,
        "Cast": 116,  # 56 of them are CastLike's, expanded
        "CastLike": 56,
        "QuantizeLinear": 13,
        "DequantizeLinear": 14,
        "DynamicQuantizeLinear": 3,
        "TopK": 7,
        "Add": 8,
        "Sub": 9,
        "Mul": 9,
        "Div": 10,
        "Min": 14,
        "Max": 14,
        "Equal": 8,
        "Less": 8,
        "LessOrEqual": 8,
        "Greater": 8,
        "GreaterOrEqual": 8,
        "Relu": 1,
        "Gelu": 4,
        "Sigmoid": 2,
        "Tanh": 2,
        "Softmax": 7,
        "LayerNormalization": 19,
    }
