"""The models that the operator names with --model: files, folders and ids of a hub on loopback."""

import base64
import os
import signal
import subprocess
from contextlib import closing

import numpy as np
import pytest

from loadtest.service import HOST, PATIENCE_SECONDS, wait_until, wait_until_ready
from tests.interop import text_models
from tests.interop.client import Gemmd
from tests.interop.directories import killable, reload, revisions, spawned
from tests.interop.fake_hub import FakeHub
from tests.interop.served_models import (
    A,
    W,
    assert_multiplies,
    file_of,
    linear,
    product_of,
    split_files,
)
from tests.interop.stored import matrix

WIDE = matrix(3, 200).round()


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """Every test has it, as a path that does not exist may be taken for an id."""
    for name in [name for name in os.environ if name.startswith("HF_")]:
        monkeypatch.delenv(name)
    export = split_files(linear(WIDE), tmp_path / "export")
    files = {"config.json": b"{}"} | {f"onnx/{name}": data for name, data in export.items()}
    with closing(FakeHub(files)) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url())
        monkeypatch.setenv("HF_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", HOST)
        yield server


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fraud.onnx").write_bytes(file_of(linear()))


def named(*sources):
    return [word for source in sources for word in ("--model", source)]


def names(gemmd):
    return [model["name"] for model in gemmd.call("GET", "/v1/models")["models"]]


def refusal(binary, *sources, status=1):
    command = [binary, "--listen", f"{HOST}:0", *named(*sources)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert done.returncode == status, done.stderr
    return done.stderr


def test_files_and_folders_with_names_and_options(start, tmp_path, hub):
    (tmp_path / "a=b?.onnx").write_bytes(file_of(linear(2 * W)))
    (tmp_path / "org").mkdir()
    (tmp_path / "org/model").symlink_to(tmp_path / "export")
    sources = ["fraud.onnx", "half=./fraud.onnx?to=fp16", "odd=./a=b?.onnx", "export/", "org/model"]
    gemmd = start(*named(*sources, f"whole={tmp_path}/export/model.onnx"))
    weights = {"export": WIDE, "fraud": W, "half": W, "model": WIDE, "odd": 2 * W, "whole": WIDE}
    assert names(gemmd) == list(weights)
    for name, w in weights.items():
        assert_multiplies(gemmd, name, w)
    assert product_of(gemmd, "half")[1]["dtype"] == "fp16"
    assert len(set(revisions(gemmd).values())) == 4  # three hold the same
    assert hub.requests == []


def test_safetensors_win_over_an_onnx_file_and_config_json_alone_does_not(start, tmp_path):
    text_models.write(tmp_path / "both", text_models.files())
    (tmp_path / "both/model.onnx").write_bytes(file_of(linear()))
    (tmp_path / "export/config.json").write_text("{}")
    gemmd = start(*named("both", "export"))
    assert [each["kind"] for each in gemmd.call("GET", "/v1/models")["models"]] == ["text", "onnx"]
    assert gemmd.call("GET", "/v1/models/both/plan")["stages"]
    for job in ({"x": [1]}, {"inputs": {"text": ["a cat"]}}):
        refused = gemmd.call("POST", "/v1/run", {"model": "both", **job}, 400)
        assert "/v1/embeddings" in refused["error"]


def test_the_working_folder_gives_its_name(start, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path / "export")
    assert names(start("--model", ".")) == ["export"]


def test_the_variable_holds_several_and_the_flag_wins(start, monkeypatch):
    monkeypatch.setenv("GEMMD_MODEL", "a=fraud.onnx?quantize=int8&precision=int8; export ;\n")
    assert names(start()) == ["a", "export"]
    assert names(start("--model=fraud.onnx")) == ["fraud"]


def test_the_file_may_change_once_it_is_loaded(start, tmp_path):
    gemmd = start("--model", "export")
    for file in (tmp_path / "export").iterdir():
        file.write_bytes(b"")
    assert_multiplies(gemmd, "export", WIDE)


def test_no_request_changes_it_and_it_is_not_stored(binary, serve, tmp_path):
    other = file_of(linear(2 * W))
    with serve("--data-dir", "data") as gemmd:
        gemmd.send("PUT", "/v1/models/fraud", other)
    with killable(binary, "data", flags=named("fraud.onnx", "export")) as (process, gemmd):
        files = {"parameters": {"file:1/model.onnx": base64.b64encode(other).decode()}}
        for answer in (
            gemmd.send("PUT", "/v1/models/fraud", other, 409).json(),
            gemmd.call("PUT", "/v1/models/fraud", {"steps": [{"op": "relu"}]}, 409),
            gemmd.call("DELETE", "/v1/models/fraud", expect=409),
            gemmd.call("POST", "/v2/repository/models/fraud/load", files, 409),
        ):
            assert "--model" in answer["error"]
        gemmd.call("POST", "/v2/repository/models/fraud/unload")
        gemmd.call("POST", "/v2/repository/models/fraud/load")
        (tmp_path / "data/new.onnx").write_bytes(other)
        reload(process, lambda: "new" in names(gemmd))
        assert_multiplies(gemmd, "fraud")
    with serve("--data-dir", "data") as gemmd:
        assert names(gemmd) == ["fraud", "new"]
        assert_multiplies(gemmd, "fraud", 2 * W)


@pytest.mark.parametrize(
    ("sources", "cause"),
    [
        (["absent.onnx"], "no such file"),
        (["models/absent.onnx"], "no such file"),
        (["models/absent"], "neither a path here nor a model"),
        (["name="], "no such file"),
        (["empty"], "neither config.json nor model.onnx"),
        (["."], "name a file, as in ./"),
        (["cut.onnx"], "cut short"),
        (["empty.onnx"], "no graph"),
        (["pipe.onnx"], "file"),
        (["epoch=3.onnx"], "write NAME="),
        (["_a=fraud.onnx"], "name"),
        (["stats=fraud.onnx"], "choose another name"),
        (["x" * 200 + "=fraud.onnx"], "128"),
        (["fraud.onnx", "fraud=export"], "an earlier model"),
        (["fraud.onnx?quantise=int8"], "quantize"),
        (["fraud.onnx?quantize"], "no value"),
        (["fraud.onnx?to=fp16&to=fp16"], "twice"),
        (["fraud.onnx?precision=half"], "fp16"),
        (["fraud.onnx?pooling=cls"], "for text models"),
        (["org/model"], "org/model:onnx/model.onnx"),
        (["org/model:absent.onnx"], "has no file absent.onnx"),
        (["org/model@absent:onnx/model.onnx"], "no branch"),
    ],
    ids=lambda value: value[-1][:30] if isinstance(value, list) else "",
)
def test_one_that_cannot_load_ends_the_start(binary, tmp_path, sources, cause):
    (tmp_path / "empty").mkdir()
    (tmp_path / "empty.onnx").touch()
    (tmp_path / "cut.onnx").write_bytes(file_of(linear())[:-9])
    (tmp_path / "epoch=3.onnx").write_bytes(file_of(linear()))
    os.mkfifo(tmp_path / "pipe.onnx")
    source, _, reason = refusal(binary, *sources).partition("--model ")[2].partition(": ")
    assert sources[-1].startswith(source)
    assert cause in reason


def test_an_empty_flag_is_a_wrong_setting(binary):
    assert "--model" in refusal(binary, "", status=2)


def test_external_data_lies_in_the_models_folder(binary, tmp_path):
    data = tmp_path / "export/model.onnx.data"
    outside = data.rename(tmp_path / "outside")
    assert "model.onnx.data: No such file" in refusal(binary, "export")
    data.symlink_to(outside)
    assert "outside the model's folder" in refusal(binary, "export")


def test_a_file_of_the_hub_answers_to_its_name_and_its_id(start, hub):
    source = "org/model@main:onnx/model.onnx"
    gemmd = start("--model", f"net={source}?to=fp16")
    for name in ("net", "org/model", source):
        assert_multiplies(gemmd, name, WIDE)
        assert gemmd.call("GET", f"/v1/models/{name}")["name"] == "net"
    x = {"name": "x", "datatype": "FP32", "shape": A.shape, "data": A.tolist()}
    (y,) = gemmd.call("POST", "/v2/models/org/model/infer", {"inputs": [x]})["outputs"]
    np.testing.assert_array_equal(y["data"], (A @ WIDE).ravel())
    (counts,) = gemmd.call("GET", "/v2/models/org/model/stats")["model_stats"]
    assert counts["inference_count"] == len(A)
    gemmd.call("DELETE", "/v1/models/org/model", expect=409)


def test_the_cache_serves_offline_with_the_same_revision(start, hub, monkeypatch):
    hub.files = {name.removeprefix("onnx/"): data for name, data in hub.files.items()}
    online = revisions(start("--model", "org/model"))
    hub.requests.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert revisions(start("--model", "org/model")) == online
    assert revisions(start("--model", "model=export")) == online
    assert hub.requests == []


def test_a_request_names_no_path_and_no_id(gemmd, hub, tmp_path):
    for name in ("org/model:onnx/model.onnx", "fraud.onnx", "export", str(tmp_path / "export")):
        gemmd.call("POST", "/v1/run", {"model": name, "x": A}, 404)
        answer = gemmd.send("POST", f"/v2/repository/models/{name}/load", expect=None)
        assert answer.status in (400, 404)
    assert hub.requests == []


def test_during_a_download_it_lives_is_not_ready_and_can_be_stopped(binary, hub):
    hub.faults = ["wait"]
    flags = named("org/model:onnx/model.onnx")
    with spawned(binary, "data", flags=flags) as (process, port), closing(Gemmd(port)) as gemmd:
        wait_until_ready(process, port, "/healthz")
        wait_until(hub.downloads, "the download")
        assert gemmd.call("GET", "/readyz", expect=503)["code"] == "loading"
        process.send_signal(signal.SIGTERM)
        assert process.wait(PATIENCE_SECONDS) == 0
