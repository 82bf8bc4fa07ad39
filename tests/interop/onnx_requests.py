"""ONNX operators as gemmd requests.

An operator is a function of the client, the node's inputs and its attributes, by their ONNX names.
It returns the outputs that gemmd has a counterpart for.
"""

import base64
from functools import partial

import numpy as np
from onnx import TensorProto, helper, numpy_helper

DTYPES = {
    TensorProto.DOUBLE: "fp64",
    TensorProto.FLOAT: "fp32",
    TensorProto.FLOAT16: "fp16",
    TensorProto.BFLOAT16: "bf16",
    TensorProto.FLOAT8E4M3FN: "fp8e4m3",
    TensorProto.FLOAT8E5M2: "fp8e5m2",
    TensorProto.FLOAT8E4M3FNUZ: "fp8e4m3fnuz",
    TensorProto.FLOAT8E5M2FNUZ: "fp8e5m2fnuz",
    TensorProto.FLOAT8E8M0: "fp8e8m0",
    TensorProto.FLOAT4E2M1: "fp4e2m1",
    TensorProto.BOOL: "bool",
} | {
    TensorProto.DataType.Value(name.upper()): name
    for bits in (64, 32, 16, 8, 4, 2)
    for name in (f"int{bits}", f"uint{bits}")
}
ONNX_TYPES = {name: code for code, name in DTYPES.items()}


def dtype_of(array):
    return DTYPES[helper.np_dtype_to_tensor_dtype(array.dtype)]


def tensor(array, **fields):
    """ONNX's own bytes for the array, so that ONNX decides how 4- and 2-bit values are packed."""
    if array is None:
        return None
    data = base64.b64encode(numpy_helper.from_array(array).raw_data).decode()
    return {"dtype": dtype_of(array), "shape": array.shape, "data": data, **fields}


def array(answer):
    return numpy_helper.to_array(
        TensorProto(
            data_type=ONNX_TYPES[answer["dtype"]],
            dims=answer["shape"],
            raw_data=base64.b64decode(answer["data"]),
        )
    )


def job(gemmd, route, **fields):
    return [array(gemmd.call("POST", f"/v1/{route}", fields)["result"])]


def run(gemmd, x, *steps):
    return job(gemmd, "run", x=tensor(x), steps=steps)


def gemm(gemmd, a, b, c=None, *, alpha=1, beta=1, transA=0, transB=0):
    options = {"alpha": alpha, "beta": beta, "trans_a": bool(transA), "trans_b": bool(transB)}
    return job(gemmd, "matmul", a=tensor(a), b=tensor(b), c=tensor(c), **options)


def quantisation(scale, zero_point, axis):
    return {"scale": tensor(scale), "zero_point": tensor(zero_point), "axis": axis}


def matmul_integer(gemmd, a, b, a_zero=None, b_zero=None):
    a = tensor(a, **quantisation(None, a_zero, -2))
    b = tensor(b, **quantisation(None, b_zero, -1))
    return job(gemmd, "matmul", a=a, b=b, to="int32")


def qlinear_matmul(gemmd, a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero):
    a = tensor(a, **quantisation(a_scale, a_zero, -2))
    b = tensor(b, **quantisation(b_scale, b_zero, -1))
    to = {"dtype": dtype_of(y_zero), **quantisation(y_scale, y_zero, None)}
    return job(gemmd, "matmul", a=a, b=b, to=to)


def qgemm(
    gemmd, a, a_scale, a_zero, b, b_scale, b_zero, c=None, y_scale=None, y_zero=None, **attributes
):
    trans_a, trans_b = bool(attributes.get("transA")), bool(attributes.get("transB"))
    a = tensor(a, **quantisation(a_scale, a_zero, None))
    b = tensor(b, **quantisation(b_scale, b_zero, 0 if trans_b else 1))
    to = None
    if y_scale is not None:
        to = {"dtype": dtype_of(y_zero), **quantisation(y_scale, y_zero, None)}
    alpha = attributes.get("alpha", 1)  # QGemm's multiplies C too
    options = {"alpha": alpha, "beta": alpha, "trans_a": trans_a, "trans_b": trans_b}
    return job(gemmd, "matmul", a=a, b=b, c=tensor(c), to=to, **options)


def nbits_weights(b, scales, zero_points=None, *, K, N, bits, block_size):
    """MatMulNBits' weights, byte for byte, as a `b` for "trans_b": true."""

    def padded(rows, columns):
        packed = {"dtype": f"uint{bits}", "shape": [N, columns], "row_bytes": rows.size // N}
        return tensor(rows) | packed

    scales = scales.reshape(N, -1)
    if zero_points is None:
        zero_point = 2 ** (bits - 1)
    elif zero_points.dtype == np.uint8:
        zero_point = padded(zero_points, scales.shape[1])
    else:
        zero_point = tensor(zero_points.reshape(N, -1))
    blocks = {"scale": tensor(scales), "zero_point": zero_point, "block": [1, block_size]}
    return padded(b, K) | blocks


def cast(gemmd, x, *, to, saturate=1, round_mode=b"up"):
    assert round_mode == b"up"
    return job(gemmd, "cast", x=tensor(x), to={"dtype": DTYPES[to], "saturate": bool(saturate)})


def cast_like(gemmd, x, like, **attributes):
    return cast(gemmd, x, to=ONNX_TYPES[dtype_of(like)], **attributes)


def linear_quantisation(x, scale, zero_point, axis=1, block_size=0):
    if not block_size:
        return quantisation(scale, zero_point, axis if scale.size > 1 else None)
    block = [1] * x.ndim
    block[axis] = block_size
    return quantisation(scale, zero_point, None) | {"block": block}


def quantize_linear(gemmd, x, scale, zero_point=None, *, output_dtype=TensorProto.UINT8, **layout):
    dtype = DTYPES[output_dtype] if zero_point is None else dtype_of(zero_point)
    to = {"dtype": dtype, **linear_quantisation(x, scale, zero_point, **layout)}
    return job(gemmd, "cast", x=tensor(x), to=to)


def dequantize_linear(gemmd, x, scale, zero_point=None, **layout):
    quantised = tensor(x, **linear_quantisation(x, scale, zero_point, **layout))
    return job(gemmd, "cast", x=quantised, to=dtype_of(scale))


def dynamic_quantize_linear(gemmd, x):
    to = {"dtype": "uint8", "scale": "auto", "block": x.shape}
    y = gemmd.call("POST", "/v1/cast", {"x": tensor(x), "to": to})["result"]
    return [array(y), array(y["scale"]).reshape(()), array(y["zero_point"]).reshape(())]


def top_k(gemmd, x, k, *, axis=-1, largest=1, sorted=1):
    step = {"op": "top_k", "k": k.item(), "largest": bool(largest)}
    answer = gemmd.call("POST", "/v1/run", {"x": tensor(x.swapaxes(axis, -1)), "steps": [step]})
    return [array(answer[key]).swapaxes(axis, -1) for key in ("result", "indices")]


def binary(op, gemmd, x, *others):
    """Min and Max take any number of inputs. With only one, it is its own operand."""
    return run(gemmd, x, *({"op": op, "other": tensor(other)} for other in others or [x]))


def activation(op, gemmd, x):
    return run(gemmd, x, {"op": op})


def gelu(gemmd, x, *, approximate=b"none"):
    return activation("gelu_tanh" if approximate == b"tanh" else "gelu", gemmd, x)


def softmax(gemmd, x, *, axis=-1):
    return [y.swapaxes(axis, -1) for y in run(gemmd, x.swapaxes(axis, -1), {"op": "softmax"})]


def layer_normalization(gemmd, x, scale, bias, *, axis=-1, epsilon=1e-5):
    weight, bias = tensor(scale.ravel()), tensor(bias.ravel())
    step = {"op": "layer_norm", "weight": weight, "bias": bias, "epsilon": epsilon}
    return [y.reshape(x.shape) for y in run(gemmd, x.reshape(*x.shape[:axis], -1), step)]


BINARY_OPS = {name: name.lower() for name in ("Add", "Sub", "Mul", "Div", "Min", "Max")} | {
    "Equal": "eq",
    "Less": "lt",
    "LessOrEqual": "le",
    "Greater": "gt",
    "GreaterOrEqual": "ge",
}
OPERATORS = {
    "Gemm": gemm,
    "MatMul": gemm,
    "MatMulInteger": matmul_integer,
    "QLinearMatMul": qlinear_matmul,
    "Cast": cast,
    "CastLike": cast_like,
    "QuantizeLinear": quantize_linear,
    "DequantizeLinear": dequantize_linear,
    "DynamicQuantizeLinear": dynamic_quantize_linear,
    "TopK": top_k,
    "Gelu": gelu,
    "Softmax": softmax,
    "LayerNormalization": layer_normalization,
    **{name: partial(activation, name.lower()) for name in ("Relu", "Sigmoid", "Tanh")},
    **{name: partial(binary, op) for name, op in BINARY_OPS.items()},
}
