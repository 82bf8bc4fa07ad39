"""The exported networks and estimators on a GPU, beside ONNX Runtime on the CPU."""

from contextlib import closing

import numpy as np
import pytest

from loadtest.service import serving
from tests.interop.client import Gemmd
from tests.interop.onnx_peer import assert_close, outputs_of, peer
from tests.models.test_estimators import every_estimator
from tests.models.test_networks import EXPORTS, SIZES, every_export, inputs_for


@pytest.fixture(scope="module")
def gpu(gpu_binary, exports):
    models = [f"--model={exports / 'networks' / name}" for name in EXPORTS]
    with serving(gpu_binary, *models) as port, closing(Gemmd(port)) as client:
        yield client


def check(gpu, request, expected, tolerance):
    """A size is recorded at its second run, and replayed at its third."""
    for _ in range(3):
        answer = gpu.call("POST", "/v1/run", request | {"device": "cuda"})
        assert_close(outputs_of(answer), expected, tolerance)


@every_export
@pytest.mark.parametrize(("precision", "tolerance"), [("full", 2e-5), ("fp16", 1e-2)])
def test_a_network_agrees_with_onnx_runtime(export, precision, tolerance, exports, gpu):
    expect = peer(exports / "networks" / export / "model.onnx")
    for size in SIZES:
        inputs = inputs_for(export, *size)
        request = {"model": export, "inputs": inputs, "precision": precision}
        check(gpu, request, expect(inputs), tolerance)


@every_estimator
def test_an_estimator_agrees_with_onnx_runtime(name, exports, gpu):
    folder = exports / "estimators" / name
    gpu.send("PUT", f"/v1/models/{name}", (folder / "model.onnx").read_bytes())
    with np.load(folder / "answers.npz") as file:
        inputs = {"X": next(iter(file.values()))}
    check(gpu, {"model": name, "inputs": inputs}, peer(folder / "model.onnx")(inputs), 2e-5)
