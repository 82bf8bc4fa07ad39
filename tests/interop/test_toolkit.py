"""What make does about the CUDA toolkit that it finds."""

import os
import subprocess
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("release", "status", "warning"),
    [
        ("11.8", 0, "is of CUDA 11.8, and 12.5 or later is needed"),
        ("12.4", 0, "is of CUDA 12.4"),
        ("12.10", 1, "fails here: error: unsupported GNU version"),
        ("12.5", 0, ""),
        ("13.0", 0, ""),
    ],
)
def test_an_old_or_unusable_nvcc_means_a_cpu_build(tmp_path, release, status, warning):
    nvcc = tmp_path / "nvcc"
    nvcc.write_text(
        f'#!/bin/sh\n[ "$1" = --version ] && echo "release {release}, V{release}.1" && exit\n'
        f"echo 'error: unsupported GNU version' >&2\nexit {status}\n"
    )
    nvcc.chmod(0o755)
    command = ["make", "--dry-run", f"NVCC={nvcc}", f"BUILD={tmp_path}", "all"]
    root, bare = Path(__file__).parents[2], {"PATH": os.environ["PATH"]}
    done = subprocess.run(command, cwd=root, env=bare, capture_output=True, text=True, check=True)
    assert warning in done.stderr
    assert ("for the CPU only" in done.stderr) == bool(warning)
    assert (".cu.o" in done.stdout) != bool(warning)
