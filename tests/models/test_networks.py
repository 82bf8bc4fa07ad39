"""Tiny networks, as both of PyTorch's exporters write them, at sizes other than the export's."""

import re
from collections import Counter
from contextlib import ExitStack

import numpy as np
import pytest

from tests.interop.onnx_peer import (
    assert_close,
    assert_same_bits,
    outputs_of,
    peer,
    run,
    run_together,
)

NETWORKS = ["bert", "xlm_roberta", "mpnet", "modernbert", "qwen3", "gpt2", "resnet", "vit"]
EXPORTS = [f"{name}-{exporter}" for name in NETWORKS for exporter in ("torchscript", "dynamo")]
# Batches and lengths. The exports were made at 2 x 11.
SIZES = [(1, 1), (1, 7), (3, 20), (5, 2), (2, 131)]

every_export = pytest.mark.parametrize("export", EXPORTS)


def inputs_for(export, batch, length):
    random = np.random.default_rng([batch, length])
    if export.startswith(("resnet", "vit")):
        sides = (32, 32) if export.startswith("vit") else (16 + length % 30, 37)
        return {"pixel_values": random.standard_normal((batch, 3, *sides), np.float32)}
    lengths = random.integers(1, length, (batch, 1), endpoint=True)
    lengths[0] = length
    mask = (np.arange(length) < lengths).astype(np.int64)
    ids = np.where(mask, random.integers(3, 100, mask.shape), 1)
    types = {"token_type_ids": ids % 2} if export.startswith("bert") else {}
    return {"input_ids": ids, "attention_mask": mask} | types


def stages_of(gemmd, model):
    """The ops and the kernel of each stage of its plan."""
    stages = gemmd.call("GET", f"/v1/models/{model}/plan")["stages"]
    return [([node["op"] for node in stage["nodes"]], stage["kernel"]) for stage in stages]


@pytest.fixture(scope="module")
def serve_all(serve, exports):
    """`serve_all("--threads", "1")` runs a server with every export, for this file's tests."""
    models = [flag for name in EXPORTS for flag in ("--model", exports / "networks" / name)]
    with ExitStack() as servers:
        yield lambda *flags: servers.enter_context(serve(*models, "--device", "cpu", *flags))


@pytest.fixture(scope="module")
def alone(serve_all):
    return serve_all("--threads", "1")


@pytest.fixture(scope="module")
def by_isa(serve_all, alone):
    return {isa: serve_all("--isa", isa) for isa in alone.call("GET", "/v1/info")["isas"]}


@pytest.fixture(scope="module")
def patient(serve_all):
    flags = ["--batch-delay-us", "100000", "--max-batch-rows", "4096"]
    return [serve_all("--threads", threads, *flags) for threads in ("1", "3")]


@every_export
def test_it_agrees_with_onnx_runtime(export, exports, by_isa):
    expect = peer(exports / "networks" / export / "model.onnx")
    for size in SIZES:
        inputs = inputs_for(export, *size)
        expected = expect(inputs)
        for isa, gemmd in by_isa.items():
            assert_close(run(gemmd, export, inputs), expected, 1e-5, f"{isa} {size}")


@every_export
def test_requests_stack_and_keep_their_bits(export, alone, patient):
    requests = [inputs_for(export, *size) for size in SIZES]
    expected = [run(alone, export, inputs) for inputs in requests]
    for gemmd in patient:
        answers = run_together(gemmd, export, requests)
        assert max(answer["batch"]["requests"] for answer in answers) > 1
        for answer, outputs in zip(answers, expected, strict=True):
            assert_same_bits(outputs_of(answer), outputs)


# How often each stage must occur in the plan of two layers, less the additions of biases. A
# product that stands alone is that of Q, K and V together.
ENCODER = {"matmul": 2, "attention": 2, "matmul+gelu": 2, "matmul+add": 4, "matmul+tanh": 1}
ENCODER |= {"layer_norm": 5}
STAGES = {
    "modernbert": {"matmul": 4, "attention": 2, "gelu+mul": 2, "matmul+add": 4, "layer_norm": 5},
    "qwen3": {"matmul": 2, "attention": 2, "matmul+silu": 2, "matmul+mul": 2, "matmul+add": 4}
    | {"rms_norm": 9},
    "gpt2": {"matmul": 2, "attention": 2, "matmul+gelu_tanh": 2, "matmul+add": 4, "layer_norm": 5},
    "vit": ENCODER | {"matmul+add": 5},
    "resnet": {"matmul+add+relu": 10, "matmul+add": 2},
}
SPELT_OUT = {"softmax", "erf", "sqrt", "sigmoid", "sizes"}


def outline(ops):
    """Without the gains and biases that follow a norm, come before an activation, or repeat."""
    text = re.sub(r"(\+add)+(\+mul(\+add)+)?", "+add", "+".join(ops))
    return re.sub(r"(?<=norm)\+.*|\+add(?=\+gelu)", "", text)


@every_export
def test_its_plan_is_fused(export, alone):
    stages = [ops for ops, _ in stages_of(alone, export)]
    assert not SPELT_OUT & {op for ops in stages for op in ops}
    heavy = Counter(
        outline(ops) for ops in stages if re.match("matmul|attention|gelu|relu|.*norm", ops[0])
    )
    assert heavy == STAGES.get(export.split("-")[0], ENCODER)


@pytest.mark.parametrize("export", [name for name in EXPORTS if name.startswith(("bert", "xlm"))])
def test_nothing_is_as_large_as_the_scores(export, alone):
    request = {"model": export, "inputs": inputs_for(export, 2, 131), "profile": True}
    stages = alone.call("POST", "/v1/run", request)["profile"]["stages"]
    assert max(node["shape"].count(131) for stage in stages for node in stage["nodes"]) == 1
