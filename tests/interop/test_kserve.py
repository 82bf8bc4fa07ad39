"""The KServe v2 protocol, through the unmodified tritonclient."""

import asyncio
import gzip
import json
import zlib
from contextlib import closing

import numpy as np
import pytest
import safetensors.numpy
import tritonclient.http as triton
import tritonclient.http.aio as triton_asyncio
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from loadtest.service import HOST, JSON_LENGTH, json_body
from tests.interop.client import npy

# Small whole numbers, so that every product is exact in every dtype.
WEIGHTS = np.array([[1, 0, 2, -1, 3], [0, 2, 1, 1, -2], [3, 1, 0, 2, 1]], np.float32)
ROWS = np.array([[1, 2, 3], [2, -1, 0]], np.float32)
SCORES = ROWS @ WEIGHTS
ORDER = np.argsort(-SCORES, kind="stable")
MATMUL = {"op": "matmul", "b": {"ref": "w"}}
INPUT = {"name": "input", "datatype": "FP32", "shape": [2, 3], "data": ROWS.tolist()}


@pytest.fixture
def gemmd(start):
    gemmd = start("--max-body", "1M")
    gemmd.store("w", WEIGHTS)
    put(gemmd, "dense", MATMUL)
    put(gemmd, "search", MATMUL, {"op": "top_k", "k": 3})
    return gemmd


@pytest.fixture
def client(gemmd):
    with connect(gemmd) as client:
        yield client


def connect(gemmd):
    return closing(triton.InferenceServerClient(f"{HOST}:{gemmd.port}"))


def put(gemmd, name, *steps, **fields):
    gemmd.call("PUT", f"/v1/models/{name}", {"steps": steps, **fields})


def inputs(array=ROWS, binary=True, name="input"):
    tensor = triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
    return [tensor.set_data_from_numpy(array, binary_data=binary)]


def output(name="output", **options):
    return triton.InferRequestedOutput(name, **options)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def refusal(call, *arguments, **options):
    with pytest.raises(InferenceServerException) as caught:
        call(*arguments, **options)
    return f"{caught.value.status()} {caught.value.message()}"


def test_health_and_metadata(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert "classification" in client.get_server_metadata()["extensions"]
    for version in ("", "1"):
        assert client.is_model_ready("search", version)
        metadata = client.get_model_metadata("search", version)
        assert metadata["versions"] == ["1"]
        assert metadata["inputs"] == [{"name": "input", "datatype": "FP32", "shape": [-1, 3]}]
        assert metadata["outputs"] == [
            {"name": "output", "datatype": "FP32", "shape": [-1, 3]},
            {"name": "indices", "datatype": "INT64", "shape": [-1, 3]},
        ]
        config = client.get_model_config("dense", version)
        assert config["max_batch_size"] == 256
        assert config["output"] == [{"name": "output", "data_type": "TYPE_FP32", "dims": [5]}]
        assert_same(client.infer("dense", inputs(), version).as_numpy("output"), SCORES)
    assert not client.is_model_ready("search", "2")
    assert not client.is_model_ready("absent")


def test_fixed_shape_and_own_name(gemmd, client):
    put(gemmd, "ready", MATMUL, input={"name": 'a"b', "shape": [3]})
    config = client.get_model_config("ready")
    assert config["max_batch_size"] == 0
    assert config["input"] == [{"name": 'a"b', "data_type": "TYPE_FP32", "dims": [3]}]
    assert_same(client.infer("ready", inputs(ROWS[0], name='a"b')).as_numpy("output"), SCORES[0])


def test_every_datatype_both_ways(gemmd, client):
    integers = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
    for name in ["bool", "float16", "float32", "float64", "bfloat16", *integers]:
        if name in integers:
            values = [np.iinfo(name).min, np.iinfo(name).max, 1]
        else:
            values = [0, 0.1, np.inf] if name == "bool" else [np.nan, 0.1, -np.inf]
        array = np.array([values], name)
        put(gemmd, "same", {"op": "cast", "to": name}, input={"dtype": name})
        # tritonclient has no JSON form of BF16.
        for binary in (True,) if name == "bfloat16" else (True, False):
            answer = client.infer(
                "same", inputs(array, binary), outputs=[output(binary_data=binary)]
            )
            assert answer.as_numpy("output").dtype == array.dtype
            assert answer.as_numpy("output").tobytes() == array.tobytes()


def test_json_by_hand(gemmd):
    put(gemmd, "brain", {"op": "relu"}, input={"dtype": "bf16"})
    tensor = {"name": "input", "datatype": "BF16", "shape": [2, 1], "data": [[0.1], [-2]], "x": 1}
    request = {"id": 'é"\n', "inputs": [tensor], "outputs": [], "parameters": {"x": 1}, "x": [{}]}
    assert gemmd.call("POST", "/v2/models/brain/infer?x=1", request) == {
        "model_name": "brain",
        "model_version": "1",
        "id": 'é"\n',
        "parameters": {"revision": gemmd.send("GET", "/v1/models/brain").headers["ETag"][1:-1]},
        "outputs": [{"name": "output", "datatype": "BF16", "shape": [2, 1], "data": [0.1, 0]}],
    }


def test_requested_outputs(client):
    best = np.take_along_axis(SCORES, ORDER, 1)[:, :3]
    for outputs in (
        None,
        [output("indices"), output()],
        [output(binary_data=False), output("indices")],
    ):
        answer = client.infer("search", inputs(), outputs=outputs, request_id="7")
        assert answer.get_response()["id"] == "7"
        assert_same(answer.as_numpy("output"), best)
        assert_same(answer.as_numpy("indices"), ORDER[:, :3])
    assert client.infer("search", inputs(), outputs=[output("indices")]).as_numpy("output") is None
    assert_same(client.infer("dense", inputs(ROWS[:0])).as_numpy("output"), SCORES[:0])


def test_raw_binary_request(gemmd):
    path, headers = "/v2/models/dense/infer", {JSON_LENGTH: "0"}
    answer = gemmd.send("POST", path, ROWS.tobytes(), headers=headers)
    assert answer.body[int(answer.headers[JSON_LENGTH]) :] == SCORES.tobytes()
    assert b"do not fill" in gemmd.send("POST", path, bytes(13), 400, headers).body


def test_classification(client):
    for model, count, given in (
        ("dense", 2, 2),
        ("dense", 9, 5),
        ("search", 2, 2),
        ("search", 9, 3),
    ):
        for binary in (True, False):
            outputs = [output(binary_data=binary, class_count=count)]
            classes = client.infer(model, inputs(), outputs=outputs).as_numpy("output")
            assert classes.shape == (2, given)
            for row, scores, order in zip(classes, SCORES, ORDER, strict=True):
                pairs = [(text.decode() if binary else text).split(":") for text in row]
                found = [(float(score), int(index)) for score, index in pairs]
                assert found == [(scores[index], index) for index in order[:given]]


@pytest.mark.parametrize("coding", ["gzip", "deflate"])
def test_compression(client, coding):
    options = {"request_compression_algorithm": coding, "response_compression_algorithm": coding}
    for copies, binary in ((1, True), (1, False), (20_000, True)):
        rows, outputs = np.tile(ROWS, (copies, 1)), [output(binary_data=binary)]
        answer = client.infer("dense", inputs(rows, binary), outputs=outputs, **options)
        assert_same(answer.as_numpy("output"), rows @ WEIGHTS)
    too_many = inputs(np.zeros((100_000, 3), np.float32))
    assert "413 the body inflates" in refusal(client.infer, "dense", too_many, **options)


def test_answers_are_compressed_only_on_request(gemmd):
    for accepted, coding in (("gzip", "gzip"), ("deflate", "deflate"), ("gzip, deflate", None)):
        request, headers = json_body({"inputs": [INPUT]}), {"Accept-Encoding": accepted}
        answer = gemmd.send("POST", "/v2/models/dense/infer", request, headers=headers)
        assert answer.headers["Content-Encoding"] == coding
        text = {"gzip": gzip.decompress, "deflate": zlib.decompress, None: bytes}[coding](
            answer.body
        )
        assert json.loads(text)["outputs"][0]["data"] == SCORES.ravel().tolist()


def test_the_gzip_that_go_sends_unasked_is_only_a_frame(gemmd):
    tensor = {**INPUT, "shape": [20_000, 3], "data": [1] * 60_000}

    def infer(accepted):
        request, headers = json_body({"inputs": [tensor]}), {"Accept-Encoding": accepted}
        return gemmd.send("POST", "/v2/models/dense/infer", request, headers=headers).body

    plain, framed, compressed = infer("identity"), infer("gzip"), infer("gzip;q=1")
    assert gzip.decompress(framed) == gzip.decompress(compressed) == plain
    assert len(compressed) * 10 < len(plain) < len(framed) < len(plain) * 1.01


def test_a_declared_last_axis_is_enforced(gemmd):
    steps = [{"op": "sub", "other": [1, 2, 3]}, {"op": "matmul", "b": [[1], [1], [1]]}]
    gemmd.call("PUT", "/v1/models/declared", {"input": {"shape": [-1, 3]}, "steps": steps})
    gemmd.call("PUT", "/v1/models/undeclared", {"steps": steps})

    def infer(model, shape, expect):
        request = {"inputs": [{**INPUT, "shape": shape, "data": [4, 5, 6]}]}
        return gemmd.call("POST", f"/v2/models/{model}/infer", request, expect)

    assert infer("declared", [3, 1], 400)["field"] == "inputs[0].shape"
    for shape in ([1, 3], [3], [1, 1, 3]):
        assert infer("declared", shape, 200)["outputs"][0]["data"] == [9]
    assert infer("undeclared", [3, 1], 200)["outputs"][0]["data"] == [6, 9, 12]


@pytest.mark.parametrize(
    ("field", "more"),
    [
        ("parameters.top_k", {"parameters": {"top_k": {"allow": [1]}}}),
        ("parameters.deny", {"parameters": {"deny": [1]}}),
        ("parameters.precision", {"parameters": {"precision": "int8"}}),
        ("top_k", {"top_k": {"k": 1}}),
        ("inputs[0].scale", {"inputs": [{**INPUT, "scale": 2}]}),
        ("outputs[0].parameters.to", {"outputs": [{"name": "output", "parameters": {"to": "a"}}]}),
    ],
)
def test_fields_that_would_change_the_answer_are_refused(gemmd, field, more):
    request = {"inputs": [INPUT], **more}
    assert gemmd.call("POST", "/v2/models/dense/infer", request, 400)["field"] == field


def test_v1_jobs_take_compressed_bodies(gemmd):
    body = gzip.compress(json_body({"x": ROWS.tolist(), "model": "dense"}))
    answer = gemmd.send("POST", "/v1/run", body, headers={"Content-Encoding": "gzip"})
    assert answer.json()["result"]["data"] == SCORES.tolist()


def test_errors(gemmd, client):
    assert "404 no model" in refusal(client.infer, "absent", inputs())
    assert '404 there is no version "2"' in refusal(client.infer, "dense", inputs(), "2")
    assert "400 inputs[0].name" in refusal(client.infer, "dense", inputs(name="x"))
    assert "inner sizes" in refusal(client.infer, "dense", inputs(SCORES))
    assert "top_k" in refusal(client.infer, "dense", inputs(), outputs=[output("indices")])
    for to in ("int4", "fp8e4m3", {"dtype": "int8", "scale": "auto"}):
        put(gemmd, "narrow", MATMUL, to=to)
        for outputs in (None, [output(class_count=1)]):
            assert "KServe cannot carry" in refusal(
                client.infer, "narrow", inputs(), outputs=outputs
            )


def test_schedule_policy(start):
    gemmd = start("--batch-delay-us", "1000000")
    gemmd.store("w", WEIGHTS)
    put(gemmd, "dense", MATMUL)
    with connect(gemmd) as client:
        assert "504" in refusal(client.infer, "dense", inputs(), timeout=1)
        full_batch = np.tile(ROWS, (128, 1))
        for priority in (1, 99):
            answer = client.infer("dense", inputs(full_batch), priority=priority, timeout=10**8)
            assert_same(answer.as_numpy("output"), full_batch @ WEIGHTS)


def test_statistics(gemmd, client):
    for rows in (ROWS, ROWS[:1], ROWS):
        client.infer("dense", inputs(rows), "1")
    refusal(client.infer, "dense", inputs(SCORES))
    put(gemmd, "dense", MATMUL, {"op": "relu"})
    dense, search = client.get_inference_statistics()["model_stats"]
    assert client.get_inference_statistics("dense", "1")["model_stats"] == [dense]
    assert (dense["inference_count"], dense["execution_count"], search["inference_count"]) == (
        5,
        3,
        0,
    )
    phases = dense["inference_stats"]
    assert [phases[name]["count"] for name in ("success", "fail", "queue")] == [3, 1, 3]
    parts = ("queue", "compute_input", "compute_infer", "compute_output")
    assert sum(phases[name]["ns"] for name in parts) == phases["success"]["ns"]
    batches = [
        (batch["batch_size"], batch["compute_infer"]["count"]) for batch in dense["batch_stats"]
    ]
    assert batches == [(1, 1), (2, 2)]
    gemmd.call("DELETE", "/v1/models/dense")
    assert client.get_inference_statistics()["model_stats"] == [search]
    assert "dense" not in gemmd.send("GET", "/metrics").body.decode()


def test_unload_loses_nothing(gemmd, client):
    client.unload_model("dense")
    states = {model["name"]: model["state"] for model in client.get_model_repository_index()}
    assert states == {"dense": "UNAVAILABLE", "search": "READY"}
    assert len(gemmd.call("POST", "/v2/repository/index", {"ready": True})) == 1
    assert not client.is_model_ready("dense")
    assert "unloaded" in refusal(client.infer, "dense", inputs())
    gemmd.call("POST", "/v1/run", {"x": ROWS, "model": "dense"}, expect=404)
    assert gemmd.call("GET", "/v1/models/dense")["steps"] == [MATMUL]
    gemmd.store("w", 2 * WEIGHTS)
    client.load_model("dense")
    assert_same(client.infer("dense", inputs()).as_numpy("output"), 2 * SCORES)
    assert "404" in refusal(client.load_model, "absent")
    assert "404" in refusal(client.unload_model, "absent")


def test_load_with_a_large_config(client):
    wide = np.tile(WEIGHTS, 4000)
    client.load_model("wide", config=json.dumps({"steps": [{"op": "matmul", "b": wide.tolist()}]}))
    assert_same(client.infer("wide", inputs()).as_numpy("output"), ROWS @ wide)


def test_load_with_files(serve, tmp_path):
    wide = np.tile(WEIGHTS, 4000)
    expected = 2 * (ROWS @ wide + wide[0])
    files = {
        "file:1/head": safetensors.numpy.save({"weight": wide}),
        "file:1/bias.npy": npy(wide[0]),
        "file:1/two": b"2",
    }
    steps = [
        {"op": "matmul", "b": {"ref": "head/weight"}, "c": {"ref": "bias.npy"}},
        {"op": "mul", "other": {"ref": "two"}},
    ]
    for flags in ((), ("--data-dir", str(tmp_path))):
        with serve(*flags) as gemmd, connect(gemmd) as client:
            client.load_model("head", config=json.dumps({"steps": steps}), files=files)
            assert_same(client.infer("head", inputs()).as_numpy("output"), expected)
            client.unload_model("head")
    with serve(*flags) as gemmd, connect(gemmd) as client:
        assert_same(client.infer("head", inputs()).as_numpy("output"), expected)


def test_refused_load_changes_nothing(client):
    good, doubled = json.dumps({"steps": [MATMUL]}), {"file:1/w": npy(2 * WEIGHTS)}
    for name, config, files, phrase in (
        ("new", json.dumps({"steps": [MATMUL, MATMUL]}), doubled, "inner sizes"),
        ("new", good, {**doubled, "file:1/cut": npy(WEIGHTS)[:-1]}, "file:1/cut"),
        ("new", good, {**doubled, "file:1/a b": npy(WEIGHTS)}, "file:1/a b"),
        ("new", good, {**doubled, "file:2/w": b""}, "no other version"),
        ("new", None, doubled, "config is required"),
        ("new", json.dumps({"steps": [{"op": "relu"}]}), {"file:1/w": b"2"}, "409"),
        ("stats", good, doubled, "stats"),
    ):
        assert phrase in refusal(client.load_model, name, config=config, files=files)
        assert_same(client.infer("dense", inputs()).as_numpy("output"), SCORES)
    assert not client.is_model_ready("new")


def test_asyncio_client(gemmd):
    async def converse():
        async with triton_asyncio.InferenceServerClient(f"{HOST}:{gemmd.port}") as client:
            assert await client.is_server_ready()
            await client.load_model("copy", config=json.dumps({"steps": [MATMUL]}))
            assert (await client.get_model_metadata("copy"))["name"] == "copy"
            with pytest.raises(InferenceServerException, match="no model"):
                await client.infer("absent", inputs())
            calls = [
                client.infer(
                    "copy",
                    inputs(ROWS * factor, binary=factor % 2 == 0),
                    request_compression_algorithm=coding,
                    response_compression_algorithm=coding,
                )
                for factor, coding in enumerate([None, "gzip", "deflate"] * 8)
            ]
            return await asyncio.gather(*calls)

    for factor, answer in enumerate(asyncio.run(converse())):
        assert_same(answer.as_numpy("output"), SCORES * factor)
