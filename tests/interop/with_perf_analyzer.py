"""NVIDIA's perf_analyzer, taken from PATH. `make test-perf-analyzer` installs it and runs this."""

import re

import numpy as np
import pytest

from loadtest.service import HOST
from tests.interop.grpc_server import serving_grpc
from tests.interop.programs import run

# Any three windows count as stable: this checks the protocol, not the speed.
BRIEFLY = "--measurement-interval 300 --stability-percentage 999 --max-trials 10"


@pytest.fixture
def server(binary):
    with serving_grpc(binary) as server:
        yield server


@pytest.mark.parametrize(
    "options",
    [
        "",
        "-b 8 -x 1 --concurrency-range 4 --async",
        "--input-tensor-format json --output-tensor-format json",
        "-i grpc",
        "-i grpc --streaming -b 8 --concurrency-range 4",
        "-i grpc --async --grpc-compression-algorithm gzip",
    ],
)
def test_profiles_a_model(server, options):
    gemmd = server.http
    port = server.port if "grpc" in options else gemmd.port
    weights = gemmd.store("w", np.ones((384, 1000), np.float16))
    steps = [{"op": "matmul", "b": weights}, {"op": "top_k", "k": 10}]
    gemmd.call("PUT", "/v1/models/search", {"steps": steps})
    arguments = f"-m search -u {HOST}:{port} {BRIEFLY} {options}"
    report = run("perf_analyzer", *arguments.split())
    print(report)
    for count in (
        "Request count",
        "Inference count",
        "Execution count",
        "Successful request count",
    ):
        assert int(re.search(rf"{count}: (\d+)", report)[1]) > 0
    (statistics,) = gemmd.call("GET", "/v2/models/stats")["model_stats"]
    assert statistics["inference_stats"]["fail"]["count"] == 0
