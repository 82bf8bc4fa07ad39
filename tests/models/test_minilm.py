"""The public ONNX files of all-MiniLM-L6-v2 answer tritonclient as ONNX Runtime would."""

import re
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import tritonclient.http as triton
from huggingface_hub import hf_hub_download

from loadtest.service import HOST
from tests.interop.onnx_peer import assert_close, assert_same_bits, outputs_of, peer, run_together

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
FILES = {"fp32": "onnx/model.onnx", "int8": "onnx/model_quantized.onnx"}
TEXTS = [
    "A cat sleeps on the sofa.",
    "The kitten is having a nap on a couch, in the last of the afternoon's sun.",
    "Interest rates rose.",
]


@pytest.fixture(scope="module")
def encode():
    """Each word of the texts is one token."""
    vocabulary = Path(hf_hub_download(REPOSITORY, "vocab.txt")).read_text().split("\n")

    def encode(texts):
        words = (["[CLS]", *re.findall(r"\w+|\S", text.lower()), "[SEP]"] for text in texts)
        rows = [list(map(vocabulary.index, row)) for row in words]
        ids = np.int64([row + [0] * (max(map(len, rows)) - len(row)) for row in rows])
        return {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": ids * 0}

    return encode


def infer(gemmd, inputs):
    tensors = [
        triton.InferInput(name, values.shape, "INT64").set_data_from_numpy(values)
        for name, values in inputs.items()
    ]
    with closing(triton.InferenceServerClient(f"{HOST}:{gemmd.port}")) as client:
        return {"last_hidden_state": client.infer("m", tensors).as_numpy("last_hidden_state")}


def embeddings(outputs, inputs):
    sums = (outputs["last_hidden_state"] * inputs["attention_mask"][..., None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


@pytest.mark.parametrize("dtype", FILES)
def test_it_agrees_with_onnx_runtime(dtype, encode, every_isa, serve):
    file, inputs = hf_hub_download(REPOSITORY, FILES[dtype]), encode(TEXTS)
    expected = peer(file)(inputs)
    for isa in every_isa:
        with serve("--isa", isa, "--device", "cpu", "--model", f"m={file}") as gemmd:
            found = infer(gemmd, inputs)
        cat, kitten, rates = vectors = embeddings(found, inputs)
        assert cat @ kitten > 0.5 > 0.2 > cat @ rates
        if dtype == "fp32":
            assert_close(found, expected, 1e-5, isa)
        else:
            # A last bit that differs can change a code, and each later layer makes more of that.
            assert (vectors * embeddings(expected, inputs)).sum(axis=1).min() > 0.99, isa


@pytest.mark.parametrize("dtype", FILES)
def test_stacked_requests_keep_their_bits(dtype, encode, start):
    """The int8 file finds one scale for all that it is given, which must be each request alone."""
    flags = ["--device", "cpu", "--model", f"m={hf_hub_download(REPOSITORY, FILES[dtype])}"]
    requests = [encode([text]) for text in TEXTS] + [encode(TEXTS)]
    alone = start(*flags, "--threads", "1")
    answers = run_together(
        start(*flags, "--threads", "3", "--batch-delay-us", "200000"), "m", requests
    )
    assert max(answer["batch"]["requests"] for answer in answers) > 1
    for answer, inputs in zip(answers, requests, strict=True):
        assert_same_bits(outputs_of(answer), infer(alone, inputs))
