"""Each node test that ships with ONNX, uploaded as a model, is right or refused for a reason."""

import re
from collections import Counter

import numpy as np
import onnx
from onnx import numpy_helper

from tests.interop.onnx_models import (
    NODE_TESTS,
    RefusedError,
    clamp_where_undefined,
    infer,
    upload,
)

# What a refusal says, and how many tests get it.
REFUSALS = {
    "operators that gemmd does not run": 435,
    "string": 6,
    "is (a sequence|an optional value)": 2,
    "training": 8,
}
RIGHT = 1314

# The expected values of narrow floats were rounded after each step.
TOLERANCES = {"float64": 1e-6, "float32": 1e-5, "float16": 2e-3, "bfloat16": 2e-2}
WRITTEN_WITH_FOUR_DIGITS = "test_averagepool_2d_ceil_last_window_starts_on_pad"


def load(folder, kind):
    count = len(list(folder.glob(f"test_data_set_0/{kind}_*.pb")))
    files = (folder / f"test_data_set_0/{kind}_{i}.pb" for i in range(count))
    return [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]


def agrees(result, expected, least_tolerance):
    if (result.dtype, result.shape) != (expected.dtype, expected.shape):
        return False
    if expected.dtype == object or "float" not in expected.dtype.name:
        return np.array_equal(result, expected)
    tolerance = max(least_tolerance, TOLERANCES.get(expected.dtype.name, 0))
    result, expected = result.astype(np.float64), expected.astype(np.float64)
    return np.allclose(result, expected, rtol=tolerance, atol=tolerance, equal_nan=True)


def verdict(gemmd, device, folder):
    model = onnx.load(folder / "model.onnx")
    try:
        upload(gemmd, model)
    except RefusedError as refusal:
        message = str(refusal)
        return next((reason for reason in REFUSALS if re.search(reason, message)), message)
    inputs, outputs = load(folder, "input"), load(folder, "output")
    if folder.name.startswith("test_cast"):
        outputs = [clamp_where_undefined(inputs[0], outputs[0])]
    names = (port.name for port in model.graph.input)
    try:
        results = infer(gemmd, device, **dict(zip(names, inputs, strict=True)))
    except RefusedError as refusal:
        return f"refused only when it ran: {refusal}"
    pairs = zip(results, outputs, strict=True)
    tolerance = 1e-4 if folder.name == WRITTEN_WITH_FOUR_DIGITS else 0
    return "right" if all(agrees(*pair, tolerance) for pair in pairs) else "differs"


def check_every_node_test(gemmd, device):
    folders = sorted(NODE_TESTS.iterdir())
    verdicts = {folder.name: verdict(gemmd, device, folder) for folder in folders}
    others = {name: each for name, each in verdicts.items() if each not in ("right", *REFUSALS)}
    assert others == {}
    assert Counter(verdicts.values()) == {"right": RIGHT, **REFUSALS}


def test_every_node_test(gemmd):
    check_every_node_test(gemmd, "cpu")


def test_every_node_test_on_a_gpu(start_on_gpu):
    check_every_node_test(start_on_gpu(), "cuda")
