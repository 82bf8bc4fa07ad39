"""gemmd and huggingface_hub share one cache, on the real hub."""

import os
import subprocess
from pathlib import Path

from huggingface_hub import hf_hub_download, scan_cache_dir

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def fetch(request, cache, *files, offline=False):
    program = Path(request.config.getoption("--binary")).with_name("hub-fetch")
    variables = os.environ | {"HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": str(offline)}
    output = subprocess.check_output([program, MODEL, *files], env=variables, text=True)
    return Path(output.splitlines()[0])


def test_python_reads_what_gemmd_fetched(request, tmp_path):
    files = ["1_Pooling/config.json", "model.safetensors"]
    folder = fetch(request, tmp_path, *files, "?absent.json")
    for name in files:
        found = hf_hub_download(MODEL, name, cache_dir=tmp_path, local_files_only=True)
        assert Path(found) == folder / name
    report = scan_cache_dir(tmp_path)
    assert not report.warnings
    assert [(repo.repo_id, repo.nb_files, list(repo.refs)) for repo in report.repos] == [
        (MODEL, 2, ["main"])
    ]


def test_gemmd_reads_what_python_fetched(request, tmp_path):
    found = Path(hf_hub_download(MODEL, "vocab.txt", cache_dir=tmp_path))
    assert fetch(request, tmp_path, "vocab.txt", offline=True) == found.parent
    blob = found.readlink()
    found.unlink()
    assert (fetch(request, tmp_path, "vocab.txt") / "vocab.txt").readlink() == blob
