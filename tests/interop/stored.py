"""The routes of stored tensors, with bodies sent as they are."""

import numpy as np

from tests.interop.client import to_array


def matrix(rows, columns, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal((rows, columns)).astype(dtype)


def put(gemmd, name, body, expect=200):
    return gemmd.send("PUT", f"/v1/tensors/{name}", body, expect).json()


def append(gemmd, name, body, expect=200):
    return gemmd.send("POST", f"/v1/tensors/{name}/rows", body, expect).json()


def get(gemmd, name):
    return gemmd.call("GET", f"/v1/tensors/{name}")


def names(gemmd):
    return [tensor["name"] for tensor in gemmd.call("GET", "/v1/tensors")["tensors"]]


def contents(gemmd):
    """Every stored tensor as JSON, by name."""
    return {name: get(gemmd, name) for name in names(gemmd)}


def assert_holds(gemmd, name, array):
    np.testing.assert_array_equal(to_array(get(gemmd, name)), array, strict=True)
