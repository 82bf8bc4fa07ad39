"""The programs in docs/examples/ run against a live server and print the right values."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from loadtest.service import HOST

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
DOWNLOADING = {"semantic_search.py", "sentiment_head.py"}  # see tests/models/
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
        "9600 weights take 2400 bytes",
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
