"""Text models give what transformers and sentence-transformers give: see exports/texts.py."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.interop.text_models import unit

REAL = [
    "all-MiniLM-L6-v2",
    "e5-small-v2",
    "all-mpnet-base-v2",
    "paraphrase-multilingual-MiniLM-L12-v2",
    "roberta-base",
    "ModernBERT-base",
    "SmolLM2-135M-Instruct",
    "ms-marco-MiniLM-L6-v2",
    "distilbert-base-uncased-finetuned-sst-2-english",
]


def read(path):
    return json.loads(path.read_text())


def rows_of(gemmd, model, task, inputs):
    """Vectors as the model gives them, or logits in the order of its labels."""
    if task == "embed":
        request = {"model": model, "inputs": inputs, "normalize": False}
        return np.float32(gemmd.call("POST", "/embed", request))
    (kind,) = gemmd.call("GET", f"/info?model={model}")["model_type"].values()
    batch = [[each] if isinstance(each, str) else each for each in inputs]
    answer = gemmd.call("POST", "/predict", {"model": model, "inputs": batch, "raw_scores": True})
    scores = [{each["label"]: each["score"] for each in row} for row in answer]
    return np.float32([[row[label] for label in kind["label2id"]] for row in scores])


def cosines(found, expected):
    """Two vectors of zeros agree, and one of zeros agrees with no other."""
    assert (found.any(1) == expected.any(1)).all()
    return (unit(np.float64(found[found.any(1)])) * unit(expected[found.any(1)])).sum(1)


@pytest.mark.parametrize("name", REAL)
def test_a_real_model(name, exports, start):
    case = read(exports / f"texts/{name}.json")
    gemmd, expected = start("--model", case["source"], "--device=cpu"), np.array(case["rows"])
    found = rows_of(gemmd, name, case["task"], case["inputs"])
    if case["task"] == "embed":
        print(f"1 - cosine is at most {1 - cosines(found, expected).min():.1e}")
        assert cosines(found, expected).min() > 0.9999
        assert_allclose(np.linalg.norm(found, axis=1), np.linalg.norm(expected, axis=1), 1e-3)
    else:
        print(f"logits differ by at most {np.abs(found - expected).max():.1e}")
        assert_allclose(found, expected, rtol=0, atol=0.002)
    for row, alone in zip(found[:3], case["inputs"], strict=False):
        assert (rows_of(gemmd, name, case["task"], [alone]) == row).all()


def test_tiny_models_of_every_family_and_module(exports, start, every_isa, subtests):
    cases = {path.stem: read(path) for path in sorted(exports.glob("texts/tiny-*.json"))}
    assert len(cases) > 30
    flags = [f"--model={case['source']}" for case in cases.values()]
    for isa in every_isa:
        gemmd, lonely = (
            start(*flags, "--device=cpu", f"--isa={isa}", f"--threads={n}") for n in (3, 1)
        )
        for name, case in cases.items():
            with subtests.test(name=name, isa=isa):
                found = rows_of(gemmd, name, case["task"], case["inputs"])
                assert_allclose(found, case["rows"], rtol=1e-4, atol=1e-4)
                alone = [rows_of(lonely, name, case["task"], [each]) for each in case["inputs"]]
                assert (np.vstack(alone) == found).all()


@pytest.mark.parametrize(
    ("options", "least"),
    [
        ("to=bf16", 0.9999),
        ("quantize=int8&precision=int8", 0.99),
        ("quantize=uint4&block=32", 0.94),
    ],
)
def test_narrow_weights_stay_close(options, least, exports, start):
    case = read(exports / "texts/all-MiniLM-L6-v2.json")
    gemmd = start("--model", f"m={case['source']}?{options}", "--device=cpu")
    found = rows_of(gemmd, "m", "embed", case["inputs"])
    print(f"the mean cosine is {cosines(found, np.array(case['rows'])).mean():.5f}")
    assert cosines(found, np.array(case["rows"])).mean() > least
    assert (rows_of(gemmd, "m", "embed", case["inputs"][:1]) == found[0]).all()
