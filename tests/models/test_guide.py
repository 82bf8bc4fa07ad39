"""The guide to exporting works as it is written."""

import subprocess

from loadtest.service import HOST
from tests.interop.test_examples import EXPORTING, run_page, run_python


def test_the_guide(binary, exporters_python, tmp_path, monkeypatch):
    def run_where_it_can(block, port, names):
        if "import torch" in block.code or "skl2onnx" in block.code:
            return subprocess.check_output([exporters_python, "-c", block.code], text=True)
        return run_python(block, port, names)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", HOST)
    run_page(EXPORTING, binary, run_where_it_can)
