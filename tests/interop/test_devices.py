"""The choice of device over HTTP: on a fake GPU, on a real one, and the refusal without one."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import numpy as np
import pytest

from loadtest.service import serving
from tests.interop import text_models
from tests.interop.client import Gemmd, to_array


def devices(gemmd):
    return gemmd.call("GET", "/v1/info")["devices"]


@pytest.fixture
def gpu(start_on_gpu):
    return start_on_gpu()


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


def test_auto_sends_only_large_work_to_the_gpu(start_on_gpu):
    gpu = start_on_gpu("--threads", "2")
    small = gpu.call("POST", "/v1/matmul", {"a": [[1]], "b": [[2]]})
    a, b = halves(128, 1024), halves(1024, 2048)
    large = gpu.call("POST", "/v1/matmul", {"a": a, "b": gpu.store("w", b), "encoding": "base64"})
    assert (small["device"], large["device"]) == ("cpu", "cuda")
    expected = a.astype(np.float32) @ b.astype(np.float32)
    np.testing.assert_allclose(to_array(large["result"]), expected, rtol=1e-3, atol=1e-2)


def test_the_flag_makes_cuda_the_default(start_on_gpu):
    gemmd = start_on_gpu("--device", "cuda")
    assert gemmd.call("GET", "/v1/info")["limits"]["max_batch_tokens"] == 16384
    for fields, device in ({}, "cuda"), ({"device": "cpu"}, "cpu"):
        answer = gemmd.call("POST", "/v1/matmul", {"a": [[3]], "b": [[2]]} | fields)
        assert (answer["device"], to_array(answer["result"])) == (device, 6)


def test_a_stored_index_is_searched_on_the_gpu_until_it_is_deleted(gpu):
    rows = halves(5000, 384)
    steps = [
        {"op": "matmul", "b": gpu.store("index", rows), "trans_b": True},
        {"op": "top_k", "k": 10},
    ]
    job = {"x": rows[[5, 4000]], "steps": steps, "device": "cuda"}
    answer = gpu.call("POST", "/v1/run", job)
    scores = job["x"].astype(np.float64) @ rows.T.astype(np.float64)
    np.testing.assert_array_equal(to_array(answer["indices"]), np.argsort(-scores)[:, :10])
    assert gpu.metric("gemmd_gpu_memory_bytes") >= rows.nbytes
    assert gpu.metric("gemmd_gpu_busy_seconds_total") > 0

    gpu.send("DELETE", "/v1/tensors/index")
    gpu.compute("cast", x=[1], to="fp16", device="cuda")
    assert gpu.metric("gemmd_gpu_memory_bytes") < rows.nbytes


def test_clients_of_both_devices_share_stored_weights(start_on_gpu):
    gpu = start_on_gpu("--max-batch-rows", "64")  # so that batches follow one another
    b = halves(64, 128)
    weights = gpu.store("w", b)

    def multiply(rows):
        a, device = halves(rows, 64), "cuda" if rows % 4 else "cpu"
        with closing(Gemmd(gpu.port)) as client:
            return a, client.compute("matmul", a=a, b=weights, device=device, encoding="base64")

    with ThreadPoolExecutor(16) as clients:
        for a, result in clients.map(multiply, range(1, 100)):
            expected = a.astype(np.float32) @ b.astype(np.float32)
            np.testing.assert_allclose(result, expected, rtol=1e-3, atol=1e-2)


def test_texts_of_many_clients_get_the_vectors_that_the_cpu_gives(start, start_on_gpu, tmp_path):
    model = f"--model={text_models.write(tmp_path, text_models.files())}?to=fp16"
    cpu = start(model, "--device=cpu")
    gpu = start_on_gpu(model, "--device=cuda", "--max-batch-tokens=40")
    requests = [{"inputs": ["a cat sat " * (i % 7), "the dog " * (i % 5)]} for i in range(60)]

    def embed(port, request):
        with closing(Gemmd(port)) as client:
            return client.call("POST", "/embed", request)

    with ThreadPoolExecutor(8) as clients:
        found, expected = (
            np.array(list(clients.map(partial(embed, each.port), requests))) for each in (gpu, cpu)
        )
    assert (found * expected).sum(axis=-1).min() > 0.9995
    assert gpu.metric("gemmd_gpu_busy_seconds_total") > 0


def test_weights_too_large_for_the_gpu_are_refused_or_left_to_the_cpu(binary, monkeypatch):
    monkeypatch.setenv("FAKE_GPU_BYTES", "1000000")
    fake = binary.with_name("gemmd-fake-gpu")
    with serving(fake, "--threads=2") as port, closing(Gemmd(port)) as gemmd:
        job = {"a": halves(128, 1024), "b": gemmd.store("w", halves(1024, 2048))}
        assert gemmd.call("POST", "/v1/matmul", job | {"encoding": "base64"})["device"] == "cpu"
        error = gemmd.call("POST", "/v1/matmul", job | {"device": "cuda"}, expect=413)
        assert "on the GPU, which has 1000000" in error["error"]


def test_a_fatal_error_fails_the_probes_and_spares_the_cpu(gpu_binary, monkeypatch):
    monkeypatch.setenv("FAKE_GPU_BREAKS", "1")
    broken = gpu_binary if "fake" in gpu_binary.name else gpu_binary.with_name("gemmd-broken-gpu")
    if not broken.exists():
        pytest.skip("make test-gpu builds the server whose GPU fails")
    job = {"a": [[3]], "b": [[2]]}
    with serving(broken) as port, closing(Gemmd(port)) as gemmd:
        for _ in range(2):
            error = gemmd.call("POST", "/v1/matmul", job | {"device": "cuda"}, expect=500)
            assert "launch failure" in error["error"]
        for probe in ("/readyz", "/healthz"):
            assert "launch failure" in gemmd.call("GET", probe, expect=500)["error"]
        assert gemmd.compute("matmul", device="cpu", **job) == 6
