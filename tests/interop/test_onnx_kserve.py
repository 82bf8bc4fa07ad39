"""ONNX files under /v2, through the unmodified tritonclient."""

import json
from contextlib import closing

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from loadtest.service import HOST, JSON_LENGTH
from tests.interop.client import npy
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
from tests.interop.stored import load as load_steps
from tests.interop.stored import matrix, times

INPUTS = {"b": B.astype(np.int64), "a": A}
SCORES = A @ W + B


def connect(gemmd):
    return closing(triton.InferenceServerClient(f"{HOST}:{gemmd.port}"))


def load(gemmd, name, files, config=None):
    """Takes a model, or files by name."""
    files = files if isinstance(files, dict) else {"model.onnx": file_of(files)}
    config = json.dumps(config) if isinstance(config, dict) else config
    with connect(gemmd) as client:
        client.load_model(name, config=config, files={f"file:1/{k}": v for k, v in files.items()})


def given(name, array, binary=True):
    tensor = triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
    return tensor.set_data_from_numpy(array, binary)


def infer(gemmd, name, inputs, outputs=None):
    with connect(gemmd) as client:
        return client.infer(name, [given(*each) for each in inputs], outputs=outputs)


@pytest.fixture(scope="module")
def server(serve):
    with serve("--max-body", "64K") as gemmd:
        load(gemmd, "linear", linear())
        load(gemmd, "classifier", classifier())
        yield gemmd


def test_metadata_and_config_name_every_port(server):
    with connect(server) as client:
        metadata = client.get_model_metadata("classifier")
        config = client.get_model_config("classifier")
        assert client.get_model_config("linear")["input"][0]["dims"] == [3]
    assert [tuple(port.values()) for port in metadata["inputs"] + metadata["outputs"]] == [
        ("a", "FP32", [-1, 3]),
        ("b", "INT64", [-1, 2]),
        ("scores", "FP32", [-1, 2]),
        ("label", "BYTES", [-1]),
        ("best", "INT64", [-1]),
    ]
    assert config["max_batch_size"] == 0  # Triton's dims may not be empty
    assert config["output"][1] == {"name": "label", "data_type": "TYPE_STRING", "dims": [-1]}


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize("second", [False, True])
def test_each_port_is_json_or_binary(server, first, second):
    inputs = [("b", INPUTS["b"], first), ("a", A, second)]
    asked = {"label": first, "best": second, "scores": first}
    outputs = [triton.InferRequestedOutput(*each) for each in asked.items()]
    answer = infer(server, "classifier", inputs, outputs)
    assert [output["name"] for output in answer.get_response()["outputs"]] == list(asked)
    np.testing.assert_array_equal(answer.as_numpy("scores"), SCORES, strict=True)
    assert answer.as_numpy("best").tolist() == SCORES.argmax(1).tolist()
    labels = [label.encode() if first else label for label in LABELS[SCORES.argmax(1)]]
    assert answer.as_numpy("label").tolist() == labels


def test_all_outputs_by_default_and_statistics(gemmd):
    load(gemmd, "m", classifier())
    outputs = infer(gemmd, "m", INPUTS.items()).get_response()["outputs"]
    assert [output["name"] for output in outputs] == ["scores", "label", "best"]
    (statistics,) = gemmd.call("GET", "/v2/models/m/stats")["model_stats"]
    assert (statistics["inference_count"], statistics["execution_count"]) == (2, 1)


@pytest.mark.parametrize(("count", "kept"), [(1, 1), (5, 2)])
def test_classification_ranks_an_output(server, count, kept):
    outputs = [triton.InferRequestedOutput("scores", class_count=count)]
    ranked = infer(server, "classifier", INPUTS.items(), outputs).as_numpy("scores")
    assert ranked.tolist() == [[b"8:1", b"5:0"][:kept], [b"7:0", b"-1:1"][:kept]]


def test_a_raw_body_is_the_one_input(server):
    raw = {JSON_LENGTH: "0"}
    answer = server.send("POST", "/v2/models/linear/infer", A.tobytes(), headers=raw)
    assert answer.body[int(answer.headers[JSON_LENGTH]) :] == (A @ W).tobytes()
    server.send("POST", "/v2/models/classifier/infer", A.tobytes(), 400, raw)


@pytest.mark.parametrize(
    ("inputs", "output", "cause"),
    [
        ([("a", A)], {}, 'lacks "b"'),
        ([("a", A), ("a", A)], {}, "a second time"),
        ([("a", A), ("c", B)], {}, "a, b"),
        ([("a", A), ("b", B)], {}, "takes int64"),
        ([("a", A[0]), ("b", INPUTS["b"])], {}, r"takes \[-1,3\]"),
        ([("a", A[:1]), ("b", INPUTS["b"])], {}, r"\bn\b"),
        ([("a", LABELS), ("b", INPUTS["b"])], {}, "BYTES|fp32"),
        (INPUTS.items(), {"name": "score"}, 'nearest is "scores"'),
        (INPUTS.items(), {"name": "label", "class_count": 1}, "cannot rank"),
    ],
)
def test_a_bad_call_names_its_cause(server, inputs, output, cause):
    outputs = [triton.InferRequestedOutput(**output)] if output else None
    with pytest.raises(InferenceServerException, match=rf"\[400\].*({cause})"):
        infer(server, "classifier", inputs, outputs)


def test_a_load_brings_external_data_and_outlasts_a_restart(serve, tmp_path):
    w = matrix(3, 20_000).round()
    files = split_files(linear(w), tmp_path / "export", "weights/all.bin")
    with serve("--data-dir", tmp_path / "data", "--max-body", "64K") as gemmd:
        load(gemmd, "m", files)
        assert_multiplies(gemmd, "m", w)
        assert gemmd.call("GET", "/v1/tensors") == {"tensors": []}
        with pytest.raises(InferenceServerException, match=r"file:1/weights/all\.bin"):
            load(gemmd, "m", {"model.onnx": files["model.onnx"], "all.bin": b"misplaced"})
        with pytest.raises(InferenceServerException, match=r"all\.bin"):
            load(gemmd, "m", files | {"weights/all.bin": b"short"})
    with serve("--data-dir", tmp_path / "data") as gemmd:
        assert_multiplies(gemmd, "m", w)


def test_tritons_config_may_hold_options(gemmd):
    config = {"backend": "onnxruntime", "max_batch_size": 8, "instance_group": [{"count": 2}]}
    config["parameters"] = {"to": {"string_value": "fp16"}, "intra_op_thread_count": {}}
    load(gemmd, "m", linear(), config)
    assert product_of(gemmd, "m")[1]["dtype"] == "fp16"
    assert_multiplies(gemmd, "m")


@pytest.mark.parametrize(
    ("files", "config", "cause"),
    [
        (linear(), 'backend: "onnxruntime"', "as JSON"),
        (linear(), {"steps": []}, "list of steps"),
        (linear(), {"parameters": {"quantize": {"string_value": "fp64"}}}, "8 bits"),
        (linear(), {"parameters": {"block": 32}}, "block"),
        (linear(), {"parameters": {"pooling": "cls"}}, "text models"),
        ({"other.onnx": file_of(linear())}, None, "file:1/model.onnx"),
        ({"other.onnx": file_of(linear())}, {"backend": "onnxruntime"}, "file:1/model.onnx"),
        ({"model.onnx": file_of(linear())[:-9]}, None, "cut short"),
        ({"model.onnx": b""}, None, "no graph"),
        ({"model.onnx": b"version https://git-lfs.github.com/spec/v1"}, {}, "git lfs pull"),
    ],
)
def test_after_a_bad_load_the_old_model_serves(server, files, config, cause):
    with pytest.raises(InferenceServerException, match=rf"\[400\].*{cause}"):
        load(server, "linear", files, config)
    assert_multiplies(server, "linear")


def test_beside_steps_a_tensor_may_be_called_model_onnx(gemmd):
    load_steps(gemmd, "m", [times("model.onnx")], {"model.onnx": npy(W)})
    assert_multiplies(gemmd, "m")


def test_unload_and_load_again(gemmd):
    load(gemmd, "m", linear())
    with connect(gemmd) as client:
        client.unload_model("m")
        assert not client.is_model_ready("m")
        client.load_model("m")
    assert_multiplies(gemmd, "m")


def test_an_output_that_kserve_cannot_carry_spares_the_others(gemmd):
    graph = "(float[n] x) => (int4[n] small, float[n] y) { small = Cast<to=22>(x) y = Neg(x) }"
    load(gemmd, "m", parse(graph))
    with pytest.raises(InferenceServerException, match="int4, which KServe cannot carry"):
        infer(gemmd, "m", [("x", A[0])])
    answer = infer(gemmd, "m", [("x", A[0])], [triton.InferRequestedOutput("y")])
    assert answer.as_numpy("y").tolist() == (-A[0]).tolist()
