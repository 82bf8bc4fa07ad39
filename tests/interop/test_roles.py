"""Every route of both transports, with a key of every role, with a wrong one and with none."""

import os
import re
import signal

import grpc
import numpy as np
import pytest

from loadtest.service import wait_until
from tests.interop.grpc_server import SERVICE, refusal_of, request_for, serving_grpc
from tests.interop.served_models import file_of, linear
from tests.interop.test_openapi import follow

KEYS = "k-admin boss\nk-run shop run\nk-metrics scraper metrics\n"
CALLERS = ["admin", "run", "metrics", "wrong", None]
VERBS = ("get", "put", "post", "delete", "patch")
GRPC_METHOD = r"/(inference|grpc)\."

# This restates the manual's rules, so that a wrong row in the route table shows.
OPEN = r"GET /(|health|healthz|readyz|openapi\.json|v2/health/\w+)$|.*/Server(Live|Ready)$|/grpc\."
ADMIN = r"PUT|DELETE|GET /v1/tensors/|.*(/rows|/(un)?load|/delete|/clear|/payload|Load|Unload)$"


def expected(call, caller):
    if re.match(OPEN, call) or caller == "admin":
        return "served"
    if caller in ("wrong", None):
        return "unauthorized"
    role = "metrics" if call == "GET /metrics" else "admin" if re.match(ADMIN, call) else "run"
    return "served" if caller == role else "forbidden"


def credentials(caller, header="authorization"):
    prefix = "Bearer " if header == "authorization" else ""
    return {header: f"{prefix}k-{caller}"} if caller else {}


def route_labels(server):
    """A new server has a series for each path of its route table, and for each method of gRPC."""
    metrics = server.http.send("GET", "/metrics", headers=credentials("metrics")).body.decode()
    return set(re.findall(r'route="(/[^"]*)"', metrics))


@pytest.fixture
def server(binary, tmp_path):
    (tmp_path / "keys").write_text(KEYS)
    with serving_grpc(binary, "--api-key-file", tmp_path / "keys", "--io-threads", "2") as server:
        yield server


@pytest.mark.parametrize("header", ["authorization", "api-key"])
def test_every_route_of_http(server, header):
    api = server.http.call("GET", "/openapi.json")
    paths = {path: follow(api, item) for path, item in api["paths"].items()}
    labels = {label for label in route_labels(server) if not re.match(GRPC_METHOD, label)}
    assert labels <= paths.keys()
    routes = [(verb.upper(), path) for path in labels for verb in VERBS if verb in paths[path]]
    assert {path for _, path in routes} == labels
    for method, pattern in routes:
        for caller in CALLERS:
            path = re.sub(r"{\w+}", "1", pattern)
            status = server.http.send(method, path, None, None, credentials(caller, header)).status
            outcome = {401: "unauthorized", 403: "forbidden"}.get(status, "served")
            assert outcome == expected(f"{method} {pattern}", caller), (method, path, caller)


@pytest.mark.parametrize("header", ["authorization", "api-key"])
def test_every_method_of_grpc(server, header):
    methods = [label for label in route_labels(server) if re.match(GRPC_METHOD, label)]
    assert len(methods) == 16
    refusals = {"UNAUTHENTICATED": "unauthorized", "PERMISSION_DENIED": "forbidden"}
    for method in methods:
        for caller in CALLERS:
            metadata = tuple(credentials(caller, header).items())
            call = server.channel.stream_stream(method)(iter([b""]), metadata=metadata)
            try:
                next(call)
                outcome = "served"
            except grpc.RpcError as error:
                outcome = refusals.get(error.code().name, "served")
            call.cancel()
            assert outcome == expected(method, caller), (method, caller)


def test_the_role_run_uses_weights_only_through_a_model(server):
    def ask(caller, method, path, body=None):
        return server.http.send(method, path, body, None, credentials(caller)).status

    assert ask("admin", "PUT", "/v1/tensors/w", b"[[2]]") == 200
    steps = b'"steps":[{"op":"matmul","b":{"ref":"w"}}]'
    assert ask("admin", "PUT", "/v1/models/m", b"{%s}" % steps) == 200
    assert ask("admin", "PUT", "/v1/models/onnx", file_of(linear())) == 200
    for method, path, body, status in [
        ("POST", "/v1/run", b'{"model":"m","x":[[1]]}', 200),
        ("POST", "/v1/matmul", b'{"a":[[1]],"b":[[1]]}', 200),
        ("GET", "/v1/models/onnx", None, 200),
        ("GET", "/v1/models/m", None, 403),
        ("POST", "/v1/matmul", b'{"a":[[1]],"b":{"ref":"w"}}', 403),
        ("POST", "/v1/cast", b'{"x":{"ref":"w"},"to":"fp32"}', 403),
        ("POST", "/v1/run", b'{"x":[[1]],%s}' % steps, 403),
        ("POST", "/v1/run", b'{"model":"m","x":{"ref":"w"}}', 403),
        ("POST", "/v1/run", b'{"model":"onnx","inputs":{"x":{"ref":"w"}}}', 403),
    ]:
        assert ask("run", method, path, body) == status, body or path


def test_a_revoked_key_ends_its_stream(server, tmp_path):
    def requests():
        yield request_for(np.float32([[1]]), "none")
        wait_until(lambda: answers, "the first answer")
        (tmp_path / "keys").write_text("k-admin\n")
        os.kill(server.pid, signal.SIGHUP)
        wait_until(lambda: server.http.send("GET", "/v2", None, None, key).status == 401, "reload")
        yield request_for(np.float32([[1]]), "none")

    answers, key = [], credentials("run")
    stream = server.stub.ModelStreamInfer(requests(), metadata=tuple(key.items()))
    answers.append(next(stream))
    assert refusal_of(next, stream)[0] == "UNAUTHENTICATED"


def test_read_only_holds_for_grpc(binary):
    with serving_grpc(binary, "--read-only") as server:
        for method in ("RepositoryModelLoad", "RepositoryModelUnload"):
            call = server.channel.unary_unary(SERVICE + method)
            assert refusal_of(call, b"")[:2] == ("PERMISSION_DENIED", "read_only")
