"""The routes of stored tensors, with bodies sent as they are."""

import base64
import json

import numpy as np

from tests.interop.client import to_array


def matrix(rows, columns, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal((rows, columns)).astype(dtype)


def put(gemmd, name, body, expect=200):
    return gemmd.send("PUT", f"/v1/tensors/{name}", body, expect).json()


def append(gemmd, name, body, expect=200):
    return gemmd.send("POST", f"/v1/tensors/{name}/rows", body, expect).json()


def load(gemmd, name, steps, files, expect=200):
    """KServe's load of a model, with the bodies of its tensors by name."""
    parameters = {f"file:1/{key}": base64.b64encode(body).decode() for key, body in files.items()}
    parameters["config"] = json.dumps({"steps": steps})
    path = f"/v2/repository/models/{name}/load"
    return gemmd.call("POST", path, {"parameters": parameters}, expect)


def times(name, **fields):
    """The step that multiplies by a stored tensor."""
    return {"op": "matmul", "b": {"ref": name}, **fields}


def get(gemmd, name):
    return gemmd.call("GET", f"/v1/tensors/{name}")


def names(gemmd):
    return [tensor["name"] for tensor in gemmd.call("GET", "/v1/tensors")["tensors"]]


def contents(gemmd):
    """Every stored tensor as JSON, by name."""
    return {name: get(gemmd, name) for name in names(gemmd)}


def assert_holds(gemmd, name, array):
    np.testing.assert_array_equal(to_array(get(gemmd, name)), array, strict=True)
