"""HTTPS with curl, Python and gemmd's own health check, and each way the files can be wrong."""

import http.client
import io
import json
import os
import signal
import socket
import ssl
import subprocess
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace

import grpc
import numpy as np
import pytest
from tritonclient.grpc import service_pb2_grpc

from loadtest.process import cpu_seconds
from loadtest.service import HOST, PATIENCE_SECONDS, free_port, wait_until
from tests.interop.grpc_server import request_for
from tests.interop.programs import run

JOB = '{"a":[2],"b":[3]}'


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A directory with a certificate for loopback, its key, and wrong versions of both."""
    place = tmp_path_factory.mktemp("tls")
    cert, key = place / "cert", place / "key"
    curve = ["-pkeyopt", "ec_paramgen_curve:P-256"]
    names = ["-subj", "/CN=gemmd", "-addext", f"subjectAltName=IP:{HOST}"]
    outputs = ["-keyout", key, "-out", cert]
    run("openssl", "req", "-x509", "-newkey", "ec", "-nodes", *curve, *names, *outputs)
    run("openssl", "genpkey", "-algorithm", "ec", *curve, "-out", place / "other")
    run("openssl", "pkey", "-in", key, "-aes128", "-passout", "pass:word", "-out", place / "locked")
    run("openssl", "x509", "-in", cert, "-outform", "der", "-out", place / "der")
    run("openssl", "x509", "-in", cert, "-signkey", key, "-days", "-1", "-out", place / "expired")
    for file in (cert, key):
        lines = file.read_text().splitlines(keepends=True)
        (place / f"cut-{file.name}").write_text("".join(lines[:1] + lines[2:]))
    both = key.read_text() + cert.read_text()
    (place / "windows").write_text(both, encoding="utf-8-sig", newline="\r\n")
    (place / "empty").touch()
    return place


@pytest.fixture
def command(binary, files):
    def command(cert="cert", key="key"):
        pair = ["--tls-cert", files / cert, "--tls-key", files / key]
        return [binary, "--listen", f"{HOST}:0", *pair]

    return command


@contextmanager
def serving_tls(command, files):
    with subprocess.Popen([*command, "--log-format", "json"], stderr=subprocess.PIPE) as process:
        try:
            address = json.loads(process.stderr.readline())["address"]
            port = int(address.rpartition(":")[2])
            context = ssl.create_default_context(cafile=files / "cert")
            yield SimpleNamespace(pid=process.pid, address=address, port=port, context=context)
        finally:
            process.terminate()
        assert process.wait(PATIENCE_SECONDS) == 0, process.stderr.read()


@pytest.fixture
def server(command, files, request):
    with serving_tls([*command(), *getattr(request, "param", [])], files) as server:
        yield server


def connect(server):
    return closing(
        http.client.HTTPSConnection(
            HOST, server.port, context=server.context, timeout=PATIENCE_SECONDS
        )
    )


def exchange(connection, *request, **options):
    connection.request(*request, **options)
    response = connection.getresponse()
    assert response.status == 200
    return response.read()


def curl(server, files, path, *flags):
    url = f"https://{server.address}{path}"
    return run("curl", "-sS", "--fail", "--noproxy", "*", "--cacert", files / "cert", *flags, url)


def await_metric(server, line):
    def scrape():
        return exchange(connection, "GET", "/metrics").decode().splitlines()

    with connect(server) as connection:
        wait_until(lambda: line in scrape(), line)


@pytest.mark.parametrize("version", ["1.2", "1.3"])
def test_curl_runs_a_job(server, files, version):
    answer = curl(server, files, "/v1/matmul", f"--tlsv{version}", "--tls-max", version, "-d", JOB)
    assert json.loads(answer)["result"]["data"] == 6


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_old_versions_and_plain_http_are_refused(server):
    server.context.set_ciphers("DEFAULT:@SECLEVEL=0")
    server.context.minimum_version = ssl.TLSVersion.TLSv1
    server.context.maximum_version = ssl.TLSVersion.TLSv1_1
    with connect(server) as connection, pytest.raises(OSError, match=r"EOF|alert|reset"):
        connection.connect()
    with closing(http.client.HTTPConnection(HOST, server.port)) as plain:
        plain.request("GET", "/healthz")
        with pytest.raises((ConnectionError, http.client.HTTPException)):
            plain.getresponse()


def test_large_bodies_pass_both_ways(server, files, tmp_path):
    array = np.random.default_rng(1).random((3000, 1000), np.float32)
    np.save(tmp_path / "w.npy", array)
    curl(server, files, "/v1/tensors/w", "-T", tmp_path / "w.npy")
    with connect(server) as connection:
        file = exchange(connection, "GET", "/v1/tensors/w", headers={"Accept": "application/x-npy"})
        exchange(connection, "PUT", "/v1/tensors/v", file)
    curl(server, files, "/v1/tensors/v", "-H", "Accept: application/x-npy", "-o", tmp_path / "v")
    np.testing.assert_array_equal(np.load(io.BytesIO(file)), array)
    np.testing.assert_array_equal(np.load(tmp_path / "v"), array)


@pytest.mark.parametrize("server", [["--upload-timeout-ms", "50"]], indirect=True)
def test_a_stalled_upload_gets_its_408_encrypted(server):
    with connect(server) as connection:
        connection.request("POST", "/v1/matmul", "{", {"Content-Length": "17"})
        response = connection.getresponse()
        assert (response.status, json.load(response)["code"]) == (408, "upload_timeout")


@pytest.mark.parametrize("server", [["--batch-delay-us", "60000000"]], indirect=True)
@pytest.mark.parametrize("missing", [0, 5])
def test_a_client_that_leaves_is_noticed(server, missing):
    job = '{"a":[[1,10]],"b":{"ref":"w"}}'
    with connect(server) as connection:
        exchange(connection, "PUT", "/v1/tensors/w", "[[1],[2]]")
        connection.request("POST", "/v1/matmul", job, {"Content-Length": str(len(job) + missing)})
    await_metric(server, 'gemmd_requests_total{route="/v1/matmul",status="499"} 1')
    await_metric(server, "gemmd_queue_depth 0")


def begin_handshake(server):
    client = socket.create_connection((HOST, server.port), PATIENCE_SECONDS)
    client.sendall(b"\x16\x03")
    return client


@pytest.mark.parametrize("server", [["--idle-timeout-s", "1"]], indirect=True)
def test_a_stalled_handshake_costs_no_work_and_is_cut_off(server):
    before = cpu_seconds(server.pid)
    with begin_handshake(server) as client:
        assert client.recv(100) == b""
    assert cpu_seconds(server.pid) - before < 0.2


def test_a_crowd_of_stalled_handshakes_is_thinned_while_others_are_served(server):
    with ExitStack() as crowd, connect(server) as connection:
        for _ in range(200):
            crowd.enter_context(begin_handshake(server))
        assert json.loads(exchange(connection, "POST", "/v1/matmul", JOB))["result"]["data"] == 6
        await_metric(server, "gemmd_connections 130")


def test_it_stops_during_a_handshake_and_reads_one_windows_file(command, files):
    with serving_tls(command("windows", "windows"), files) as server:
        client = begin_handshake(server)
        await_metric(server, "gemmd_connections 2")
    client.close()


def test_sighup_renews_the_certificate_and_the_keys_unless_they_are_wrong(binary, files, tmp_path):
    pair, keys = tmp_path / "pair", tmp_path / "keys"
    old, new, key = ((files / name).read_text() for name in ("cert", "expired", "key"))
    pair.write_text(old + key)
    keys.write_text("old")
    flags = ["--tls-cert", pair, "--tls-key", pair, "--api-key-file", keys]

    def shown():
        return ssl.get_server_certificate((HOST, server.port), timeout=PATIENCE_SECONDS)

    def get(path, word):
        connection.request("GET", path, headers={"Authorization": f"Bearer {word}"})
        response = connection.getresponse()
        return response.status, response.read().decode()

    command = [binary, "--listen", f"{HOST}:0", *flags]
    with serving_tls(command, files) as server, connect(server) as connection:
        assert (shown(), get("/v2", "old")[0]) == (old, 200)
        pair.write_text(new + key)
        keys.write_text("new")
        os.kill(server.pid, signal.SIGHUP)
        wait_until(lambda: shown() == new, "the new certificate")
        assert (get("/v2", "old")[0], get("/v2", "new")[0]) == (401, 200)

        pair.write_text(old + (files / "other").read_text())
        keys.write_text("newer\nnot\x7fprintable")
        os.kill(server.pid, signal.SIGHUP)
        wait_until(lambda: "\ngemmd_damaged_names 1" in get("/metrics", "new")[1], "the failure")
        assert (shown(), get("/v2", "newer")[0], get("/readyz", "")[0]) == (new, 401, 200)


def test_an_expired_certificate_only_warns(command):
    with subprocess.Popen(command("expired"), stderr=subprocess.PIPE, text=True) as process:
        first = process.stderr.readline()
        second = process.stderr.readline() if "warning" in first else ""
        process.terminate()
    assert 'reason="it has expired"' in first
    assert "listening" in second


def test_the_health_check_needs_no_flags(server, binary):
    assert run(binary, "--health-check", "--listen", server.address) == "ready\n"


@pytest.mark.parametrize(
    ("cert", "key", "message"),
    [
        ("absent", "key", "--tls-cert: No such file"),
        ("cert", "absent", "--tls-key: No such file"),
        (".", "key", "--tls-cert: Is a directory"),
        ("empty", "key", "--tls-cert: it is empty"),
        ("cert", "empty", "--tls-key: it is empty"),
        ("der", "key", "--tls-cert: it is binary"),
        ("key", "cert", "--tls-cert: it holds no PEM certificate"),
        ("cert", "cert", "--tls-key: it holds no PEM private key"),
        ("cut-cert", "key", "--tls-cert: a certificate in it is damaged"),
        ("cert", "cut-key", "--tls-key: the key in it is damaged"),
        ("cert", "locked", "--tls-key: it has a passphrase"),
        ("cert", "other", "--tls-key: it is not the key of"),
    ],
)
def test_wrong_files_stop_the_start(command, cert, key, message):
    done = subprocess.run(
        command(cert, key), capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )
    assert done.returncode == 1
    assert message in done.stderr


def test_grpc(command, files):
    port = free_port()
    credentials = grpc.ssl_channel_credentials((files / "cert").read_bytes())
    options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
    with (
        serving_tls([*command(), "--grpc-listen", f"{HOST}:{port}"], files) as server,
        grpc.secure_channel(f"{HOST}:{port}", credentials, options) as channel,
    ):
        await_metric(server, "gemmd_connections 1")
        curl(server, files, "/v1/models/m", "-XPUT", "-d", '{"steps":[{"op":"relu"}]}')
        x = np.arange(1 << 21, dtype=np.float32)
        response = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request_for(x))
        assert response.raw_output_contents == [x.tobytes()]

        server.context.set_alpn_protocols(["http/1.1"])
        with socket.create_connection((HOST, port)) as plain, pytest.raises(ssl.SSLError):
            server.context.wrap_socket(plain, server_hostname=HOST)
