"""The choice of device over HTTP: on a GPU where there is one, and the refusal elsewhere."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from loadtest.service import serving
from tests.interop.client import Gemmd, to_array


def devices(gemmd):
    return gemmd.call("GET", "/v1/info")["devices"]


@pytest.fixture
def gpu(gemmd):
    if "cuda" not in devices(gemmd):
        pytest.skip("there is no GPU")
    return gemmd


def halves(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float16)


def test_without_a_gpu_cuda_is_refused_with_the_reason(start, monkeypatch, binary):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    gemmd = start()
    assert devices(gemmd) == ["cpu"]
    job = {"a": [[1]], "b": [[2]]}
    assert gemmd.call("POST", "/v1/matmul", job)["device"] == "cpu"
    error = gemmd.call("POST", "/v1/matmul", job | {"device": "cuda"}, expect=400)
    assert (error["code"], error["field"]) == ("device_unavailable", "device")
    assert re.search("CUDA|driver", error["error"])

    command = [binary, "--listen", "127.0.0.1:0", "--device", "cuda"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert ended.returncode != 0
    assert "no cuda device" in ended.stderr


def test_auto_sends_only_large_work_to_the_gpu(gpu):
    small = gpu.call("POST", "/v1/matmul", {"a": [[1]], "b": [[2]]})
    a, b = halves(512, 4096), halves(4096, 4096)
    large = gpu.call("POST", "/v1/matmul", {"a": a, "b": gpu.store("w", b), "encoding": "base64"})
    assert (small["device"], large["device"]) == ("cpu", "cuda")
    expected = a.astype(np.float32) @ b.astype(np.float32)
    np.testing.assert_allclose(to_array(large["result"]), expected, rtol=1e-3, atol=1e-2)


@pytest.mark.usefixtures("gpu")
def test_the_flag_makes_cuda_the_default(start):
    gemmd = start("--device", "cuda")
    for fields, device in ({}, "cuda"), ({"device": "cpu"}, "cpu"):
        answer = gemmd.call("POST", "/v1/matmul", {"a": [[3]], "b": [[2]]} | fields)
        assert (answer["device"], to_array(answer["result"])) == (device, 6)


def test_a_stored_index_is_searched_on_the_gpu_until_it_is_deleted(gpu):
    rows = halves(50_000, 384)
    steps = [
        {"op": "matmul", "b": gpu.store("index", rows), "trans_b": True},
        {"op": "top_k", "k": 10},
    ]
    job = {"x": rows[[5, 40_000]], "steps": steps, "device": "cuda"}
    answer = gpu.call("POST", "/v1/run", job)
    scores = job["x"].astype(np.float64) @ rows.T.astype(np.float64)
    np.testing.assert_array_equal(to_array(answer["indices"]), np.argsort(-scores)[:, :10])
    assert gpu.metric("gemmd_gpu_memory_bytes") >= rows.nbytes
    assert gpu.metric("gemmd_gpu_busy_seconds_total") > 0

    gpu.send("DELETE", "/v1/tensors/index")
    gpu.compute("cast", x=[1], to="fp16", device="cuda")
    assert gpu.metric("gemmd_gpu_memory_bytes") < rows.nbytes


def test_clients_of_both_devices_share_stored_weights(gpu):
    b = halves(1024, 2048)
    weights = gpu.store("w", b)

    def multiply(rows):
        a, device = halves(rows, 1024), "cuda" if rows % 4 else "cpu"
        with closing(Gemmd(gpu.port)) as client:
            return a, client.compute("matmul", a=a, b=weights, device=device, encoding="base64")

    with ThreadPoolExecutor(16) as clients:
        for a, result in clients.map(multiply, range(1, 100)):
            expected = a.astype(np.float32) @ b.astype(np.float32)
            np.testing.assert_allclose(result, expected, rtol=1e-3, atol=1e-2)


@pytest.mark.usefixtures("gpu")
def test_a_fatal_error_fails_readiness_and_spares_the_cpu(binary):
    broken = binary.with_name("gemmd-broken-gpu")
    if not broken.exists():
        pytest.skip("make test-gpu builds the server whose GPU fails")
    job = {"a": [[3]], "b": [[2]]}
    with serving(broken) as port, closing(Gemmd(port)) as gemmd:
        for _ in range(2):
            error = gemmd.call("POST", "/v1/matmul", job | {"device": "cuda"}, expect=500)
            assert "launch failure" in error["error"]
        assert "launch failure" in gemmd.call("GET", "/readyz", expect=500)["error"]
        assert gemmd.compute("matmul", device="cpu", **job) == 6
