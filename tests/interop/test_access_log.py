"""The access log explains a request, and holds nothing of its body."""

import json

import pytest

from loadtest.service import HOST, json_body
from tests.interop.grpc_server import INFER, request_for, serving_grpc
from tests.interop.text_models import one_of_each_kind

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
PARENT = f"00-{TRACE}-00f067aa0ba902b7-01"
LOGGED = ("--log-format", "json", "--access-log")


def requests_in(log, path):
    events = map(json.loads, log.splitlines())
    return [event for event in events if event["event"] == "request" and event["path"] == path]


def test_a_request_for_texts(serve, tmp_path, capfd):
    (tmp_path / "keys").write_text("s3cret shop run\n")
    with serve(*LOGGED, "--api-key-file", tmp_path / "keys", *one_of_each_kind(tmp_path)) as gemmd:
        headers = {"Authorization": "Bearer s3cret", "traceparent": PARENT}
        served = gemmd.send(
            "POST", "/embed", json_body({"inputs": ["cat sat", "cat"]}), 200, headers
        )
        gemmd.send("POST", "/embed?cat", json_body({"inputs": "cat", "cat": 1}), None, headers)
        models = gemmd.send("GET", "/v1/models", headers=headers).json()["models"]
    log = capfd.readouterr().err
    line, refusal = requests_in(log, "/embed")
    (revision,) = (model["revision"] for model in models if model["name"] == "embedder")
    expected = {"id": served.headers["X-Request-Id"], "model": "embedder", "revision": revision}
    expected |= {"rows": 2, "tokens": 7, "key": "shop", "trace_id": TRACE, "status": 200}
    assert line.items() >= expected.items()
    assert 0 < line["queue_us"] + line["compute_us"] < line["duration_us"]
    assert line["peer"].startswith(f"{HOST}:")
    assert refusal["code"] == "unknown_field"
    assert "cat" not in log.replace(str(tmp_path), "")
    assert "s3cret" not in log


def test_a_call_of_grpc(binary, capfd):
    with serving_grpc(binary, *LOGGED) as server:
        server.store_product()
        metadata = [("traceparent", PARENT), ("x-request-id", "mine")]
        response, call = server.stub.ModelInfer.with_call(request_for(), metadata=metadata)
        assert dict(call.initial_metadata())["x-request-id"] == "mine"
    (line,) = requests_in(capfd.readouterr().err, INFER)
    expected = {"id": "mine", "method": "gRPC", "model": "m", "rows": 2, "trace_id": TRACE}
    assert line.items() >= expected.items()
    assert line["revision"] == response.parameters["revision"].string_param
    assert line["bytes_out"] == response.ByteSize()


@pytest.mark.parametrize("header", [PARENT.upper(), PARENT[:-1], PARENT.replace(TRACE, "0" * 32)])
def test_a_void_traceparent_is_left_out(serve, capfd, header):
    with serve(*LOGGED) as gemmd:
        gemmd.send("GET", "/healthz", headers={"traceparent": header})
    (line,) = requests_in(capfd.readouterr().err, "/healthz")
    assert "trace_id" not in line


def test_only_slow_requests(serve, capfd):
    flags = ("--log-format", "json", "--slow-request-ms", "500", "--batch-delay-us", "600000")
    with serve(*flags) as gemmd:
        gemmd.compute("matmul", a=[[1]], b=[[2]])
        gemmd.compute("matmul", a=[[1]], b=gemmd.store("w", [[2]]))
    (line,) = requests_in(capfd.readouterr().err, "/v1/matmul")
    assert line["queue_us"] > 500_000
