"""Files as numpy and safetensors write them, converted on the way in and grown by rows."""

import io
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from safetensors.numpy import save

from tests.interop.client import Gemmd, npy, to_array
from tests.interop.stored import append, assert_holds, get, matrix, names, put

# Past one batch of the intake, and past one chunk of a conversion.
MANY_ROWS, COLUMNS = 45_001, 99

LAYOUTS = {
    "plain": lambda array: array,
    "fortran": np.asfortranarray,
    "big-endian": lambda array: array.astype(">f4"),
    "float64": lambda array: array.astype(np.float64),
}

# Each query, and the fields of a job that must give the same bits.
NORMALIZE = [{"op": "l2_normalize"}]
CONVERSIONS = {
    "to=float16": {"steps": [], "to": "fp16"},
    "normalize=l2": {"steps": NORMALIZE},
    "normalize=l2&quantize=int8": {"steps": NORMALIZE, "to": {"dtype": "int8", "scale": "auto"}},
    "quantize=uint4&block=1,32": {
        "steps": [],
        "to": {"dtype": "uint4", "scale": "auto", "block": [1, 32]},
    },
    "quantize=uint2&block=3,50": {
        "steps": [],
        "to": {"dtype": "uint2", "scale": "auto", "block": [3, 50]},
    },
}


@pytest.fixture(params=["memory", "disk"])
def gemmd(request, start, tmp_path):
    return start("--max-body", "1M", *(["--data-dir", tmp_path] if request.param == "disk" else []))


@pytest.mark.parametrize("rows", [3, MANY_ROWS])
def test_npy_in_every_layout(gemmd, rows):
    array = matrix(rows, COLUMNS)
    for name, layout in LAYOUTS.items():
        assert put(gemmd, name, npy(layout(array)))["shape"] == [rows, COLUMNS]
        assert_holds(gemmd, name, array.astype(np.float64) if name == "float64" else array)


def test_a_chunked_upload_comes_back_as_npy(gemmd):
    file = npy(matrix(MANY_ROWS, COLUMNS))
    put(gemmd, "w", (file[at : at + 3001] for at in range(0, len(file), 3001)))
    body = gemmd.send("GET", "/v1/tensors/w", headers={"Accept": "application/x-npy"}).body
    np.testing.assert_array_equal(np.load(io.BytesIO(body)), np.load(io.BytesIO(file)))


@pytest.mark.parametrize("rows", [3, MANY_ROWS])
@pytest.mark.parametrize("query", ["", "?to=fp16"])
def test_only_the_float_matrices_of_a_file_are_converted(gemmd, rows, query):
    weight = matrix(rows, COLUMNS)
    tensors = {"a/weight": weight, "bias": weight[0], "ids": np.arange(6).reshape(2, 3)}
    answer = put(gemmd, f"m{query}", save(tensors, {"format": "pt"}))
    assert answer == get(gemmd, "m")
    assert [tensor["name"] for tensor in answer["tensors"]] == [f"m/{key}" for key in tensors]
    tensors["a/weight"] = weight.astype(np.float16) if query else weight
    for key, array in tensors.items():
        assert_holds(gemmd, f"m/{key}", array)
    assert gemmd.compute("cast", x={"ref": "m/ids"}, to="int8").tolist() == [[0, 1, 2], [3, 4, 5]]

    assert append(gemmd, "m/a/weight", npy(weight[:1]))["first_index"] == rows
    assert append(gemmd, "m/ids", npy(np.arange(3)))["shape"] == [3, 3]
    assert "all of" in gemmd.call("DELETE", "/v1/tensors/m/ids", expect=400)["error"]
    gemmd.call("DELETE", "/v1/tensors/m")
    assert names(gemmd) == []


@pytest.mark.parametrize("query", CONVERSIONS)
def test_uploads_and_appends_convert_as_a_job_does(gemmd, query):
    array = matrix(MANY_ROWS, COLUMNS)
    put(gemmd, "raw", npy(array))
    expected = gemmd.call("POST", "/v1/run", {"x": {"ref": "raw"}, **CONVERSIONS[query]})["result"]
    put(gemmd, f"whole?{query}", npy(array))
    assert get(gemmd, "whole") == expected

    put(gemmd, f"grown?{query}", npy(array[:7]))
    if "block=3" in query:
        assert "share a scale" in append(gemmd, "grown", npy(array[7:]), 400)["error"]
        return
    assert append(gemmd, "grown", json.dumps(array[7].tolist()).encode())["first_index"] == 7
    assert append(gemmd, "grown", npy(array[8:]))["first_index"] == 8
    assert get(gemmd, "grown") == expected


@pytest.mark.parametrize("query", ["quantize=int8", "normalize=l2&quantize=uint4&block=1,32"])
def test_an_index_may_start_empty_and_is_searched_as_it_grows(gemmd, query):
    array = matrix(40, COLUMNS)
    put(gemmd, f"w?{query}", npy(array[:0]))
    for index, row in enumerate(array):
        append(gemmd, "w", npy(row))
        scores = gemmd.compute("matmul", a=row, b={"ref": "w"}, trans_b=True)
        assert scores.argmax() == index


def test_concurrent_appends_get_their_own_rows(gemmd):
    put(gemmd, "w?to=fp16", npy(np.zeros((0, 4))))

    def add(value):
        with closing(Gemmd(gemmd.port)) as client:
            return append(client, "w", npy(np.full((3, 4), float(value))))["first_index"]

    with ThreadPoolExecutor(8) as pool:
        firsts = list(pool.map(add, range(40)))
    stored = to_array(get(gemmd, "w"))
    assert sorted(firsts) == list(range(0, 120, 3))
    assert all((stored[first : first + 3] == value).all() for value, first in enumerate(firsts))


def test_a_refusal_names_the_cause_and_changes_nothing(gemmd):
    array, large = matrix(2, 3), npy(matrix(MANY_ROWS, COLUMNS))
    put(gemmd, "w", npy(array))
    for target, body, status, words in [
        ("w", pickle.dumps(array), 400, "pickle"),
        ("w", large[:-1], 400, "truncated"),
        ("w", save({}), 400, "no tensors"),
        ("w?quantize=int8", npy(array * np.inf), 400, 'cannot convert "w"'),
        ("w?quantise=int8", large, 400, "quantize"),
        ("w?to=fp17", large, 400, "dtype"),
        ("w?to=fp16&quantize=int8", large, 400, "both"),
        ("w?block=1,32", large, 400, "needs quantize"),
        ("w?quantize=int8&block=1,0", large, 400, "at least 1"),
        ("w?normalize=l1", large, 400, "l2"),
        ("..%2Fw", large, 400, "cannot be a name"),
    ]:
        assert words in put(gemmd, target, body, status)["error"]
    assert "must agree" in append(gemmd, "w", npy(matrix(2, 4)), 400)["error"]
    assert "2 tensors" in append(gemmd, "w", save({"a": array, "b": array}), 400)["error"]
    append(gemmd, "other", npy(array), 404)
    assert_holds(gemmd, "w", array)


def test_json_may_pass_max_body_too(gemmd):
    put(gemmd, "w", b"[" + b"7," * 600_000 + b"7]")
    assert_holds(gemmd, "w", np.full(600_001, 7, np.float32))


def test_a_file_too_large_is_refused_before_it_is_sent(gemmd):
    headers = {"Content-Length": str(1 << 60), "Expect": "100-continue"}
    assert gemmd.send("PUT", "/v1/tensors/w", None, 507, headers).json()["code"] == "no_room"


def test_numbers_that_cannot_fit_beside_their_own_source_are_too_large(start):
    gemmd = start("--max-memory", "64M", "--threads", "1")
    gemmd.send("PUT", "/v1/tensors/w", npy(np.full((2000, 2000), 0.12345678, np.float32)))
    job = {"x": {"ref": "w"}, "steps": [{"op": "relu"}], "encoding": "json"}
    gemmd.call("POST", "/v1/run", job, 413)
    gemmd.send("PUT", "/v1/tensors/w", npy(np.full((2200, 2200), 0.12345678, np.float32)))
    gemmd.call("GET", "/v1/tensors/w?encoding=json", expect=413)
