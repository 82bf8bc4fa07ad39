"""Every value of the floats of a byte or less is what ml_dtypes and ONNX take it to be."""

import json

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper

from tests.interop.onnx_models import infer, parse, upload
from tests.interop.onnx_requests import array, tensor

# Ours, ml_dtypes' and safetensors' names.
FORMATS = {
    "fp8e4m3": (ml_dtypes.float8_e4m3fn, "F8_E4M3"),
    "fp8e5m2": (ml_dtypes.float8_e5m2, "F8_E5M2"),
    "fp8e4m3fnuz": (ml_dtypes.float8_e4m3fnuz, "F8_E4M3FNUZ"),
    "fp8e5m2fnuz": (ml_dtypes.float8_e5m2fnuz, "F8_E5M2FNUZ"),
    "fp8e8m0": (ml_dtypes.float8_e8m0fnu, "F8_E8M0"),
    "fp4e2m1": (ml_dtypes.float4_e2m1fn, "F4"),
}
SIGNED = [name for name in FORMATS if name != "fp8e8m0"]


@pytest.fixture(scope="module")
def gemmd(serve):
    with serve() as client:
        yield client


def every_value(name):
    return np.arange(16 if name == "fp4e2m1" else 256, dtype=np.uint8).view(FORMATS[name][0])


def around(values):
    """With the fp32 on either side of each."""
    return np.concatenate([np.nextafter(values, -np.inf), values, np.nextafter(values, np.inf)])


def cast(gemmd, x, to):
    return array(gemmd.call("POST", "/v1/cast", {"x": tensor(x), "to": to})["result"])


@np.errstate(invalid="ignore")
def assert_same(found, expected):
    """Zeros have signs, and NaNs are all alike."""
    assert found.dtype == expected.dtype
    found, expected = (np.nan_to_num(x.astype("f8"), nan=1e99) for x in (found, expected))
    np.testing.assert_equal(found.view("u8"), expected.view("u8"))


@pytest.mark.parametrize("name", FORMATS)
def test_every_value_decodes(every_isa, name):
    for gemmd in every_isa.values():
        assert_same(cast(gemmd, every_value(name), "fp32"), every_value(name).astype(np.float32))


@pytest.mark.parametrize("name", SIGNED)
def test_every_value_and_midpoint_encodes(every_isa, name):
    dtype, values = FORMATS[name][0], every_value(name).astype(np.float32)
    values = np.unique(values[np.isfinite(values)])
    beyond = np.outer(np.linspace(1, 1.5, 61, dtype=np.float32), values[[0, -1]]).ravel()
    x = np.concatenate([around(values), around((values[1:] + values[:-1]) / 2), beyond])
    x = np.append(x, np.float32([np.inf, -np.inf, np.nan, -0.0]))
    for gemmd in every_isa.values():
        assert_same(cast(gemmd, x, {"dtype": name, "saturate": False}), x.astype(dtype))
        assert_same(cast(gemmd, x, name), x.clip(values[0], values[-1]).astype(dtype))


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_powers_round_as_onnx_has_it(gemmd, mode, saturate):
    powers = every_value("fp8e8m0").astype(np.float32)[2:-2]
    x = np.concatenate([around(powers), around(powers * np.float32(1.5))])
    node = f'y = Cast<to=24, round_mode="{mode}", saturate={saturate}>(x)'
    upload(gemmd, parse(f"(float[n] x) => (float8e8m0[n] y) {{ {node} }}", opset=24))
    assert_same(infer(gemmd, x=x)[0], numpy_helper.to_float8e8m0(x, bool(saturate), mode))
    (ends,) = infer(gemmd, x=np.float32([0, 2**-130, 1.25 * 2**127, np.inf, np.nan]))
    assert ends.view(np.uint8).tolist() == ([0, 0, 254, 254, 255] if saturate else [255] * 5)


@pytest.mark.parametrize("name", FORMATS)
def test_every_value_survives_numbers_and_safetensors(gemmd, name):
    values = every_value(name)
    data = numpy_helper.from_array(values).raw_data
    entry = {"dtype": FORMATS[name][1], "shape": values.shape, "data_offsets": [0, len(data)]}
    header = json.dumps({"w": entry}).encode()
    gemmd.send("PUT", "/v1/tensors/file", len(header).to_bytes(8, "little") + header + data)
    numbers = gemmd.call("GET", "/v1/tensors/file/w?encoding=json")
    job = {"x": {key: numbers[key] for key in ("dtype", "data")}, "encoding": "base64"}
    job["to"] = {"dtype": name, "saturate": False}
    assert_same(array(gemmd.call("POST", "/v1/cast", job)["result"]), values)


@pytest.mark.parametrize(("scales", "block"), [("fp8e8m0", 32), ("fp8e4m3", 16)])
def test_microscaled_weights(every_isa, scales, block):
    random = np.random.default_rng(0)
    a, codes = (
        random.normal(size=(5, 96)).astype("f4"),
        random.choice(every_value("fp4e2m1"), (7, 96)),
    )
    scale = random.uniform(0.1, 9, (7, 96 // block)).astype(FORMATS[scales][0])
    expected = a @ (codes.astype("f8") * scale.astype("f8").repeat(block, 1)).T
    job = {
        "a": tensor(a),
        "b": tensor(codes, scale=tensor(scale), block=[1, block]),
        "trans_b": True,
    }
    for gemmd in every_isa.values():
        found = array(gemmd.call("POST", "/v1/matmul", job)["result"])
        np.testing.assert_allclose(found, expected, atol=1e-6 * np.abs(expected).max())


@pytest.mark.parametrize("name", SIGNED)
def test_quantising_fits_a_scale(gemmd, name):
    x = np.random.default_rng(0).normal(size=(3, 5)).astype(np.float32)
    job = {"x": tensor(x), "to": {"dtype": name, "scale": "auto"}}
    result = gemmd.call("POST", "/v1/cast", job)["result"]
    scale = np.abs(x).max(1, keepdims=True) / np.float32(ml_dtypes.finfo(FORMATS[name][0]).max)
    assert_same(array(result), (x / scale).astype(FORMATS[name][0]))


def test_nothing_is_quantised_to_powers(gemmd):
    job = {"x": [1, -1], "to": {"dtype": "fp8e8m0", "scale": "auto"}}
    assert "takes no scale" in gemmd.call("POST", "/v1/cast", job, 400)["error"]
