"""The error bounds and kernel choices of docs/numerics.md hold. `-s` prints the errors found."""

import math

import numpy as np
import pytest

ROUNDOFF = 2.0**-24


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


ACTIVATIONS = {
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "silu": lambda x: x * sigmoid(x),
    "gelu": lambda x: x / 2 * np.vectorize(math.erfc)(-x / math.sqrt(2)),
    "gelu_tanh": lambda x: x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
}
# In units in the last place: for x >= -1, for x >= -4, and for all x.
BOUNDS = {
    "sigmoid": (4, 4, 4),
    "tanh": (4, 4, 4),
    "silu": (4, 4, 4),
    "gelu": (8, 16, 128),
    "gelu_tanh": (8, 32, 256),
}
# Below this, a result may come from an exponential that was flushed to 0.
TINY = 2.0**-119


@pytest.mark.parametrize("op", ACTIVATIONS)
def test_activation(every_isa, op):
    spread = np.arange(0, 2**32, 16381, dtype=np.uint32).view(np.float32)
    x = np.concatenate([spread[np.isfinite(spread)], np.linspace(-16, 16, 500_000, dtype="f4")])
    exact = ACTIVATIONS[op](x.astype(np.float64))
    tiny = np.abs(exact) < TINY
    last_place = np.ldexp(1.0, np.frexp(np.maximum(np.abs(exact), TINY))[1] - 24)
    for isa, gemmd in every_isa.items():
        error = np.abs(gemmd.compute("run", x=x, steps=[{"op": op}]) - exact)
        worst = [(error / last_place)[~tiny & (x >= low)].max() for low in (-1, -4, -np.inf)]
        print(op, isa, np.round(worst, 1))
        assert np.less_equal(worst, BOUNDS[op]).all(), isa
        assert error[tiny].max() < TINY, isa


@pytest.mark.parametrize("precision", ["full", "int8"])
@pytest.mark.parametrize("depth", [1, 3, 64, 1000])
def test_a_sum(every_isa, depth, precision):
    random = np.random.default_rng(depth)
    a = random.standard_normal((9, depth), np.float32)
    codes = random.integers(-128, 128, (depth, 50), np.int8)
    scale = random.uniform(0.5, 2, (1, 50)).astype(np.float32)
    b = codes * scale.astype(np.float64)
    bound = (depth + 2) * ROUNDOFF * (np.abs(a) @ np.abs(b))
    if precision == "int8":
        bound += np.abs(a).max(axis=1, keepdims=True) / 254 * np.abs(b).sum(axis=0)
    weights = {"dtype": "int8", "data": codes.tolist(), "scale": scale}
    for isa, gemmd in every_isa.items():
        result = gemmd.compute("matmul", a=a, b=weights, precision=precision)
        assert (np.abs(result - a.astype(np.float64) @ b) <= bound).all(), isa


def matrix(dtype, block=None, **fields):
    if block:
        fields |= {"block": block, "scale": np.ones((48 // block[0], 48 // block[1]), np.float32)}
    return {"dtype": dtype, "data": np.ones((48, 48), int).tolist(), **fields}


@pytest.mark.parametrize(
    ("a", "b", "precision", "arithmetic"),
    [
        (matrix("int8"), matrix("bf16"), "bf16", "fp32"),
        (matrix("fp16"), matrix("uint2", [16, 1]), "full", "fp32"),
        (matrix("fp16"), matrix("uint2", [16, 1]), "int8", "int8"),
        (matrix("fp32"), matrix("int8", [48, 1]), "int8", "int8"),
        (matrix("fp32"), matrix("uint4", [24, 1]), "int8", "fp32"),
        (matrix("uint8", [1, 48]), matrix("int4", [48, 1]), "full", "int8"),
        (matrix("fp64"), matrix("int8"), "int8", "fp64"),
        (matrix("int16"), matrix("int8"), "full", "int64"),
        (matrix("int32", scale=1), matrix("int32"), "full", "fp64"),
    ],
)
def test_the_documented_arithmetic_runs(gemmd, a, b, precision, arithmetic):
    answer = gemmd.call("POST", "/v1/matmul", {"a": a, "b": b, "precision": precision})
    assert answer["kernel"].split()[1] == arithmetic
    np.testing.assert_allclose(answer["result"]["data"], 48, rtol=1e-6)
