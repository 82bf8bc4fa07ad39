"""Binary bodies, and answers as .npy files."""

import io
import json

import numpy as np
import pytest

from loadtest.service import JSON_LENGTH

NPY = "application/x-npy"


def post(gemmd, route, job, misalign=0):
    """Sends each array of the job in the tail, and returns the answer with arrays in it."""
    tail = bytearray()

    def place(array):
        tail.extend(bytes(-len(tail) % 8) + array.tobytes())
        return {"dtype": array.dtype.name, "shape": array.shape, "offset": len(tail) - array.nbytes}

    head = json.dumps(job, default=place).encode()
    head += b" " * ((misalign - len(head)) % 8)
    answer = gemmd.send("POST", f"/v1/{route}", head + tail, headers={JSON_LENGTH: str(len(head))})
    size = int(answer.headers[JSON_LENGTH])

    def fetch(value):
        if "offset" in value:
            dtype = value["dtype"].replace("fp", "float")
            value["array"] = np.ndarray(value["shape"], dtype, answer.body, size + value["offset"])
            assert value["array"].flags.aligned
        return value

    return json.loads(answer.body[:size], object_hook=fetch)


@pytest.mark.parametrize("misalign", [0, 1, 4])
@pytest.mark.parametrize("rows", [0, 3, 700])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_binary_product_equals_numpys(gemmd, dtype, rows, misalign):
    random = np.random.default_rng(1)
    a, b = (random.integers(-4, 4, shape).astype(dtype) for shape in [(rows, 33), (33, 101)])
    answer = post(gemmd, "matmul", {"a": a, "b": b}, misalign)
    np.testing.assert_array_equal(answer["result"]["array"], a @ b, strict=True)
    assert answer["timing"]["total_us"] > 0


def test_indices_and_scales_come_in_the_tail(gemmd):
    x = np.array([[2, 10, 6]], "float16")
    top = post(gemmd, "run", {"x": x, "steps": [{"op": "top_k", "k": 3}]})
    assert top["result"]["array"].tolist() == [[10, 6, 2]]
    assert top["indices"]["array"].tolist() == [[1, 2, 0]]
    to = {"dtype": "uint8", "scale": np.array(2, "float32"), "zero_point": np.array(7, "uint8")}
    result = post(gemmd, "cast", {"x": x, "to": to})["result"]
    assert result["array"].tolist() == [[8, 12, 10]]
    assert (result["scale"]["array"], result["zero_point"]["array"]) == (2, 7)


def test_a_named_encoding_keeps_the_result_in_the_json(gemmd):
    answer = post(gemmd, "cast", {"x": np.arange(2), "to": "fp32", "encoding": "json"})
    assert answer["result"]["data"] == [0, 1]


@pytest.mark.parametrize("length", ["0", "-1", "+2", "2x", "3", "9" * 30])
def test_a_wrong_length_is_refused_in_plain_json(gemmd, length):
    answer = gemmd.send("POST", "/v1/cast", b"{}", 400, {JSON_LENGTH: length})
    assert answer.json()["field"] == JSON_LENGTH
    assert JSON_LENGTH not in answer.headers


def ask(gemmd, accept, expect=200, **job):
    body = json.dumps({"steps": [], **job}).encode()
    return gemmd.send("POST", "/v1/run", body, expect, {"Accept": accept})


@pytest.mark.parametrize("x", [1, [], [1, 0], [[1, 0, 1]], [[[]], [[]]]])
def test_numpy_loads_the_answer(gemmd, x):
    for dtype in map(np.dtype, "?bBhHiIqQefd"):
        answer = ask(gemmd, NPY, x=x, to=dtype.name)
        loaded = np.load(io.BytesIO(answer.body))
        np.testing.assert_array_equal(loaded, np.array(x, dtype), strict=True)
        assert answer.headers["Content-Type"] == NPY
        assert "compute;dur=" in answer.headers["Server-Timing"]


@pytest.mark.parametrize(
    ("job", "lost"),
    [
        ({"to": "bf16"}, "bf16"),
        ({"to": "int4"}, "int4"),
        ({"to": {"dtype": "int8", "scale": "auto"}}, "scale"),
        ({"to": {"dtype": "int8", "scale": 2}}, "scale"),
        ({"steps": [{"op": "top_k", "k": 1}], "to": "fp16"}, "indices"),
    ],
)
def test_npy_never_loses_part_of_an_answer(gemmd, job, lost):
    assert lost in ask(gemmd, NPY, 406, x=[1, 2], **job).json()["error"]
    assert "result" in ask(gemmd, f"{NPY}, application/json;q=0.1", x=[1, 2], **job).json()


def test_a_tensor_is_stored_from_a_binary_body(gemmd):
    text = b'{"dtype": "int8", "shape": [2], "offset": 0}'
    gemmd.send("PUT", "/v1/tensors/w", text + b"\0\1", headers={JSON_LENGTH: str(len(text))})
    assert gemmd.call("GET", "/v1/tensors/w?encoding=json")["data"] == [0, 1]
