"""The examples in the README, in docs/ and in docs/examples/ give what they show, on a live server.

docs/development.md has the rules for code blocks.
"""

import io
import json
import os
import re
import shlex
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from loadtest.service import HOST, PATIENCE_SECONDS, free_port
from tests.interop.manual import PAGES, ROOT, blocks
from tests.interop.served_models import file_of, fraud_detector

EXAMPLES = ROOT / "docs/examples"
DOWNLOADING = {"semantic_search.py", "sentiment_head.py"}  # see tests/models/
EXPORTING = ROOT / "docs/exporting.md"  # likewise
ON_THE_HUB = [ROOT / "README.md", *(ROOT / f"docs/{name}.md" for name in ("embeddings", "search"))]
GRPC_IN_DOCS = "127.0.0.1:8001"
OUTPUTS = {
    "lora.py": [
        "rank 8 agrees with numpy: True",
        "rank 0 agrees with numpy: True",
        "quantised, K = 0: [[110, 80, 255]]",
    ],
    "casts.py": [
        "fp16: [0.0999755859375, -2.69921875, 300.5, 'Infinity']",
        "bf16: [0.10009765625, -2.703125, 300, 99840]",
        "fp8e4m3: [0.1015625, -2.75, 288, 448]",
        "int8: [0, -2, 127, 127]",
        "given scale: [128, 130, 126, 255]",
        "int4: [[7, -3, 1, 0, 7, 2]] times [[1, 10]]",
        "dequantised: [[7, -3, 1, 0, 70, 20]]",
    ],
    "two_bit_weights.py": [
        "9600 weights take 3169 bytes, with their scales",
        "full agrees with numpy to 1e-05: True",
        "int8 agrees with numpy to 0.02: True",
    ],
    "fused_steps.py": [
        "fp16 [[0, 3, 0], [4.5, 2, 3]]",
        "bool [[False, True, False], [True, False, True]]",
    ],
}


def printed(name, *arguments, **variables):
    environment = os.environ | {"no_proxy": HOST} | variables
    command = [sys.executable, "-B", EXAMPLES / name, *arguments]
    return subprocess.check_output(command, env=environment, text=True).splitlines()


@pytest.mark.parametrize(
    "name", sorted({path.name for path in EXAMPLES.glob("*.py")} - {"gemmd.py"} - DOWNLOADING)
)
def test_an_example(gemmd, name):
    assert printed(name, f"http://{HOST}:{gemmd.port}") == OUTPUTS[name]
    assert gemmd.call("GET", "/v1/tensors") == {"tensors": []}


def test_the_url_may_come_from_a_variable(gemmd):
    assert printed("lora.py", GEMMD_URL=f"http://{HOST}:{gemmd.port}/") == OUTPUTS["lora.py"]


def matches(shown, actual):
    """Whether `actual` is what is shown, where "..." is any value or any further members."""
    if isinstance(shown, dict) and isinstance(actual, dict):
        keys = shown.keys() - {"..."}
        complete = keys <= actual.keys() if "..." in shown else keys == actual.keys()
        return complete and all(matches(shown[key], actual[key]) for key in keys)
    if isinstance(shown, list) and isinstance(actual, list):
        return len(shown) == len(actual) and all(map(matches, shown, actual))
    return shown in ("...", actual)


def parse_shown(text):
    return json.loads(re.sub(r", \.\.\.}", ', "...": 0}', text).replace(": ...", ': "..."'))


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ('{"a": [1, 2], "b": ...}', True),
        ('{"a": [1, 2], ...}', True),
        ('{"a": [1, 2]}', False),
        ('{"a": [1, 3], ...}', False),
        ('{"a": [1], ...}', False),
        ('{"c": ..., ...}', False),
    ],
)
def test_only_dots_excuse_a_difference(shown, expected):
    assert matches(parse_shown(shown), {"a": [1, 2], "b": "x"}) == expected


@contextmanager
def server(binary, *flags):
    """Yields its port. Unlike the fixtures' probe, --health-check also speaks TLS."""
    port = free_port()
    listen = ["--listen", f"{HOST}:{port}"]
    give_up = time.monotonic() + PATIENCE_SECONDS
    with subprocess.Popen([binary, *flags, *listen]) as process:
        try:
            while subprocess.call([binary, *listen, "--health-check"]) != 0:
                assert process.poll() is None and time.monotonic() < give_up
                time.sleep(0.01)
            yield port
        finally:
            process.terminate()
    assert process.returncode == 0


def run_shell(script):
    done = subprocess.run(["sh", "-euc", script], stdout=subprocess.PIPE, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout


def run_curl(block, port):
    """Each answer is printed on a line of its own. Any host stands for our server."""
    refused = block.answer and block.answer.code.startswith('{"error"')
    options = f"--disable --silent --show-error --noproxy '*' --connect-to ::{HOST}:{port}"
    options += f" --max-time {PATIENCE_SECONDS}" + ("" if refused else " --fail-with-body")
    return run_shell(f'curl() {{ command curl {options} "$@" && echo; }}\n{block.code}')


def run_python(block, port, names):
    code = re.sub(r"(localhost|127\.0\.0\.1):8000", f"{HOST}:{port}", block.code)
    code = code.replace(GRPC_IN_DOCS, names.get("_grpc", ""))
    with redirect_stdout(io.StringIO()) as output:
        exec("\n" * block.line + code, names)
    return output.getvalue()


def check_answer(answer, output):
    if answer.language == "text":
        assert output.strip() == answer.code.strip()
    else:
        last = output.strip().splitlines()[-1]
        assert matches(parse_shown(answer.code), json.loads(last)), f"line {answer.line}: {last}"


@pytest.fixture
def readers_files(tmp_path, monkeypatch):
    """Works in a directory with the files that the docs suppose their reader to have."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", HOST)
    values = np.random.default_rng(1).standard_normal((12, 8), np.float32)
    np.save("embeddings.npy", values[:10])
    np.save("more.npy", values[10:])
    save_file({"classifier.weight": values[:2]}, "model.safetensors")
    Path("fraud.onnx").write_bytes(file_of(fraud_detector()))


def run_page(page, binary, run_python=run_python):
    names = {"_grpc": f"{HOST}:{free_port()}"}
    with ExitStack() as servers:
        port = servers.enter_context(server(binary))
        for block in blocks(page):
            if block.kind == "server":
                *preparation, command = block.code.splitlines()
                run_shell("\n".join(preparation))
                servers.close()
                flags = shlex.split(command.replace(GRPC_IN_DOCS, names["_grpc"]), comments=True)[
                    1:
                ]
                port = servers.enter_context(server(binary, *flags))
            elif block.kind:
                is_curl = block.kind == "curl"
                output = run_curl(block, port) if is_curl else run_python(block, port, names)
                if block.answer:
                    check_answer(block.answer, output)


@pytest.mark.parametrize(
    "page",
    [
        page
        for page in PAGES
        if page not in (EXPORTING, *ON_THE_HUB) and any(block.kind for block in blocks(page))
    ],
    ids=lambda page: page.name,
)
def test_a_page(page, pytestconfig, readers_files):
    run_page(page, pytestconfig.invocation_params.dir / pytestconfig.getoption("binary"))
