"""A client's text never becomes a path, a log line, a label, a header or JSON of its own."""

import base64
import json
import re
import socket
from contextlib import closing
from urllib.parse import quote

import numpy as np
import pytest
import safetensors.numpy
from prometheus_client.parser import text_string_to_metric_families

from loadtest.service import HOST, Client

MODEL = json.dumps({"steps": [{"op": "matmul", "b": [[1], [2]]}]})
TENSORS = safetensors.numpy.save({"w": np.ones((2, 1), np.float32)})
ROUTES = [
    ("PUT", "/v1/tensors/{}", TENSORS),
    ("POST", "/v1/tensors/{}/rows", "[[1]]"),
    ("GET", "/v1/tensors/{}", None),
    ("GET", "/v1/tensors/{}/w", None),
    ("DELETE", "/v1/tensors/{}", None),
    ("PUT", "/v1/models/{}", MODEL),
    ("GET", "/v1/models/{}", None),
    ("DELETE", "/v1/models/{}", None),
    ("POST", "/v2/models/{}/infer", "{}"),
    *(("GET", "/v2/models/{}" + end, None) for end in ("", "/stats", "/ready", "/config")),
    ("POST", "/v2/repository/models/{}/load", None),
    ("POST", "/v2/repository/models/{}/load", json.dumps({"parameters": {"config": MODEL}})),
    ("POST", "/v2/repository/models/{}/unload", None),
]


def attempt(gemmd, method, path, body=None):
    """The status and the parsed answer, whatever the status is."""
    with closing(Client(gemmd.port)) as client:
        answer = client.send(method, path, body, expect=None)
    return answer.status, json.loads(answer.body.decode())


def contents(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def load_with_file(gemmd, key):
    parameters = {"config": MODEL, key: base64.b64encode(TENSORS).decode()}
    body = json.dumps({"parameters": parameters})
    return attempt(gemmd, "POST", "/v2/repository/models/m/load", body)


def test_names_do_not_leave_the_data_directory(start, tmp_path):
    (tmp_path / "data/sub").mkdir(parents=True)
    (tmp_path / "out.safetensors").write_bytes(TENSORS)
    (tmp_path / "out.model.json").write_text(MODEL)
    gemmd = start("--data-dir", str(tmp_path / "data"))
    before = contents(tmp_path)
    names = ["..", ".", "../out", "../new", "sub/../../out", "..\\out", "a\0/../out", ".draft"]
    for name in [*names, f"{tmp_path}/out", "a" * 600 + "/../../out"]:
        encoded = "".join(f"%{byte:02x}" for byte in name.encode())
        spellings = [quote(name), encoded, quote(encoded), quote(name).replace("/", "%c0%af")]
        for spelling in spellings:
            for method, route, body in ROUTES:
                status, answer = attempt(gemmd, method, route.format(spelling), body)
                assert status in (400, 404), (method, route, spelling, answer)
        assert load_with_file(gemmd, f"file:1/{name}")[0] == 400
        assert load_with_file(gemmd, f"file:{name}")[0] == 400
        job = json.dumps({"a": [[1, 2]], "b": {"ref": f"{name}/w"}})
        assert attempt(gemmd, "POST", "/v1/matmul", job)[0] in (400, 404)
    assert contents(tmp_path) == before


def test_safetensors_keys_are_never_paths(start, tmp_path):
    gemmd = start("--data-dir", str(tmp_path / "data"))
    keys = ["../out", "../../out", f"{tmp_path}/out", 'a"\\b']
    file = safetensors.numpy.save({key: np.ones(1, np.float32) for key in keys})
    gemmd.send("PUT", "/v1/tensors/f", file)
    names = {str(path.relative_to(tmp_path)) for path in contents(tmp_path)}
    assert names == {"data", "data/gemmd.json", "data/gemmd.manifest", "data/f.safetensors"}
    listing = gemmd.call("GET", "/v1/tensors/f")["tensors"]
    assert {tensor["name"] for tensor in listing} == {f"f/{key}" for key in keys}


ODD = 'mark"} 1\r\nX-Extra: y\\\x1b[2J\x7f\x85\u2028\u202e<b>é%s'


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_text_stays_text(serve, capfd, log_format):
    with serve("--access-log", "--log-format", log_format) as gemmd:
        for method, route, body in [*ROUTES, ("GET", "/{}", None), ("GET", "/v1/tensors?{}", None)]:
            status, answer = attempt(gemmd, method, route.format(quote(ODD) + "%ff"), body)
            assert status in (400, 404)
            assert set(answer) <= {"error", "code", "field"}
        assert attempt(gemmd, "POST", "/v1/matmul", json.dumps({ODD: 1}))[1]["field"] == ODD
        with socket.create_connection((HOST, gemmd.port)) as client:
            client.sendall(b'GET /healthz HTTP/1.0\r\nX-Request-Id: a"\x1b\xff\tb=c\r\n\r\n')
            assert b'\r\nX-Request-Id: a"___b=c\r\n' in client.makefile("rb").read()
        metrics = gemmd.send("GET", "/metrics").body.decode()
    assert "mark" not in metrics
    assert list(text_string_to_metric_families(metrics))

    lines = capfd.readouterr().err.splitlines()
    assert all(line.isprintable() for line in lines)
    if log_format == "json":
        paths = [json.loads(line).get("path") for line in lines]
    else:
        quoted = r'"(?:[^"\\]|\\.)*"'
        assert all(re.fullmatch(rf'\S+Z \w+ \w+( \w+=({quoted}|[^ "=]+))*', line) for line in lines)
        paths = map(json.loads, re.findall(f" path=({quoted})", "\n".join(lines)))
    assert f"/{ODD}\ufffd" in paths
