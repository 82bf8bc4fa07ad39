"""Text models load as their folders and options say, or gemmd ends with the cause."""

import json
import subprocess
from contextlib import closing

import numpy as np
import pytest
from safetensors.numpy import save

from loadtest.service import HOST, PATIENCE_SECONDS, free_port
from tests.interop import text_models as tiny
from tests.interop.fake_hub import FakeHub
from tests.interop.test_text import assert_close, embed
from tests.interop.text_models import pooled, states

TEXT = "the cat sat"
FILES = tiny.files()
BY_FIRST_TOKEN = FILES | {"1_Pooling/config.json": b'{"pooling_mode": "cls"}'}
SETTINGS = ["modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"]


@pytest.fixture
def vector(start):
    return lambda source: embed(start("--model", source), TEXT, normalize=False)[0]


@pytest.fixture
def refusal(binary):
    def refusal(source):
        command = [binary, "--listen", f"{HOST}:{free_port()}", "--model", source]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
        assert done.returncode == 1
        return done.stderr

    return refusal


def test_options(vector, tmp_path):
    folder = tiny.write(tmp_path / "m", FILES)
    assert_close(vector(f"{folder}?pooling=cls"), states(TEXT)[0])
    assert_close(vector(f"{folder}?pooling=last"), states(TEXT)[-1])
    assert_close(vector(f"{folder}?max_tokens=4"), pooled("the cat")[0])


def test_a_bare_model_is_pooled_by_the_mean(vector, tmp_path):
    folder = tiny.write(tmp_path / "m", BY_FIRST_TOKEN | dict.fromkeys(SETTINGS))
    assert_close(vector(folder), pooled(TEXT)[0])


def test_shards_with_a_prefix_and_old_names_and_settings_from_windows(vector, tmp_path):
    shards, index = [{}, {}], {}
    for number, (name, values) in enumerate(tiny.weights().items()):
        old = "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
        shards[number % 2][old], index[old] = values, f"{number % 2}.safetensors"
    files = {
        "model.safetensors": None,
        "model.safetensors.index.json": json.dumps({"weight_map": index}).encode(),
        **{f"{number}.safetensors": save(shard) for number, shard in enumerate(shards)},
        "config.json": b"\xef\xbb\xbf" + FILES["config.json"],
        "vocab.txt": FILES["vocab.txt"].replace(b"\n", b"\r\n"),
    }
    assert_close(vector(tiny.write(tmp_path / "m", FILES | files)), pooled(TEXT)[0])


def test_the_revision_follows_files_and_options_but_not_the_place(start, tmp_path):
    a, b = tiny.write(tmp_path / "a", FILES), tiny.write(tmp_path / "b", FILES)
    sources = [a, b, tiny.write(tmp_path / "c", BY_FIRST_TOKEN), f"d={a}?max_tokens=9"]
    listing = start(*(f"--model={source}" for source in sources)).call("GET", "/v1/models")
    first, *others = (model["revision"] for model in listing["models"])
    assert [other == first for other in others] == [True, False, False]


def without(name):
    return save({key: values for key, values in tiny.weights().items() if name not in key})


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({}, "?pooling=first", "use one of mean, cls, last"),
        ({}, "?max_tokens=-1", "a whole number"),
        ({}, "?max_tokens=49", "takes from 3 to 48"),
        ({}, "?token_input=1", "false, true"),
        (tiny.files(model_type="gpt2"), "", "export any other model to ONNX"),
        (tiny.files(position_embedding_type="relative_key"), "", "position_embedding_type"),
        (tiny.files(hidden_act="mish"), "", "hidden_act"),
        (tiny.files(intermediate_size=8), "", "the settings call for"),
        (tiny.files(vocab_size=8), "", "different models"),
        ({"config.json": b"{"}, "", "config.json"),
        ({"1_Pooling/config.json": None}, "", "1_Pooling/config.json"),
        ({"1_Pooling/config.json": b'{"pooling_mode": "cls", "new": 1}'}, "", "new"),
        ({"modules.json": FILES["modules.json"].replace(b".Pooling", b".CNN")}, "", "CNN"),
        ({"vocab.txt": None}, "", "tokenizer.json"),
        ({"tokenizer.json": b'{"model": {"vocab": '}, "", "tokenizer.json"),
        ({"model.safetensors": FILES["model.safetensors"][:-9]}, "", "is damaged"),
        ({"model.safetensors": b"version https://git-lfs.github.com"}, "", "git lfs pull"),
        ({"model.safetensors": without("1.output.dense")}, "", "lack encoder.layer.1.output"),
        ({"model.safetensors": None, "pytorch_model.bin": b"PK"}, "", "only as a pickle"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause(refusal, tmp_path, changes, options, cause):
    assert cause in refusal(tiny.write(tmp_path / "m", FILES | changes) + options)


def test_no_answer_holds_nan(start, tmp_path):
    weights = tiny.weights()
    weights["embeddings.word_embeddings.weight"][tiny.ids_of("dog")] = np.nan
    folder = tiny.write(tmp_path / "m", FILES | {"model.safetensors": save(weights)})
    gemmd = start("--model", folder, "--device=cpu")
    error = gemmd.call("POST", "/embed", {"inputs": ["cat", "a dog", "mat"]}, expect=500)["error"]
    assert error.startswith("inputs[1]: the model gave a value that is not finite")
    assert_close(embed(gemmd, "cat", normalize=False), pooled("cat"))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with closing(FakeHub(BY_FIRST_TOKEN | {"pytorch_model.bin": b"PK" * 999})) as hub:
        variables = {"HF_ENDPOINT": hub.url(), "HF_HOME": str(tmp_path), "no_proxy": HOST}
        for name, value in (variables | {"HF_HUB_CACHE": "", "HF_HUB_OFFLINE": ""}).items():
            monkeypatch.setenv(name, value)
        yield hub


def test_a_model_from_the_hub_answers_to_its_id_and_then_starts_offline(hub, start, monkeypatch):
    vectors = embed(start("--model=org/model"), TEXT, model="org/model", normalize=False)
    assert_close(vectors[0], states(TEXT)[0])
    assert not [path for _, _, path, _ in hub.requests if "pytorch_model" in path]
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert (embed(start("--model=org/model"), TEXT, normalize=False) == vectors).all()


@pytest.mark.parametrize("name", [*SETTINGS, "tokenizer_config.json"])
def test_a_partly_filled_cache_is_refused(hub, vector, refusal, tmp_path, monkeypatch, name):
    """transformers fetches no modules.json, without which this model would be pooled wrongly."""
    vector("org/model")
    (link,) = tmp_path.glob(f"hub/*/snapshots/*/{name}")
    link.unlink()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert f"only a part of the model: it lacks {name}" in refusal("org/model")
    if name == "modules.json":
        assert_close(vector("org/model?pooling=cls"), states(TEXT)[0])
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    assert_close(vector("org/model"), states(TEXT)[0])


def test_a_model_that_is_known_to_be_bare_starts_offline(hub, vector, monkeypatch):
    for name in SETTINGS:
        del hub.files[name]
    vector("org/model")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert_close(vector("org/model"), pooled(TEXT)[0])
