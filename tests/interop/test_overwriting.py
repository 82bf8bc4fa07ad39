"""Another program writes into a file that a running gemmd has mapped."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from loadtest.service import wait_until
from tests.interop.client import Gemmd, npy, to_array
from tests.interop.directories import killable, place, reload
from tests.interop.stored import append, assert_holds, names, put, times

LARGE = np.arange(1000 * 512, dtype=np.float32).reshape(1000, 512) % 7 + 1
ONES = np.ones((1, 512), np.float32)
KSERVE_ONES = {"name": "input", "datatype": "FP32", "shape": [1, 512], "data": ONES.tolist()}


def change_a_byte(path):
    with path.open("r+b") as file:
        file.seek(100_000)
        file.write(b"!")


def change_under_another_name(path):
    change_a_byte(path.rename(path.with_name("moved")))


def change_and_restore(path):
    whole = path.read_bytes()
    change_a_byte(path)
    place(path, whole)


HARMS = [change_a_byte, change_under_another_name, lambda path: os.truncate(path, 5000)]

USES = {
    "download": ("GET", "/v1/tensors/large"),
    "inline": ("POST", "/v1/matmul", {"a": ONES, "b": {"ref": "large"}, "trans_b": True}),
    "cast": ("POST", "/v1/cast", {"x": {"ref": "large"}, "to": "fp32"}),
    "model": ("POST", "/v1/run", {"model": "search", "x": ONES}),
    "kserve": ("POST", "/v2/models/search/infer", {"inputs": [KSERVE_ONES]}),
    "copy": ("PUT", "/v1/tensors/copy", {"ref": "large"}),
    "converted copy": ("PUT", "/v1/tensors/copy?to=fp16", {"ref": "large"}),
    "rows": ("POST", "/v1/tensors/small/rows", {"ref": "large"}),
}


def fill(gemmd):
    put(gemmd, "large", npy(LARGE))
    put(gemmd, "small", npy(ONES))
    gemmd.call("PUT", "/v1/models/search", {"steps": [times("large", trans_b=True)]})


def assert_refused(gemmd, use):
    assert gemmd.call(*USES[use], expect=503)["code"] == "damaged"


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("harm", HARMS)
def test_the_first_use_is_refused_and_the_name_becomes_damaged(start, tmp_path, harm, use):
    gemmd = start("--data-dir", tmp_path)
    fill(gemmd)
    harm(tmp_path / "large.safetensors")
    assert_refused(gemmd, use)
    wait_until(lambda: gemmd.metric("gemmd_damaged_names") == 2, "the tensor and its model")
    gemmd.call("GET", "/readyz", expect=503)
    assert_holds(gemmd, "small", ONES)
    assert "copy" not in names(gemmd)
    put(gemmd, "large", npy(LARGE))
    assert gemmd.compute("run", model="search", x=ONES).tolist() == (ONES @ LARGE.T).tolist()


@pytest.mark.parametrize("harm", HARMS)
def test_a_reload_finds_it_too_and_takes_the_restored_file(binary, start, tmp_path, harm):
    fill(start("--data-dir", tmp_path))
    path = tmp_path / "large.safetensors"
    whole = path.read_bytes()
    with killable(binary, tmp_path, flags=["--read-only"]) as (process, replica):
        harm(path)
        reload(process, lambda: replica.metric("gemmd_damaged_names") == 2)
        assert_refused(replica, "model")
        place(path, whole)
        reload(process, lambda: replica.metric("gemmd_damaged_names") == 0)
        assert_holds(replica, "large", LARGE)


@pytest.mark.parametrize("harm", [os.utime, change_and_restore])
def test_a_file_that_is_as_it_was_is_served_again_without_a_reload(start, tmp_path, harm):
    gemmd = start("--data-dir", tmp_path)
    fill(gemmd)
    harm(tmp_path / "large.safetensors")
    wait_until(lambda: gemmd.send("GET", "/v1/tensors/large", expect=None).status == 200, "it")
    assert_holds(gemmd, "large", LARGE)
    assert gemmd.compute("run", model="search", x=ONES).tolist() == (ONES @ LARGE.T).tolist()
    append(gemmd, "large", npy(ONES))


def test_a_file_that_is_replaced_by_mv_is_served_as_it_was(start, tmp_path):
    place(tmp_path / "large.npy", npy(LARGE))
    gemmd = start("--data-dir", tmp_path, "--read-only")
    place(tmp_path / "large.npy", npy(-LARGE))
    assert_holds(gemmd, "large", LARGE)


@pytest.mark.parametrize("harm", HARMS)
def test_files_beyond_the_descriptors_are_checked_too(binary, tmp_path, harm):
    with killable(binary, tmp_path, ["prlimit", "--nofile=64"]) as (_, gemmd):
        for number in range(70):
            put(gemmd, f"t{number}", npy(LARGE[:130]))
        fill(gemmd)
        assert_holds(gemmd, "large", LARGE)
        harm(tmp_path / "large.safetensors")
        assert_refused(gemmd, "inline")
        assert_holds(gemmd, "t69", LARGE[:130])


@pytest.mark.parametrize("has_grown", [False, True])
def test_copying_over_a_file_under_traffic_gives_no_wrong_answer(start, tmp_path, has_grown):
    gemmd = start("--data-dir", tmp_path)
    path = tmp_path / "large.safetensors"
    whole = np.concatenate([LARGE, ONES]) if has_grown else LARGE

    def download_until_refused(_):
        with closing(Gemmd(gemmd.port)) as client:
            while (answer := client.send("GET", "/v1/tensors/large", expect=None)).status == 200:
                np.testing.assert_array_equal(to_array(answer.json()), whole)
            return answer.json()["code"]

    for turn in range(6):
        put(gemmd, "large", npy(LARGE))
        if has_grown:
            append(gemmd, "large", npy(ONES))
        with ThreadPoolExecutor(3) as pool:
            codes = pool.map(download_until_refused, range(3))
            time.sleep(0.003 * turn)
            path.write_bytes(bytes(turn % 2 * LARGE.nbytes))
            assert set(codes) == {"damaged"}
