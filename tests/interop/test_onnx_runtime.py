"""Seeded random products agree with ONNX Runtime's MatMulNBits and QGemm, on every instruction set.

K is never 0 here: ONNX Runtime ignores zero points and beta in an empty product.
"""

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from tests.interop.onnx_requests import nbits_weights, qgemm, tensor

onnxruntime.disable_telemetry_events()


def reference(operator, *inputs, **attributes):
    """ONNX Runtime's output for one node. An input of None is left out."""
    names = ["" if value is None else f"input{i}" for i, value in enumerate(inputs)]
    first, *constants = [
        numpy_helper.from_array(value, name)
        for name, value in zip(names, inputs, strict=True)
        if name
    ]
    graph = helper.make_graph(
        [helper.make_node(operator, names, ["y"], domain="com.microsoft", **attributes)],
        operator,
        [helper.make_tensor_value_info(first.name, first.data_type, first.dims)],
        [helper.make_empty_tensor_value_info("y")],
        constants,
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # Without VNNI, its default uint8 x int8 kernel saturates.
    if inputs[0].dtype == np.uint8:
        options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    return session.run(None, {first.name: inputs[0]})[0]


def nbits_reference(a, b, scales, zero_points, bias, **layout):
    if layout["bits"] < 8 or zero_points is None or zero_points.dtype == np.uint8:
        return reference("MatMulNBits", a, b, scales, zero_points, None, bias, **layout)
    # It refuses float zero points at 8 bits, so their fractions are taken off here.
    fractions, whole = np.modf(zero_points)
    offsets = (fractions * scales).repeat(layout["block_size"], axis=1)[:, : layout["K"]]
    return nbits_reference(a, b, scales, whole.astype(np.uint8), bias, **layout) - a @ offsets.T


def random_codes(random, shape, dtype=np.uint8):
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def random_scales(random, shape):
    return random.uniform(0.01, 0.03, shape).astype(np.float32)


def rounded_to_int8(a):
    """What "precision": "int8" makes of each row."""
    scales = np.abs(a).max(axis=1, keepdims=True) / np.float32(127)
    return np.rint(a / scales) * scales


@pytest.mark.parametrize("zeros", ["default", "packed", "float"])
@pytest.mark.parametrize(
    ("block_size", "depth"),
    [(16, 7), (16, 80), (32, 256), (32, 77), (64, 321), (128, 1152), (128, 200), (256, 700)],
)
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_matmul_nbits(every_isa, bits, block_size, depth, zeros):
    random = np.random.default_rng([bits, block_size, depth])
    columns, blocks = int(random.integers(1, 150)), -(-depth // block_size)
    # The padding is as random as the codes, and must not be read.
    b = random_codes(random, (columns, blocks, block_size * bits // 8))
    scales = random_scales(random, (columns, blocks)) * random.choice(np.float32([-1, 1]), blocks)
    zero_points = {
        "default": None,
        "packed": random_codes(random, (columns, -(-blocks * bits // 8))),
        "float": random.uniform(0, 2**bits - 1, (columns, blocks)).astype(np.float32),
    }[zeros]
    bias = random.standard_normal(columns, np.float32)
    a = random.standard_normal((random.integers(2, 70), depth), np.float32)
    layout = {"K": depth, "N": columns, "bits": bits, "block_size": block_size}
    weights = nbits_weights(b, scales, zero_points, **layout)
    # Far less than one wrong code would add.
    tolerance = 1e-6 * 2**bits * np.abs(scales).max() * np.linalg.norm(a, axis=1).max()
    # Float zero points that are constant along K have no int8 kernel.
    rounded = a if zeros == "float" and blocks == 1 else rounded_to_int8(a)

    for precision, seen in (("full", a), ("int8", rounded)):
        expected = nbits_reference(seen, b, scales, zero_points, bias, **layout)
        options = {"c": bias, "trans_b": True, "precision": precision}
        for isa, gemmd in every_isa.items():
            for operand in (weights, gemmd.store("w", weights)):
                many = gemmd.compute("matmul", a=tensor(a), b=operand, **options)
                one = gemmd.compute("matmul", a=tensor(a[:1]), b=operand, **options)
                where = f"{isa}, {precision}"
                np.testing.assert_allclose(many, expected, 1e-6, tolerance, err_msg=where)
                np.testing.assert_array_equal(one, many[:1], where, strict=True)


@pytest.mark.parametrize("requantise", [False, True])
@pytest.mark.parametrize("per_column", [False, True])
@pytest.mark.parametrize(
    ("a_dtype", "b_dtype"), [("uint8", "uint8"), ("uint8", "int8"), ("int8", "int8")]
)
@pytest.mark.parametrize("seed", range(4))
def test_qgemm(every_isa, seed, a_dtype, b_dtype, per_column, requantise):
    random = np.random.default_rng([seed, per_column, requantise])
    rows, columns, depth = (1 if seed == 0 else random.integers(2, 40)), *random.integers(2, 300, 2)
    attributes = {"transA": seed & 1, "transB": seed >> 1, "alpha": [1.0, 0.75, 1.0, 2.5][seed]}
    a = random_codes(random, (depth, rows) if attributes["transA"] else (rows, depth), a_dtype)
    b = random_codes(
        random, (columns, depth) if attributes["transB"] else (depth, columns), b_dtype
    )
    b_shape = (columns,) if per_column else ()
    inputs = [a, random_scales(random, ()), random_codes(random, (), a_dtype)]
    inputs += [b, random_scales(random, b_shape), random_codes(random, b_shape, b_dtype)]
    inputs.append(random.integers(-50_000, 50_000, columns, np.int32))
    expected = reference("QGemm", *inputs, **attributes)
    if requantise:
        # A scale at which the largest results saturate.
        inputs += [np.array(np.abs(expected).max() / 200), random_codes(random, (), a_dtype)]
        from_tie = np.abs(expected / inputs[-2] % 1 - 0.5)
        expected = reference("QGemm", *inputs, **attributes)

    for isa, gemmd in every_isa.items():
        [result] = qgemm(gemmd, *inputs, **attributes)
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        if requantise:
            # It merges the three scales into one, which can tip a value that is all but a tie.
            assert (np.abs(result.astype(int) - expected) <= (from_tie < 1e-4)).all(), isa
        else:
            np.testing.assert_allclose(result, expected, rtol=5e-7, err_msg=isa)
