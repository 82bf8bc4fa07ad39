"""ONNX files that are uploaded, placed in the data directory, and run under /v1."""

import io
import json
import pickle
import socket
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import jsonschema
import numpy as np
import pytest
import safetensors.numpy

from loadtest.service import HOST, JSON_LENGTH, json_body, wait_until
from tests.interop.client import Gemmd, npy, to_array
from tests.interop.directories import killable, loaded, place, reload, revisions, verify
from tests.interop.onnx_models import parse
from tests.interop.served_models import (
    LABELS,
    A,
    B,
    W,
    assert_multiplies,
    classifier,
    file_of,
    linear,
    product_of,
    split_files,
)
from tests.interop.stored import matrix

INPUTS = {"a": A.tolist(), "b": B.astype(int).tolist()}
SCORES = A @ W + B
RESHAPE = "(float[n] x, int64[2] to) => (float[a, b] y) { y = Reshape(x, to) }"


def put(gemmd, name, model, expect=200, **options):
    body = model if isinstance(model, bytes) else file_of(model)
    return gemmd.send("PUT", f"/v1/models/{name}", body, expect, **options).json()


def run(gemmd, expect=200, **job):
    return gemmd.call("POST", "/v1/run", job, expect)


@pytest.fixture(scope="module")
def server(serve):
    """For the tests that leave these three models as they are."""
    with serve("--max-body", "64K") as gemmd:
        put(gemmd, "linear", linear())
        put(gemmd, "classifier", classifier())
        gemmd.call("PUT", "/v1/models/steps", {"steps": [{"op": "top_k", "k": 1}]})
        yield gemmd


# Storing


def test_an_upload_the_listing_and_get_give_the_same(gemmd):
    stored = put(gemmd, "m", classifier())
    a = {"name": "a", "dtype": "fp32", "shape": [-1, 3]}
    assert stored == {
        "name": "m",
        "kind": "onnx",
        "input": a,
        "inputs": [a, {"name": "b", "dtype": "int64", "shape": [-1, 2]}],
        "outputs": [
            {"name": "scores", "dtype": "fp32", "shape": [-1, 2]},
            {"name": "label", "dtype": "string", "shape": [-1]},
            {"name": "best", "dtype": "int64", "shape": [-1]},
        ],
        "revision": run(gemmd, model="m", inputs=INPUTS)["revision"],
    }
    answer = gemmd.send("GET", "/v1/models/m")
    assert [answer.json()] == [stored] == gemmd.call("GET", "/v1/models")["models"]
    assert answer.headers["ETag"] == f'"{stored["revision"]}"'


def test_a_revision_follows_the_file_and_its_options(gemmd):
    def revision(target, model):
        return put(gemmd, target, model)["revision"]

    assert revision("a?to=fp16&precision=bf16", linear()) == revision(
        "b?precision=bf16&to=fp16", linear()
    )
    others = [("a", linear()), ("a", linear(2 * W)), ("a?to=fp16", linear())]
    assert len({revision(*each) for each in others}) == len(others)
    put(gemmd, "a", linear(), 412, headers={"If-Match": f'"{revision("b", linear())}"'})


def test_kinds_replace_each_other_for_good(serve, tmp_path):
    steps = json_body({"steps": [{"op": "matmul", "b": (2 * W).tolist()}]})
    with serve("--data-dir", tmp_path) as gemmd:
        for name, first, second in [("a", steps, linear()), ("b", linear(), steps)]:
            put(gemmd, name, first)
            put(gemmd, name, second)
        put(gemmd, "c", linear())
        gemmd.call("DELETE", "/v1/models/c")
    assert sorted(path.name for path in tmp_path.glob("?.*")) == ["a.model.files", "b.model.json"]
    with serve("--data-dir", tmp_path) as gemmd:
        assert_multiplies(gemmd, "a")
        assert_multiplies(gemmd, "b", 2 * W)
        gemmd.call("GET", "/v1/models/c", expect=404)


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_file_is_bound_by_memory_and_not_by_max_body(start, tmp_path, on_disk, chunked):
    gemmd = start("--max-body", "64K", "--max-memory", "40M", *["--data-dir", tmp_path] * on_disk)
    w = matrix(3, 200_000).round()
    body = file_of(linear(w))
    pieces = [body[at : at + 99_999] for at in range(0, len(body), 99_999)]
    gemmd.send("PUT", "/v1/models/m", iter(pieces) if chunked else body)
    refusal = gemmd.send("PUT", "/v1/models/m", file_of(linear(np.tile(w, 20))), None)
    assert refusal.status in (413, 507)
    assert "--max-memory" in refusal.json()["error"]
    assert_multiplies(gemmd, "m", w)
    assert "--max-body" in put(gemmd, "m", b'{"steps": [' + b" " * 70_000 + b"]}", 413)["error"]


def test_a_replaced_or_refused_model_leaves_no_memory_behind(start):
    gemmd = start("--max-memory", "20M")
    body = file_of(linear(matrix(500, 1000)))
    for _ in range(15):
        put(gemmd, "m", body)
        put(gemmd, "m", body[:-20], 400)


def test_only_a_whole_upload_outlasts_its_client(gemmd):
    body = file_of(linear(matrix(500, 1000)))
    for name, sent in [("cut", body[:-1]), ("whole", body)]:
        with socket.create_connection((HOST, gemmd.port)) as connection:
            head = f"PUT /v1/models/{name} HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: {len(body)}"
            connection.sendall(f"{head}\r\n\r\n".encode() + sent)
    wait_until(lambda: revisions(gemmd), "the model")
    assert list(revisions(gemmd)) == ["/v1/models/whole"]


def zipped():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))
    return file.getvalue()


BAD_FILES = {
    "cut": (file_of(linear())[:-9], "cut short"),
    "empty": (b"", "empty"),
    "operators": (
        file_of(parse("(float[2, 2] x) => (float[] y) { d = Det(x) y = NonZero(d) }")),
        "Det.*NonZero",
    ),
    "checkpoint": (zipped(), "torch.onnx.export"),
    "pickle": (pickle.dumps({"a": 1}), "skl2onnx"),
    "safetensors": (safetensors.numpy.save({"w": W}), "/v1/tensors"),
    "npy": (npy(W), "/v1/tensors"),
    "pointer": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
    "gzip": (b"\x1f\x8b\x08\0\0\0\0\0", "gzip"),
    "page": (b"<!DOCTYPE html><html>Not found</html>", "HTML"),
    "form": (b"--boundary\r\nContent-Disposition: form-data\r\n\r\n\x08\x0a:", "curl -T"),
    "gguf": (b"GGUF\3\0\0\0", "GGUF"),
    "noise": (b"\x01\x02\x03\xff" * 9, "ONNX"),
}


@pytest.mark.parametrize(("body", "cause"), BAD_FILES.values(), ids=BAD_FILES)
def test_after_a_bad_file_the_old_model_serves(server, body, cause):
    with pytest.raises(RuntimeError, match=f"gave 400.*{cause}"):
        put(server, "linear", body)
    assert_multiplies(server, "linear")


def test_an_upload_never_reads_external_data(start, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = split_files(linear(), tmp_path)
    gemmd = start()
    assert "onnx.save(" in put(gemmd, "m", files["model.onnx"], 400)["error"]


def test_a_model_among_tensors_is_sent_to_its_route(server):
    answer = server.send("PUT", "/v1/tensors/m", file_of(linear()), 400)
    assert "/v1/models/NAME" in answer.json()["error"]


def test_a_job_runs_wholly_on_one_model(gemmd):
    def twice(number):
        graph = "(float[n, 1] x) => (float[n, 1] y) { h = MatMul(x, w) y = MatMul(h, w) }"
        return parse(graph, w=np.float32([[number]]))

    def ask(_):
        with closing(Gemmd(gemmd.port)) as client:
            answers = [run(client, model="m", x=[[1]]) for _ in range(100)]
        return {(each["revision"], each["result"]["data"][0][0]) for each in answers}

    right = {(put(gemmd, "m", twice(number))["revision"], number**2) for number in (2, 3)}
    with ThreadPoolExecutor() as pool:
        seen = pool.map(ask, range(2))
        for number in (2, 3) * 15:
            put(gemmd, "m", twice(number))
        assert set().union(*seen) <= right


# Options


@pytest.mark.parametrize(
    ("query", "dtype", "tolerance"),
    [
        ("", "fp32", 1e-5),
        ("to=fp16", "fp16", 1e-3),
        ("to=bfloat16", "bf16", 1e-2),
        ("quantize=int8", "int8", 2e-2),
        ("quantize=fp8e4m3", "fp8e4m3", 5e-2),
        ("quantize=uint4&block=32", "uint4", 0.1),
        ("quantize=int4&block=1,32", "int4", 0.15),
        ("quantize=int8&precision=int8", "int8", 3e-2),
        ("precision=fp16", "fp32", 1e-2),
    ],
)
def test_options_convert_the_weights_of_products_alone(gemmd, query, dtype, tolerance):
    w, x, exact = matrix(64, 48), matrix(5, 64, 1), matrix(64, 1, 2)[:, 0]
    graph = "(float[n, 64] x) => (float[] y, float[] z) { y = MatMul(x, w) z = Mul(x, e) }"
    put(gemmd, f"m?{query}", parse(graph, w=w, e=exact))
    stages = gemmd.call("GET", "/v1/models/m/plan")["stages"]
    nodes = [node for stage in stages for node in stage["nodes"]]
    assert [node["weights"]["dtype"] for node in nodes if "weights" in node] == [dtype]
    y, z = map(to_array, run(gemmd, model="m", inputs={"x": x})["outputs"].values())
    assert np.linalg.norm(y - x @ w) <= tolerance * np.linalg.norm(x @ w)
    np.testing.assert_array_equal(z, x * exact, strict=True)


def test_precision_is_a_default_that_a_job_may_replace(gemmd):
    x, model = matrix(40, 64, 1), linear(matrix(64, 48))
    put(gemmd, "m?quantize=int8&precision=int8", model)
    default, int8, full = (run(gemmd, model="m", x=x, precision=p) for p in (None, "int8", "full"))
    assert default["result"] == int8["result"] != full["result"]
    assert product_of(gemmd, "m")[0]["kernel"] == int8["kernel"] != full["kernel"]


@pytest.mark.parametrize(("more", "largest"), [("", 127), ("&precision=int8", 64)])
def test_int8_weights_for_int8_products_spare_a_bit(gemmd, more, largest):
    w = np.linspace(0, 1, 1000, dtype=np.float32)[:, None]
    put(gemmd, f"m?quantize=int8{more}", linear(w))
    weights = gemmd.compute("run", model="m", x=np.eye(1000, dtype=np.float32), precision="full")
    assert len(np.unique(weights)) == largest + 1


@pytest.mark.parametrize(
    ("query", "field", "cause"),
    [
        ("to=fp17", "to", "fp16"),
        ("to=int8", "to", "use quantize"),
        ("to=", "to", "no value"),
        ("to=fp16&quantize=int8", "to", "quantize"),
        ("quantize=fp16", "quantize", "8 bits"),
        ("quantize=bool", "quantize", "bool"),
        ("quantize=" + "8" * 99, "quantize", "no value"),
        ("quantize=int8%26to=fp16", "quantize", "no value"),
        ("quantise=int8", "quantise", "quantize"),
        ("block=32", "quantize", "block"),
        ("quantize=int4&block=0", "block", "block"),
        ("quantize=int4&block=-1", "block", "block"),
        ("quantize=int4&block=8,8", "block", "one axis"),
        ("precision=int4", "precision", "int8"),
        ("pooling=mean", "pooling", "precision"),
        ("normalize=l2", "normalize", "precision"),
        ("to", "to", "value"),
        ("to=fp16&to=bf16", "to", "twice"),
    ],
)
def test_a_bad_option_is_named(server, query, field, cause):
    refusal = put(server, f"linear?{query}", linear(2 * W), 400)
    assert (refusal["field"], cause in refusal["error"]) == (field, True), refusal
    assert_multiplies(server, "linear")


def test_a_list_of_steps_takes_no_option(server):
    refusal = server.call("PUT", "/v1/models/steps?to=fp16", {"steps": [{"op": "relu"}]}, 400)
    assert "for ONNX files" in refusal["error"]


# Running


def test_outputs_come_in_the_graphs_order(server):
    outputs = run(server, model="classifier", inputs=INPUTS)["outputs"]
    best = SCORES.argmax(1)
    assert list(outputs.items()) == [
        ("scores", {"dtype": "fp32", "shape": [2, 2], "data": SCORES.tolist()}),
        ("label", {"dtype": "string", "shape": [2], "data": LABELS[best].tolist()}),
        ("best", {"dtype": "int64", "shape": [2], "data": best.tolist()}),
    ]
    some = run(server, model="classifier", inputs=INPUTS, outputs=["best", "scores"])["outputs"]
    assert list(some.items()) == [(name, outputs[name]) for name in ("scores", "best")]


def test_x_and_result_serve_one_input_and_the_first_output(gemmd):
    put(gemmd, "m", parse("(int64[n] i) => (int64[n] z, int64[n] a) { z = Neg(i) a = Abs(i) }"))
    large = 2**53 + 1  # bare numbers take the input's dtype, and so are exact
    answer = run(gemmd, model="m", x=[large])
    assert answer["result"] == {"dtype": "int64", "shape": [1], "data": [-large]}
    assert not {"indices", "outputs"} & answer.keys()
    assert run(gemmd, model="m", x=[-1], outputs=["a"])["outputs"]["a"]["data"] == [1]


def test_a_list_of_steps_has_names_too(server):
    answer = run(server, model="steps", inputs={"input": [[1, 5, 2]]}, outputs=["indices"])
    assert answer["outputs"] == {"indices": {"dtype": "int64", "shape": [1, 1], "data": [[1]]}}


def test_names_are_any_text(gemmd):
    model = parse("(float[n] x) => (float[n] y) { y = Neg(x) }")
    graph = model.graph
    graph.input[0].name = graph.node[0].input[0] = name = 'é "in"\\/.\n' + "x" * 300
    graph.output[0].name = graph.node[0].output[0] = graph.node[0].name = "data"
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = 'the "rows"'
    assert put(gemmd, "m", model)["input"]["name"] == name
    answer = run(gemmd, model="m", inputs={name: [1]}, outputs=["data"], profile=True)
    assert answer["outputs"]["data"]["data"] == [-1]
    (stage,) = gemmd.call("GET", "/v1/models/m/plan")["stages"]
    assert stage["nodes"][0]["shape"] == ['the "rows"']


@pytest.mark.parametrize("name", ["data", "mask", "ref", "steps"])
def test_an_input_may_be_named_like_a_field(gemmd, name):
    put(gemmd, "m", parse(f"(float[n] {name}) => (float[n] y) {{ y = Neg({name}) }}"))
    for x in ([1, 2], np.float32([1, 2])):
        y = run(gemmd, model="m", inputs={name: x})["outputs"]["y"]
        assert to_array(y).tolist() == [-1, -2]


def test_no_inputs_no_axes_and_no_rows(server):
    put(server, "odd", parse("() => (float y) { y = Neg(c) }", c=np.float32(2)))
    assert run(server, model="odd", inputs={})["outputs"]["y"]["data"] == -2
    put(server, "odd", parse("(bool x) => (bool y) { y = Not(x) }"))
    assert run(server, model="odd", x=True)["result"]["data"] is False
    assert server.compute("run", model="linear", x=A[:0]).shape == (0, 2)


def test_an_input_may_be_stored(gemmd):
    put(gemmd, "m", linear())
    reference = gemmd.store("a", A[:1])
    gemmd.call("POST", "/v1/tensors/a/rows", A[1:])
    np.testing.assert_array_equal(gemmd.compute("run", model="m", x=reference), A @ W)


def test_binary_bodies_and_npy_answers(server):
    a = {"dtype": "fp32", "shape": A.shape, "offset": 0}
    head = json_body({"model": "classifier", "inputs": INPUTS | {"a": a}})
    answer = server.send("POST", "/v1/run", head + A.tobytes(), headers={JSON_LENGTH: len(head)})
    length = int(answer.headers[JSON_LENGTH])
    outputs = json.loads(answer.body[:length])["outputs"]
    assert outputs["label"]["data"] == LABELS[SCORES.argmax(1)].tolist()
    best = np.frombuffer(answer.body, np.int64, 2, length + outputs["best"]["offset"])
    assert best.tolist() == SCORES.argmax(1).tolist()

    as_file = {"Accept": "application/x-npy"}
    job = {"model": "linear", "x": A.tolist()}
    assert server.send("POST", "/v1/run", json_body(job), headers=as_file).body == npy(A @ W)
    for more in ({"outputs": ["y"]}, {"profile": True}):
        server.send("POST", "/v1/run", json_body(job | more), 406, as_file)


BAD_JOBS = [
    ({}, "x", "required"),
    ({"x": A}, "x", 'by name in "inputs"'),
    ({"x": A, "inputs": INPUTS}, "x", "leave one out"),
    ({"inputs": [A, B]}, "inputs", "an object"),
    ({"inputs": {"a": A}}, "inputs.b", "required"),
    ({"inputs": INPUTS | {"b": None}}, "inputs.b", "required"),
    ({"inputs": INPUTS | {"c": 1}}, "inputs.c", "a, b"),
    ({"inputs": INPUTS | {"a": A[0]}}, "inputs.a", "[-1,3]"),
    ({"inputs": INPUTS | {"a": A[:, :1]}}, "inputs.a", "[-1,3]"),
    ({"inputs": INPUTS | {"a": A.astype(np.float64)}}, "inputs.a", "takes fp32"),
    ({"inputs": INPUTS | {"a": {"data": A.tolist(), "scale": 2}}}, "inputs.a", "scale"),
    ({"inputs": INPUTS | {"b": [[0.5, 1], [1, 1]]}}, "inputs.b", "0.5"),
    ({"inputs": INPUTS | {"b": [[0, 1]]}}, "inputs.b", " n"),
    ({"inputs": INPUTS, "outputs": ["score"]}, "outputs", 'nearest is "scores"'),
    ({"inputs": INPUTS, "outputs": []}, "outputs", "one or more names"),
    ({"inputs": INPUTS, "outputs": "best"}, "outputs", "one or more names"),
    ({"inputs": INPUTS, "outputs": [0]}, "outputs", "one or more names"),
    ({"inputs": INPUTS, "outputs": [{"name": "best"}]}, "outputs", "one or more names"),
    ({"inputs": INPUTS, "profile": 1}, "profile", "true"),
    ({"inputs": INPUTS, "to": "fp16"}, "to", "list of steps"),
    ({"inputs": INPUTS, "top_k": {"k": 1}}, "top_k", "list of steps"),
    ({"inputs": INPUTS, "steps": [{"op": "relu"}]}, "steps", "list of steps"),
    ({"inputs": INPUTS, "model": None, "steps": [{"op": "relu"}]}, "inputs", '"model"'),
]


@pytest.mark.parametrize(("job", "field", "cause"), BAD_JOBS)
def test_a_bad_job_names_its_field(server, job, field, cause):
    refusal = run(server, 400, **{"model": "classifier"} | job)
    assert refusal["field"].startswith(field) and cause in refusal["error"], refusal


def test_a_result_is_bound_by_max_result(start):
    gemmd = start("--max-result", "1K")
    put(gemmd, "m", linear())
    assert "--max-result" in run(gemmd, 413, model="m", x=np.tile(A, (100, 1)))["error"]


# Plans


def test_a_plan_and_a_profile_list_the_same_stages(server):
    plan = server.call("GET", "/v1/models/classifier/plan")
    answer = run(server, model="classifier", inputs=INPUTS, profile=True)
    planned, timed = (
        [[(node["op"], node["origin"]) for node in stage["nodes"]] for stage in each["stages"]]
        for each in (plan, answer["profile"])
    )
    assert planned == timed
    assert any(stage[0] == ("matmul", "node 0 (MatMul)") for stage in planned)
    times = [stage["time_us"] for stage in answer["profile"]["stages"]]
    assert 0 < sum(times) <= answer["timing"]["total_us"]
    assert "profile" not in run(server, model="classifier", inputs=INPUTS)


def test_a_model_without_one_plan_has_only_profiles(server):
    put(server, "odd", parse(RESHAPE))
    assert "profile" in server.call("GET", "/v1/models/odd/plan", expect=404)["error"]
    answer = run(server, model="odd", inputs={"x": [1, 2], "to": [2, 1]}, profile=True)
    assert answer["outputs"]["y"]["data"] == [[1], [2]]
    assert "stages" in answer["profile"]


def test_a_model_may_be_called_plan(gemmd):
    gemmd.call("GET", "/v1/models/plan/plan", expect=404)
    assert put(gemmd, "plan", linear()) == gemmd.call("GET", "/v1/models/plan")
    assert product_of(gemmd, "plan")[1] == {"dtype": "fp32", "shape": [3, 2]}


def test_the_answers_are_those_that_openapi_describes(server):
    components = server.call("GET", "/openapi.json")["components"]
    ranks_open = parse("(float[] x) => (float[] y) { y = Neg(x) }")
    for name, answer in [
        ("ModelSummary", server.call("GET", "/v1/models/classifier")),
        ("ModelSummary", put(server, "odd", ranks_open)),
        ("JobAnswer", run(server, model="classifier", inputs=INPUTS, profile=True)),
        ("Stage", product_of(server, "linear")[0]),
    ]:
        jsonschema.validate(answer, components["schemas"][name] | {"components": components})


# The data directory


def test_a_restart_keeps_the_options_and_the_revision(binary, serve, tmp_path):
    x = matrix(2, 64, 1)
    with serve("--data-dir", tmp_path) as gemmd:
        stored = put(gemmd, "m?quantize=int4&block=16&precision=int8", linear(matrix(64, 8)))
        result = run(gemmd, model="m", x=x)["result"]
    assert verify(binary, tmp_path) == 0
    with serve("--data-dir", tmp_path) as gemmd:
        assert gemmd.call("GET", "/v1/models/m") == stored
        assert run(gemmd, model="m", x=x)["result"] == result


def test_a_replica_follows_its_writer(binary, start, tmp_path):
    writer = start("--data-dir", tmp_path)
    put(writer, "m", linear())
    with killable(binary, tmp_path, flags=["--read-only"]) as (process, replica):
        assert_multiplies(replica, "m")
        put(replica, "m", linear(), 403)
        put(writer, "m", linear(2 * W))
        reload(process, lambda: revisions(replica) == revisions(writer))
        assert_multiplies(replica, "m", 2 * W)


def test_a_file_that_is_placed_is_served(binary, tmp_path):
    place(tmp_path / "m.onnx", file_of(linear()))
    with killable(binary, tmp_path) as (process, gemmd):
        assert_multiplies(gemmd, "m")
        assert put(gemmd, "twin", linear())["revision"] == revisions(gemmd)["/v1/models/m"]

        place(tmp_path / "m.onnx", file_of(linear(2 * W)))
        gemmd.call("POST", "/v2/repository/models/m/load")
        assert_multiplies(gemmd, "m", 2 * W)

        place(tmp_path / "m.onnx", file_of(linear())[:-9])
        reload(process, lambda: gemmd.metric("gemmd_damaged_names") == 1)
        assert_multiplies(gemmd, "m", 2 * W)
        put(gemmd, "m", linear(3 * W))
    with killable(binary, tmp_path) as (_, gemmd):
        assert_multiplies(gemmd, "m", 3 * W)


def test_a_placed_file_has_its_external_data_beside_it(binary, tmp_path):
    data = tmp_path / "data"
    data.mkdir()

    def export(w):
        files = split_files(linear(w), tmp_path / f"export{w.sum()}", "m.onnx.data")
        place(data / "m.onnx", files["model.onnx"])
        place(data / "m.onnx.data", files["m.onnx.data"])

    export(W)
    with killable(binary, data) as (_, gemmd):
        assert_multiplies(gemmd, "m")
        export(2 * W)
        gemmd.call("POST", "/v2/repository/models/m/load")
        assert_multiplies(gemmd, "m", 2 * W)
    assert verify(binary, data) == 0
    (data / "m.onnx.data").unlink()
    assert verify(binary, data) == 1
    export(W)
    with killable(binary, data) as (_, gemmd):
        assert_multiplies(gemmd, "m")
        gemmd.call("DELETE", "/v1/models/m")
    assert list(data.glob("m.*")) == []


def test_a_damaged_file_is_not_served(binary, serve, tmp_path):
    with serve("--data-dir", tmp_path) as gemmd:
        put(gemmd, "m", linear())
    file = tmp_path / "m.model.files"
    file.write_bytes(file.read_bytes().replace(W.tobytes(), (2 * W).tobytes()))
    assert verify(binary, tmp_path) == 1
    with loaded(binary, tmp_path) as (_, gemmd):
        assert run(gemmd, 503, model="m", x=A)["code"] == "damaged"
        gemmd.call("GET", "/v1/models/m/plan", expect=503)
        put(gemmd, "m", linear())
        wait_until(lambda: gemmd.send("GET", "/readyz", expect=None).status == 200, "readiness")
        assert_multiplies(gemmd, "m")
