"""Small ONNX files whose answers are exact, for the tests of the ways to serve one."""

import numpy as np
import onnx

from tests.interop.onnx_models import parse

W = np.float32([[1, 0], [2, -1], [0, 3]])
A, B = np.float32([[1, 2, 3], [4, 1, 0]]), np.float32([[0, 1], [1, 0]])
LABELS = np.array(['né "1"', "oui"], object)


def linear(w=W):
    """y = x @ w"""
    rows, columns = w.shape
    return parse(f"(float[n, {rows}] x) => (float[n, {columns}] y) {{ y = MatMul(x, w) }}", w=w)


def classifier():
    """Two inputs, and three outputs that are not in the order of their names."""
    graph = """(float[n, 3] a, int64[n, 2] b)
            => (float[n, 2] scores, string[n] label, int64[n] best) {
        product = MatMul(a, w)
        bias = Cast<to=1>(b)
        scores = Add(product, bias)
        best = ArgMax<axis=1, keepdims=0>(scores)
        label = Gather(labels, best)
    }"""
    return parse(graph, w=W, labels=LABELS)


def fraud_detector():
    """The manual's fraud.onnx."""
    graph = """(float[n, 3] amounts, int64[n, 2] flags) => (float[n, 2] scores, string[n] label) {
        product = MatMul(amounts, w)
        bias = Cast<to=1>(flags)
        scores = Add(product, bias)
        best = ArgMax<axis=1, keepdims=0>(scores)
        label = Gather(labels, best)
    }"""
    return parse(graph, w=W, labels=np.array(["honest", "fraud"], object))


def file_of(model):
    return model.SerializeToString()


def split_files(model, folder, location="model.onnx.data"):
    """Saves it with its weights in a second file, and returns both by name."""
    (folder / location).parent.mkdir(parents=True, exist_ok=True)
    options = {"save_as_external_data": True, "location": location, "size_threshold": 0}
    onnx.save(model, folder / "model.onnx", **options)
    return {name: (folder / name).read_bytes() for name in ("model.onnx", location)}


def assert_multiplies(gemmd, name, w=W):
    np.testing.assert_array_equal(gemmd.compute("run", model=name, x=A), A @ w, strict=True)


def product_of(gemmd, name):
    """The first stage of its plan, and the weights of that stage's first node."""
    stage = gemmd.call("GET", f"/v1/models/{name}/plan")["stages"][0]
    return stage, stage["nodes"][0]["weights"]
