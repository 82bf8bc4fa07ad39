"""Writes small ONNX models, uploads them and runs them."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

from loadtest.service import json_body
from tests.interop.onnx_requests import array, dtype_of, tensor

NODE_TESTS = Path(onnx.__file__).parent / "backend/test/data/node"


class RefusedError(Exception):
    """gemmd blames the model or the request, with this message."""


def parse(graph, opset=21, functions="", **constants):
    """A model from ONNX's text syntax for a graph, less its name."""
    opsets = f'"" : {opset}, "com.microsoft" : 1, "ai.onnx.ml" : 3, "local" : 1'
    head = f"<ir_version: 10, opset_import: [{opsets}]>"
    model = onnx.parser.parse_model(f"{head} test {graph} {functions}")
    for name, values in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
    return model


def checked(answer):
    if answer.status in (400, 413, 422):
        raise RefusedError(answer.json()["error"])
    assert answer.status in (200, 201), answer.body
    return answer.json()


def upload(gemmd, model):
    """Takes a model or its bytes. It replaces the one before."""
    body = model if isinstance(model, bytes) else model.SerializeToString()
    return checked(gemmd.send("PUT", "/v1/models/onnx", body, expect=None))


def infer(gemmd, device="auto", /, **inputs):
    """The outputs of the model that was last uploaded, in its order."""
    tensors = {name: tensor(x) for name, x in inputs.items()}
    request = {"model": "onnx", "inputs": tensors, "encoding": "base64", "device": device}
    answer = checked(gemmd.send("POST", "/v1/run", json_body(request), expect=None))
    return [
        np.array(y["data"], object).reshape(y["shape"]) if y["dtype"] == "string" else array(y)
        for y in answer["outputs"].values()
    ]


def clamp_where_undefined(x, expected):
    """ONNX leaves a float outside an integer's range undefined. gemmd clamps it."""
    unsigned, is_integer, bits = dtype_of(expected).partition("int")
    if not is_integer or "int" in dtype_of(x):
        return expected
    low = 0 if unsigned else -(2 ** (int(bits) - 1))
    whole = np.trunc(x.astype(np.float64))
    clamped = whole.clip(low, low + 2 ** int(bits) - 1)
    return np.where(whole == clamped, expected, clamped.astype(expected.dtype))
