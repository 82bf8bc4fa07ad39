"""What a newcomer gets wrong, with curl and the real binary. Each answer says what to change."""

import json
import os
import shlex
import subprocess

import numpy as np
import pytest
import safetensors.numpy

from loadtest.service import HOST, JSON_LENGTH, PATIENCE_SECONDS
from tests.interop.programs import run

KEY = "opensesame"
HALVES = "ADwAQA=="  # 1 and 2 as fp16


def posted(route, body):
    return f"/v1/{route} -d {shlex.quote(body if isinstance(body, str) else json.dumps(body))}"


def product(**fields):
    return posted("matmul", {"a": [[1, 2]], "b": [[3], [4]], **fields})


def packed(data, dtype="fp16", shape=(1, 2)):
    return product(a={"dtype": dtype, "shape": shape, "data": data})


def stepped(*steps):
    return posted("run", {"x": [1, 2], "steps": steps})


# curl's arguments, starting with the path, and the advice.
REQUESTS = {
    "swapped shape": (product(b=[[3, 4]]), 'would match with "trans_b": true'),
    "needless transpose": (product(trans_b=True), "would match without trans_b"),
    "transB": (product(transB=True), 'the nearest is "trans_b"'),
    "1 for true": (product(trans_b=1), "must be true or false"),
    "bias for c": (product(bias=[1]), 'the nearest is "c"'),
    "dtype for to": (product(dtype="fp16"), 'the nearest is "to"'),
    "gpu for cuda": (product(device="gpu"), "auto, cpu, cuda"),
    "a name for a ref": (product(b="weights"), '{"ref": NAME}'),
    "unknown ref": (product(b={"ref": "weight"}), "GET /v1/tensors lists"),
    "ragged lists": (product(a=[[1, 2], [3]]), "pad them to one length"),
    "too large a value": (product(a={"dtype": "int8", "data": [[1, 200]]}), "from -128 to 127"),
    "wrong dtype for the bytes": (packed(HALVES, "fp32"), "would fit fp16"),
    "wrong shape for the bytes": (packed(HALVES, shape=[3, 3]), "correct the shape or the dtype"),
    "data: prefix": (packed(f"data:;base64,{HALVES}"), "send only the base64 that follows"),
    "str() of bytes": (packed(str(HALVES.encode())), "b64encode(...).decode()"),
    "a list in quotes": (packed("[1, 2]"), "leave out the quotes"),
    "float": (packed(HALVES, "float"), "write float32 or float64"),
    "dtype.str": (packed(HALVES, "<f2"), "send x.dtype.name"),
    "input for x": (posted("run", {"input": [1, 2], "model": "head"}), 'the nearest is "x"'),
    "unknown model": (posted("run", {"x": [1, 2], "model": "haed"}), "GET /v1/models lists"),
    "a step as a word": (stepped("relu"), '[{"op": "relu"}]'),
    "ReLU": (stepped({"op": "ReLU"}), 'the nearest is "relu"'),
    "b for other": (stepped({"op": "add", "b": 1}), 'the nearest is "other"'),
    "top_k too early": (stepped({"op": "top_k", "k": 1}, {"op": "relu"}), "must be the last step"),
    "Python's repr": (posted("matmul", str({"a": [1], "b": [1]})), "use json.dumps"),
    "Python's True": (posted("matmul", '{"a": [1], "trans_b": True}'), "use json.dumps"),
    "numpy's repr": (posted("matmul", f'{{"a": {np.eye(2)!r}}}'), "x.tolist()"),
    "numpy's floats": (posted("matmul", f'{{"a": {np.ones(2)}}}'), "write it like 1, 1.0"),
    "bare keys": (posted("matmul", "{a: [1], b: [1]}"), "put each key in double quotes"),
    "cmd.exe's quotes": (posted("matmul", "'{a: [1], b: [1]}'"), "put the JSON in a file"),
    "curly quotes": (posted("matmul", "{\u201ca\u201d: [1]}"), "with straight ones"),
    "a fence": (posted("matmul", "```json\n{}\n```"), "remove the Markdown fence"),
    "a last comma": (posted("matmul", '{"a": [1], "b": [1], }'), "remove the comma"),
    "a lost brace": (posted("matmul", '{"a": [1], "b": [1]'), "close every string and bracket"),
    "a file without @": ("/v1/matmul -d job.json", "`-d @FILE`"),
    "a form for a job": ("/v1/matmul -F a=@w.npy", "send the JSON alone"),
    ".npy for a job": ("/v1/matmul --data-binary @w.npy", '{"ref": "NAME"}'),
    "curl -d on a .npy": ("/v1/tensors/w -X PUT -d @w.npy", "`curl -T"),
    "a form for a tensor": ("/v1/tensors/w -X PUT -F file=@w.npy", "`curl -T FILE`"),
    "a tensor without @": ("/v1/tensors/w -X PUT -d w.npy", "`curl -T FILE`"),
    "a fenced tensor": ("/v1/tensors/w -X PUT -d '```json\n[1]\n```'", "the Markdown fence"),
    "a tensor with a comment": ("/v1/tensors/w -X PUT -d '// w\n[1]'", "comments are not allowed"),
    "CSV": ("/v1/tensors/w -T w.csv", "put rows of numbers in brackets"),
    "curl -d on a .safetensors": ("/v1/tensors/w -X PUT -d @w.safetensors", "`curl -T"),
    "curl -d on a .npz": ("/v1/tensors/w -X PUT -d @w.npz", "`curl -T"),
    "an index": ("/v1/tensors/w -T model.safetensors.index.json", "an index of shards"),
    "a binary job": ("/v1/cast --data-binary @job.bin", JSON_LENGTH),
    "a binary tensor": ("/v1/tensors/w -T tensor.bin", JSON_LENGTH),
    "a binary inference": ("/v2/models/head/infer --data-binary @infer.bin", JSON_LENGTH),
    "a raw inference": ("/v2/models/head/infer --data-binary @raw.bin", JSON_LENGTH),
    "a step that is near none": (stepped({"op": "gather"}), "unknown; use one of"),
    "a dtype that is near none": (packed(HALVES, "string"), "unknown; use one of"),
    "a field that is near none": (product(verbose=True), "here; use one of"),
    "dtype in a query": ("/v1/tensors/w?dtype=fp16 -T w.npy", "this route takes to, quantize"),
    "a space in a name": ("/v1/tensors/my%20w -T w.npy", "letters, digits, dots"),
    "deleting what is used": ("/v1/tensors/weights -X DELETE", "change or delete it first"),
    "GET for POST": ("/v1/matmul", "takes POST, not GET; change the method"),
    "GET for infer": ("/v2/models/head/infer", "takes POST, not GET"),
    "PUT for rows": ("/v1/tensors/weights/rows -X PUT -d [1]", "takes POST, not PUT"),
    "POST for PUT": ("/v1/tensors/w -d [1]", "PUT, DELETE, not POST; change the method"),
    "a last slash": ("/v1/matmul/ -d {}", "none ends in a slash, the nearest is /v1/matmul"),
    "no /v1": ("/matmul -d {}", "the nearest is /v1/matmul"),
    "/ready": ("/ready", "the nearest is /readyz"),
    "/docs": ("/docs", "/openapi.json lists"),
    "no key": ("/v1/info -H Authorization:", "send the header Authorization: Bearer KEY"),
    "no Bearer": (f"/v1/info -H Authorization:{KEY}", "the word Bearer and then the key"),
    "a wrong key": ("/v1/info -H 'Authorization: Bearer x'", "from the server's --api-key-file"),
}

# A variable or flags, and the advice. Unless they move it, each start meets a port in use.
STARTS = {
    "a port in use": ("", "choose another HOST:PORT with --listen"),
    "a bare port": ("--listen 8000", "HOST:PORT, such as 127.0.0.1:8000"),
    "a URL": ("--listen http://127.0.0.1:8000", "HOST:PORT, such as 127.0.0.1:8000"),
    "a typo": ("--thread 2", "the nearest is --threads"),
    "an underscore": ("--data_dir data", "the nearest is --data-dir"),
    "a flag that is near none": ("--gpu-layers 2", "--help lists them"),
    "--port": ("--port 8000", "the nearest is --listen"),
    "a file to serve": ("model.safetensors", "`curl -T FILE URL/v1/tensors/NAME`"),
    "a value for a switch": ("--read-only true", "a switch stands alone"),
    "a fraction": ("--max-body 1.5G", "whole size such as"),
    "--device gpu": ("--device gpu", "auto, cpu, cuda or opencl"),
    "a misspelt variable": ("GEMMD_THREDS=2", "the nearest is GEMMD_THREADS"),
    "a key in a variable": (f"GEMMD_API_KEY={KEY}", "the nearest is GEMMD_API_KEY_FILE"),
    "a port in a variable": ("GEMMD_PORT=9000", "the nearest is GEMMD_LISTEN"),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("mistakes")
    np.save(directory / "w.npy", np.eye(2))
    np.savez(directory / "w.npz", np.eye(2))
    np.savetxt(directory / "w.csv", np.eye(2), delimiter=",")
    safetensors.numpy.save_file({"w": np.eye(20)}, directory / "w.safetensors")
    index = {"metadata": {"total_size": 8}, "weight_map": {"w": "w.safetensors"}}
    (directory / "model.safetensors.index.json").write_text(json.dumps(index, indent=2))
    tensor = {"dtype": "fp32", "shape": [2], "offset": 0}
    for name, start in {
        "tensor": json.dumps(tensor),
        "job": json.dumps({"x": tensor, "to": "fp16"}),
        "infer": json.dumps({"inputs": [{"parameters": {"binary_data_size": 8}}]}),
        "raw": "",
    }.items():
        (directory / f"{name}.bin").write_bytes(start.encode() + np.float32([0.1, 2]).tobytes())
    (directory / "keys").write_text(KEY)
    return directory


@pytest.fixture(scope="module")
def address(serve, files):
    with serve("--api-key-file", files / "keys") as gemmd:
        signed = {"Authorization": f"Bearer {KEY}"}
        model = b'{"steps": [{"op": "matmul", "b": {"ref": "weights"}}]}'
        gemmd.send("PUT", "/v1/tensors/weights", b"[[3], [4]]", headers=signed)
        gemmd.send("PUT", "/v1/models/head", model, headers=signed)
        yield f"{HOST}:{gemmd.port}"


@pytest.fixture
def fail_to_start(address, pytestconfig):
    """Gives all that the binary says."""

    def fail_to_start(line):
        words = line.split()
        variables = dict(word.split("=") for word in words if word.startswith("GEMMD_"))
        done = subprocess.run(
            [pytestconfig.getoption("binary"), "--listen", address, *([] if variables else words)],
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert done.returncode != 0
        return done.stderr

    return fail_to_start


@pytest.mark.parametrize("mistake", REQUESTS)
def test_a_wrong_request_gets_advice(address, files, monkeypatch, mistake):
    line, advice = REQUESTS[mistake]
    path, *arguments = shlex.split(line)
    if "Authorization" not in line:
        arguments += ["-H", f"Authorization: Bearer {KEY}"]
    monkeypatch.chdir(files)
    answer = run("curl", "--silent", "--noproxy", "*", address + path, *arguments)
    assert advice in json.loads(answer)["error"]
    assert KEY not in answer


def test_a_key_named_rows_is_no_mistake(gemmd):
    gemmd.send("PUT", "/v1/tensors/file", safetensors.numpy.save({"rows": np.eye(2)}))
    assert gemmd.call("GET", "/v1/tensors/file/rows")["shape"] == [2, 2]


@pytest.mark.parametrize("mistake", STARTS)
def test_a_wrong_start_gets_advice(fail_to_start, mistake):
    line, advice = STARTS[mistake]
    said = fail_to_start(line)
    assert advice in said
    assert KEY not in said


def test_settings_and_the_variables_of_kubernetes_get_no_warning(fail_to_start):
    said = fail_to_start(
        "GEMMD_THREADS=1 GEMMD_MAX_BODY=1M GEMMD_TLS_KEY= GEMMD_PORT=tcp://127.0.0.1:8000 "
        "GEMMD_PORT_8000_TCP_PROTO=tcp GEMMD_SERVICE_PORT=8000"
    )
    assert "ignored" not in said
