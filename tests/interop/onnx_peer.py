"""Runs a model on gemmd and on ONNX Runtime, with arrays by name going in and coming out."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import onnxruntime

from tests.interop.client import Gemmd, to_array


def outputs_of(answer):
    return {
        name: np.reshape(tensor["data"], tensor["shape"])
        if tensor["dtype"] == "string"
        else to_array(tensor)
        for name, tensor in answer["outputs"].items()
    }


def run(gemmd, model, inputs):
    return outputs_of(gemmd.call("POST", "/v1/run", {"model": model, "inputs": inputs}))


def run_together(gemmd, model, requests):
    """The answers to requests that are sent at once."""

    def send(inputs):
        with closing(Gemmd(gemmd.port)) as client:
            return client.call("POST", "/v1/run", {"model": model, "inputs": inputs})

    with ThreadPoolExecutor(len(requests)) as clients:
        return list(clients.map(send, requests))


def _as_array(output):
    """A ZipMap gives a list of dictionaries, whose keys are sorted as the classes are."""
    if isinstance(output, list):
        return np.float32([[row[key] for key in sorted(row)] for row in output])
    return output.astype(str) if output.dtype == object else output


def peer(model, optimises=True):
    """ONNX Runtime as a function, for a path or the bytes of a file."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    if not optimises:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Its quickest int8 products saturate on AVX2.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, map(_as_array, session.run(names, inputs)), strict=True))


def assert_close(found, expected, tolerance, context=""):
    """The same outputs in the same order. Floats may differ by that share of the largest."""
    assert list(found) == list(expected)
    for name, values in expected.items():
        options = {"err_msg": f"{context} {name}", "strict": values.dtype.kind != "U"}
        if values.dtype.kind == "f":
            most = tolerance * np.abs(values[np.isfinite(values)]).max(initial=0)
            np.testing.assert_allclose(found[name], values, rtol=0, atol=most, **options)
        else:
            np.testing.assert_array_equal(found[name], values, **options)


def assert_same_bits(found, expected):
    assert {name: (array.shape, array.tobytes()) for name, array in found.items()} == {
        name: (array.shape, array.tobytes()) for name, array in expected.items()
    }
