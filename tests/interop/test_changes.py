"""Changes that span several names, revisions, and the conditions that a change may set."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save

from tests.interop.client import Gemmd, npy, to_array
from tests.interop.directories import revisions
from tests.interop.stored import append, assert_holds, get, load, matrix, put, times

A, B = matrix(4, 8, 1), matrix(2, 8, 2)


@pytest.fixture(params=["memory", "disk"])
def gemmd(request, start, tmp_path):
    return start(*(["--data-dir", tmp_path] if request.param == "disk" else []))


def test_a_job_takes_its_model_and_its_tensors_from_one_load(gemmd):
    def load_version(client, number):
        files = {"w": f"[[{number}]]".encode(), "x": f"[[{100 * number}]]".encode()}
        load(client, "m", [times("w"), {"op": "add", "other": 10 * number}], files)

    def alternate():
        with closing(Gemmd(gemmd.port)) as client:
            for number in [2, 1] * 40:
                load_version(client, number)

    load_version(gemmd, 1)
    seen = set()
    job = {"model": "m", "x": [[1]], "steps": [{"op": "add", "other": {"ref": "x"}}]}
    with ThreadPoolExecutor() as pool:
        loading = pool.submit(alternate)
        while not loading.done():
            answer = gemmd.call("POST", "/v1/run", job)
            seen.add((answer["result"]["data"][0][0], answer["revision"]))
    loading.result()
    assert sorted(value for value, _ in seen) == [111, 222]


def test_a_load_changes_tensors_that_fit_only_each_other(gemmd):
    steps = [times("w1"), times("w2", c={"ref": "bias"})]
    for factor, width in [(1, 2), (100, 3)]:
        tensors = {"w1": factor * np.eye(2), "w2": np.ones((2, width)), "bias": np.zeros(width)}
        load(gemmd, "m", steps, {name: npy(np.float32(each)) for name, each in tensors.items()})
    assert gemmd.compute("run", model="m", x=[[1, 2]]).tolist() == [[300, 300, 300]]


def test_a_load_never_changes_another_model(gemmd):
    load(gemmd, "first", [times("model.npy")], {"model.npy": b"[[2]]"})
    before = revisions(gemmd)
    files = {"other": b"1", "model.npy": b"[[3]]"}
    assert '"first"' in load(gemmd, "second", [times("model.npy")], files, 409)["error"]
    assert revisions(gemmd) == before
    load(gemmd, "second", [times("model.npy")], {"model.npy": b"[[2]]"})
    assert gemmd.compute("run", model="first", x=[[1]]).tolist() == [[2]]


@pytest.mark.parametrize("prefix", ["shop/", ""])
def test_one_append_grows_an_index_and_its_bias(gemmd, prefix):
    if prefix:
        put(gemmd, "shop?to=fp16", save({"docs": A, "bias": A[:, 0].copy()}))
    else:
        put(gemmd, "docs?to=fp16", npy(A))
        put(gemmd, "bias", npy(A[:, 0]))
    step = times(f"{prefix}docs", trans_b=True, c={"ref": f"{prefix}bias"})
    gemmd.call("PUT", "/v1/models/m", {"steps": [step]})
    name, before = "shop" if prefix else "docs", revisions(gemmd)
    append(gemmd, f"{prefix}docs", npy(B), 409)
    append(gemmd, name, save({"docs": B, "bias": B[:1, 0].copy()}), 409)
    append(gemmd, name, save({"docs": B, "bias": B}), 400)
    append(gemmd, name, save({"docs": B, "absent": B}), 404)
    assert revisions(gemmd) == before

    grown = append(gemmd, name, save({"docs": B, "bias": B[:, 0].copy()}))["tensors"]
    assert [(each["name"], each["first_index"]) for each in grown] == [
        (f"{prefix}bias", 4),
        (f"{prefix}docs", 4),
    ]
    whole = np.vstack([A, B])
    expected = B @ np.float16(whole).T + whole[:, 0]
    np.testing.assert_allclose(gemmd.compute("run", model="m", x=B), expected, atol=1e-4)


@pytest.mark.parametrize("query", ["", "?quantize=uint4&block=1,3"])
def test_a_revision_depends_on_the_content_alone(gemmd, start, query):
    array = matrix(30_001, 7)
    put(gemmd, f"grown{query}", npy(array[:3]))
    seen = {append(gemmd, "grown", npy(part))["revision"] for part in np.array_split(array[3:], 20)}
    assert len(seen) == 20
    whole = put(start(), f"whole{query}", npy(array))["revision"]
    assert gemmd.send("GET", "/v1/tensors/grown").headers["ETag"] == f'"{whole}"'
    zeros = [np.zeros(4, np.int32), np.zeros(4, np.float32), np.zeros((1, 4), np.int32)]
    assert len({put(gemmd, "zeros", npy(each))["revision"] for each in zeros}) == 3


def test_a_job_tells_the_revision_that_answered(gemmd):
    tensor = put(gemmd, "w", npy(A))["revision"]
    model = gemmd.call("PUT", "/v1/models/m", {"steps": [times("w")]})["revision"]
    assert gemmd.call("POST", "/v1/cast", {"x": {"ref": "w"}, "to": "fp16"})["revision"] == tensor
    assert gemmd.call("POST", "/v1/run", {"x": A.T, "model": "m"})["revision"] == model
    assert "revision" not in gemmd.call("POST", "/v1/cast", {"x": 1, "to": "fp16"})
    put(gemmd, "w", npy(2 * A))
    assert revisions(gemmd)["/v1/models/m"] != model
    put(gemmd, "w", npy(A))
    assert revisions(gemmd) == {"/v1/tensors/w": tensor, "/v1/models/m": model}


STEPS = json.dumps({"steps": [{"op": "relu"}]})
WRITES = [
    ("PUT", "/v1/tensors/w", npy(B)),
    ("POST", "/v1/tensors/w/rows", npy(B)),
    ("DELETE", "/v1/tensors/w", None),
    ("PUT", "/v1/models/w", STEPS),
    ("POST", "/v2/repository/models/w/load", json.dumps({"parameters": {"config": STEPS}})),
    ("DELETE", "/v1/models/w", None),
]


@pytest.mark.parametrize("write", WRITES, ids=lambda write: " ".join(write[:2]))
def test_a_write_obeys_its_conditions(gemmd, write):
    gemmd.send("PUT", "/v1/tensors/w", npy(A), 412, {"If-Match": "*"})
    tags = {
        "tensors": gemmd.send("PUT", "/v1/tensors/w", npy(A), 200, {"If-None-Match": "*"}),
        "models": gemmd.send("PUT", "/v1/models/w", b'{"steps": []}'),
    }
    tag = tags["tensors" if "tensors" in write[1] else "models"].headers["ETag"]
    before = revisions(gemmd)
    for status, headers in [
        (412, {"If-Match": '"nonsense"'}),
        (412, {"If-Match": f"W/{tag}"}),
        (412, {"If-None-Match": "*"}),
        (412, {"If-Match": tag, "If-None-Match": f'"other", W/{tag}'}),
        (400, {"Content-Range": "bytes 0-9/100"}),
    ]:
        assert gemmd.send(*write, status, headers).json()["field"] == [*headers][-1]
    assert revisions(gemmd) == before
    gemmd.send(*write, 200, {"If-Match": f'"other", {tag}', "If-None-Match": '"other"'})
    gemmd.send(*write, 412, {"If-Match": tag})


def test_of_appends_with_one_condition_only_one_is_made(gemmd):
    headers = {"If-Match": put(gemmd, "w", npy(A))["revision"]}

    def send(_):
        with closing(Gemmd(gemmd.port)) as client:
            return client.send("POST", "/v1/tensors/w/rows", npy(B), None, headers).status

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(send, range(8))) == [200] + [412] * 7


def test_integers_in_a_file_are_normalised_too(gemmd):
    codes, unit = np.int8([[3, 4], [100, 0]]), [[0.6, 0.8], [1, 0]]
    put(gemmd, "f?normalize=l2", save({"docs": codes, "ids": np.arange(2)}))
    append(gemmd, "f", save({"docs": codes, "ids": np.arange(2)}))
    np.testing.assert_allclose(to_array(get(gemmd, "f/docs")), unit * 2, rtol=1e-6)
    assert_holds(gemmd, "f/ids", np.array([0, 1, 0, 1]))


@pytest.mark.parametrize("query", ["to=fp8e4m3", "to=bf16", "quantize=int8"])
def test_the_scales_of_a_checkpoint_are_left_alone(gemmd, query):
    scale = np.full((4, 1), 1.2345e-5, np.float32)
    scales = dict.fromkeys(["a.weight_scale", "a.weight_scale_inv", "b.scales"], scale)
    weights = {"a.weight": A.astype(ml_dtypes.bfloat16), "upscale.weight": A}
    put(gemmd, f"f?{query}", save(weights | scales))
    append(gemmd, "f/b.scales", npy(scale[:0]))
    for key in scales:
        assert_holds(gemmd, f"f/{key}", scale)
    assert {get(gemmd, f"f/{key}")["dtype"] for key in weights} == {query.split("=")[1]}


def test_rows_of_another_dtype_are_refused_by_its_name(gemmd):
    put(gemmd, "w", npy(A))
    refusal = append(gemmd, "w", npy(np.float64(B)), 400)
    assert "dtype fp64" in refusal["error"] and "?to=fp32" in refusal["error"]


@pytest.mark.parametrize("name", ["If-Match", "If-None-Match"])
def test_a_condition_on_two_lines_is_refused(gemmd, name):
    gemmd.store("w", [[1]])
    headers = http.client.HTTPMessage()
    headers[name] = '"0"'
    headers[name] = "*"
    assert "twice" in gemmd.send("PUT", "/v1/tensors/w", b"[[2]]", 400, headers).json()["error"]
