"""gemmd on an OpenCL device, and on one that is disguised as Intel's: see disguise.c."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from loadtest.service import PATIENCE_SECONDS, wait_until
from tests.interop.client import to_array
from tests.interop.text_models import unit

INTEL_RUNTIME = Path(sys.prefix, "lib/libintelocl.so")
OPENCL = ("--device", "opencl")
TEXTS = ["A cat sleeps on the sofa.", "", "Interest rates rose again in the spring. " * 9]
RANDOM = np.random.default_rng(0)


@pytest.fixture
def sub_groups(monkeypatch):
    """Intel's runtime for CPUs, in the place of any other."""
    if not INTEL_RUNTIME.exists():
        pytest.skip("Intel's OpenCL runtime is only for x86-64")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(INTEL_RUNTIME))
    monkeypatch.setenv("OCL_ICD_FILENAMES", str(INTEL_RUNTIME))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(INTEL_RUNTIME.parent))
    return monkeypatch


def run_suite(binary, name):
    variables = os.environ | {"TEST_ISA": "opencl", "CK_FORK": "no", "CK_RUN_SUITE": name}
    done = subprocess.run(
        [binary.with_name("test-opencl")],
        env=variables,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0 and "SKIPPED" not in done.stdout, done.stdout[:2000]


def refusal(binary, *flags):
    command = [binary, "--listen", "127.0.0.1:0", *OPENCL, *flags]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=False
    )
    assert done.returncode == 1
    return done.stderr


def cached():
    return set(Path(os.environ["XDG_CACHE_HOME"], "gemmd").iterdir())


def store_two_bit_model(gemmd, block):
    """Gives rows that int8 holds exactly, and their product."""
    codes, x = RANDOM.integers(0, 4, (3 * block, 20)), RANDOM.integers(-127, 128, (3, 3 * block))
    x[:, 0] = 127
    scale = RANDOM.integers(1, 4, (3, 20)).astype(np.float32)
    b = {"dtype": "uint2", "shape": codes.shape, "data": codes.tolist()}
    gemmd.call("PUT", "/v1/tensors/w", b | {"scale": scale, "block": [block, 1]})
    steps = [{"op": "matmul", "b": {"ref": "w"}}]
    gemmd.call("PUT", "/v1/models/m", {"steps": steps, "precision": "int8"})
    return x.astype(np.float32), x @ (codes * scale.repeat(block, 0))


def kernel_for(gemmd, x, expected):
    answer = gemmd.call("POST", "/v1/run", {"model": "m", "x": x})
    np.testing.assert_array_equal(to_array(answer["result"]), expected)
    return answer["kernel"]


@pytest.mark.parametrize("lanes", ["8", "16"])
def test_the_intel_bodies_are_right(binary, sub_groups, lanes):
    sub_groups.setenv("TEST_MATRIX_LANES", lanes)
    run_suite(binary, "intel")


@pytest.mark.parametrize(
    ("prelude", "kernel", "warning"),
    [
        ("", "intel_narrow", ""),
        ("#define SWAPS_FIELDS 1", "intel", "the self-test of 1 fp32 rows by uint2 fails"),
        ("#error no such built-in", "few_rows", "no such built-in"),
    ],
)
def test_only_a_body_that_passes_its_self_test_is_used(
    sub_groups, start, capfd, prelude, kernel, warning
):
    sub_groups.setenv("TEST_MATRIX_LANES", "8")
    sub_groups.setenv("TEST_PRELUDE", prelude)
    gemmd = start(*OPENCL)
    assert kernel_for(gemmd, *store_two_bit_model(gemmd, 64)) == f"opencl fp32 x uint2 {kernel}"
    lines = [line for line in capfd.readouterr().err.splitlines() if "gpu_slowed" in line]
    assert [warning in line for line in lines] == [True] * bool(warning)


def test_a_model_gets_kernels_of_its_own_which_outlive_damage(serve):
    with serve(*OPENCL) as gemmd:
        before = cached()
        x, expected = store_two_bit_model(gemmd, 160)
        kernel_for(gemmd, x, expected)
        wait_until(lambda: any(path.suffix == ".opencl" for path in cached() - before), "a build")
    (own,) = cached() - before
    whole = own.read_bytes()
    own.write_bytes(whole[:100])
    try:
        with serve(*OPENCL) as gemmd:
            x, expected = store_two_bit_model(gemmd, 160)
            wait_until(lambda: own.stat().st_size > 100, "a second build")
            kernel_for(gemmd, x, expected)
    finally:
        own.unlink()


@pytest.mark.parametrize("lacks_fp64", [False, True])
def test_minilm_runs_whole(start, monkeypatch, request, lacks_fp64):
    if lacks_fp64:
        request.getfixturevalue("sub_groups")  # which compiles sooner
        monkeypatch.setenv("TEST_WITHOUT_FP64", "1")
    model = ("--model", "sentence-transformers/all-MiniLM-L6-v2")
    cpu, device = start(*model, "--device=cpu"), start(*model, *OPENCL)
    expected, found = (
        unit(np.float32(x.call("POST", "/embed", {"inputs": TEXTS}))) for x in (cpu, device)
    )
    assert (expected * found).sum(1).min() > 0.999999
    assert device.metric("gemmd_gpu_memory_bytes") > 80e6
    assert device.metric("gemmd_gpu_busy_seconds_total") > 0


def test_without_fp64_such_jobs_take_the_cpu(sub_groups, start):
    sub_groups.setenv("TEST_WITHOUT_FP64", "1")
    gemmd, x = start(*OPENCL), np.float64([[0.1, 2**53 - 1]])
    job = {"x": x, "steps": [{"op": "add", "other": 1}]}
    answer = gemmd.call("POST", "/v1/run", job)
    assert (answer["device"], to_array(answer["result"]).tolist()) == ("cpu", (x + 1).tolist())
    assert (
        "opencl cannot run"
        in gemmd.call("POST", "/v1/run", job | {"device": "opencl"}, expect=400)["error"]
    )
    sums = {
        "a": np.int8([[127] * 2000]),
        "b": np.int8([[127]] * 2000),
        "c": np.int32([1]),
        "alpha": 3,
    }
    answer = gemmd.call("POST", "/v1/matmul", sums | {"to": "int64"})
    assert to_array(answer["result"]) == to_array(
        gemmd.call("POST", "/v1/matmul", sums | {"to": "int64", "device": "cpu"})["result"]
    )


@pytest.mark.parametrize("suite", ["cast", "quantise", "matmul", "networks"])
def test_a_suite_without_fp64(binary, sub_groups, suite):
    sub_groups.setenv("TEST_WITHOUT_FP64", "1")
    run_suite(binary, suite)


def test_each_refusal_names_its_cause(binary, start, monkeypatch, tmp_path):
    job = {"a": [[1]], "b": [[2]], "device": "opencl"}
    assert "--device opencl" in start().call("POST", "/v1/matmul", job, expect=400)["error"]
    assert "is in none of these names" in refusal(binary, "--opencl-device", "no such card")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    assert "lists no device" in refusal(binary)
    (tmp_path / "libOpenCL.so.1").write_bytes(b"")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert "install ocl-icd-libopencl1" in refusal(binary)
