"""Numbers without a dtype are exact for a target and a comparison, and fp32 to arithmetic."""

import numpy as np
import pytest

from tests.interop.client import to_array

ODD = 2**53 + 1  # the first whole number that fp64 lacks
CASTS = [
    ("int64", [123456789, 16777217], [123456789, 16777217]),
    ("int32", [2147483647, 2.99999999, -1e10], [2147483647, 2, -(2**31)]),
    ("int64", [ODD, -ODD, 2**63 - 2, 2**64 - 1, -1.5], [ODD, -ODD, 2**63 - 2, 2**63 - 1, -1]),
    ("uint64", [2**64 - 2, -ODD, 1e30, "NaN"], [2**64 - 2, 0, 2**64 - 1, 0]),
    ("int8", [300.1, -300.1, 2**40 + 1, ODD], [127, -128, 127, 127]),
    ("fp64", [0.1, 1e300], [0.1, 1e300]),
    ("fp16", [1 + 2**-11 + 2**-40], [1 + 2**-10]),  # fp32 would make it a tie
    ("bool", [1e-60, 0], [True, False]),
]


@pytest.mark.parametrize(("dtype", "given", "expected"), CASTS)
def test_a_target_gets_them_exactly(gemmd, dtype, given, expected):
    gemmd.call("PUT", "/v1/models/m", {"steps": [{"op": "cast", "to": dtype}]})
    gemmd.call("PUT", f"/v1/tensors/w?to={dtype}", [given])
    gemmd.call("POST", "/v1/tensors/w/rows", [given])
    gemmd.call("POST", "/v1/tensors/w/rows", given)
    assert to_array(gemmd.call("GET", "/v1/tensors/w")).tolist() == [expected] * 3
    assert gemmd.compute("cast", x=given, to=dtype).tolist() == expected
    assert gemmd.compute("run", x=given, model="m").tolist() == expected


def test_an_upload_to_fp64_normalises_them_in_fp64(gemmd):
    gemmd.call("PUT", "/v1/tensors/w?to=fp64&normalize=l2", [[0.3, 0.4]])
    gemmd.call("POST", "/v1/tensors/w/rows", [0.3, 0.4])
    rows = to_array(gemmd.call("GET", "/v1/tensors/w"))
    np.testing.assert_allclose(rows, [[0.6, 0.8]] * 2, rtol=1e-15)


def test_a_wide_quantised_target_keeps_its_scale_in_fp32(gemmd):
    job = {"x": [123456789], "to": {"dtype": "int32", "scale": 0.5}}
    result = gemmd.call("POST", "/v1/cast", job)["result"]
    assert (result["data"], result["scale"]["dtype"]) == ([246913578], "fp32")


@pytest.mark.parametrize(
    ("left", "right", "order"),
    [
        (np.int32([16777217]), [16777217], 0),
        (np.int32([16777216]), [16777217], -1),
        (np.int8([1]), [1.00000001], -1),
        (np.int64([ODD]), [ODD], 0),
        (np.int64([ODD]), [ODD - 1], 1),
        (np.int64([-1]), [2**64 - 1], -1),
        (np.uint64([2**64 - 1]), [2**64 - 2], 1),
        (np.uint64([0]), [-1], 1),
        (np.float64([0.1]), [0.1], 0),
        (np.float32([0.1]), [0.1], 0),
        ([16777217], [16777216], 1),
        ([ODD], [ODD - 1], 1),
        ([0.1], [0.10000000001], -1),
    ],
)
def test_a_comparison_gets_them_exactly(gemmd, left, right, order):
    for op, truth in {"lt": order < 0, "eq": order == 0, "gt": order > 0}.items():
        assert gemmd.compute("run", x=left, steps=[{"op": op, "other": right}]) == truth
        swapped = {"op": op, "other": left, "swap": True}
        assert gemmd.compute("run", x=right, steps=[swapped]) == truth


def test_the_input_is_exact_as_an_operand_too(gemmd):
    steps = [{"op": "cast", "to": "int64"}, {"op": "eq", "other": {"var": "input"}}]
    assert gemmd.compute("run", x=[16777217, ODD], steps=steps).all()


def test_arithmetic_beside_them_stays_in_fp32(gemmd):
    for first in ({"op": "cast", "to": "int64"}, {"op": "gt", "other": 0.1}):
        for source in ({}, {"from": "input"}):
            steps = [first, {"op": "mul", "other": 0.1, **source}]
            assert gemmd.compute("run", x=[16777217], steps=steps).dtype == np.float32
