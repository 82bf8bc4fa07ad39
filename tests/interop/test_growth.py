"""Many rows, names, models and uploads stay within what a process may have."""

import http.client
import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from loadtest.process import resident_bytes
from loadtest.service import HOST, wait_until
from tests.interop.client import npy
from tests.interop.directories import killable, revisions
from tests.interop.stored import append, assert_holds, matrix, names, put, times


def test_appends_are_merged_while_it_runs(start, tmp_path):
    array = matrix(4600, 64)
    gemmd = start("--data-dir", tmp_path)
    put(gemmd, "w", npy(array[:4000]))
    gemmd.call("PUT", "/v1/models/m", {"steps": [times("w", trans_b=True)]})
    for row in array[4000:]:
        append(gemmd, "w", npy(row))
        assert len(list(tmp_path.iterdir())) < 40
    assert gemmd.compute("run", model="m", x=array[-1]).argmax() == len(array) - 1
    assert_holds(start("--data-dir", tmp_path, "--read-only"), "w", array)


def test_a_tensor_on_disk_grows_past_the_limit_on_memory(start, tmp_path):
    rows = matrix(1000, 384)
    gemmd = start("--data-dir", tmp_path, "--max-memory", "24M", "--threads", "1")
    put(gemmd, "w", npy(rows))
    for _ in range(30):
        last = append(gemmd, "w", npy(rows))
    assert last["bytes"] > 40 << 20


@pytest.mark.parametrize("flags", [[], ["--read-only"]])
def test_a_store_that_has_filled_its_memory_loads_again(serve, tmp_path, flags):
    limits = ["--data-dir", tmp_path, "--max-memory", "40M", "--threads", "1"]
    rows = npy(matrix(1000, 384))
    with serve(*limits) as gemmd:
        gemmd.call(
            "PUT", "/v1/models/inline", {"steps": [{"op": "add", "other": matrix(1, 960_000)}]}
        )
        put(gemmd, "z", npy(matrix(12_000, 384)))
        for _ in range(6):
            append(gemmd, "z", rows)
        gemmd.call("PUT", "/v1/models/m", {"steps": [times("z", trans_b=True)]})
        small = npy(matrix(160, 384))
        statuses = [gemmd.send("PUT", f"/v1/tensors/a{i}", small, None).status for i in range(150)]
        assert 507 in statuses
        before = revisions(gemmd)
    with serve(*limits, *flags) as gemmd:
        assert revisions(gemmd) == before


def test_a_writer_loads_more_appended_rows_than_fit_in_memory_at_once(serve, tmp_path):
    rows = npy(matrix(250, 384))
    with serve("--data-dir", tmp_path) as gemmd:
        for number in range(30):
            put(gemmd, f"t{number}", rows)
            append(gemmd, f"t{number}", rows)
        before = revisions(gemmd)
    with serve("--data-dir", tmp_path, "--max-memory", "16M", "--threads", "1") as gemmd:
        assert revisions(gemmd) == before


def test_models_on_one_tensor_share_its_packed_weights(start, tmp_path):
    weights = matrix(1024, 1024)
    (tmp_path / "w.npy").write_bytes(npy(weights))
    for number in range(200):
        (tmp_path / f"m{number}.model.json").write_text(json.dumps({"steps": [times("w")]}))
    gemmd = start("--data-dir", tmp_path, "--read-only", "--threads", "1", "--device", "cpu")
    assert weights.nbytes < gemmd.metric("gemmd_memory_bytes") < 3 * weights.nbytes
    assert gemmd.metric("gemmd_batch_rows_count") == 0


def test_the_packing_of_a_model_whose_client_left_does_not_hold_up_a_stop(binary, tmp_path):
    weights, count = matrix(2048, 1024), 200
    (tmp_path / "weights").write_bytes(npy(weights))
    for number in range(count):
        (tmp_path / f"w{number}.npy").symlink_to("weights")
    steps = [times(f"w{number}", trans_b=number % 2 == 1) for number in range(count)]
    with killable(binary, tmp_path) as (process, gemmd):
        nearly_all_packed = resident_bytes(process.pid) + 0.9 * count * weights.nbytes
        with closing(http.client.HTTPConnection(HOST, gemmd.port)) as client:
            client.request("PUT", "/v1/models/m", json.dumps({"steps": steps}))
            wait_until(lambda: gemmd.metric("gemmd_memory_bytes") > 2 * weights.nbytes, "packing")
        process.terminate()
        assert os.wait4(process.pid, 0)[2].ru_maxrss * 1024 < nearly_all_packed
    assert (tmp_path / "m.model.json").exists()


def test_small_tensors_grow_without_mappings_of_their_own(binary, tmp_path):
    with killable(binary, tmp_path) as (process, gemmd):
        for number in range(300):
            put(gemmd, f"t{number}", b"[[1]]")
            append(gemmd, f"t{number}", b"[[2]]")
        assert len(Path(f"/proc/{process.pid}/maps").read_text().splitlines()) < 300


def test_the_manifest_stays_short(binary, tmp_path):
    with killable(binary, tmp_path) as (_, gemmd):
        for number in range(1100):
            gemmd.store("w", number)
        assert len((tmp_path / "gemmd.manifest").read_text().splitlines()) < 100
    with killable(binary, tmp_path) as (_, gemmd):
        assert_holds(gemmd, "w", np.float32(1099))


def test_uploads_that_find_no_descriptor_get_503(binary, tmp_path):
    body, count = npy(matrix(1200, 256)), 30
    launcher = ["prlimit", "--nofile=64"]
    with killable(binary, tmp_path, launcher, ["--max-memory", "128M"]) as (process, gemmd):
        clients = [http.client.HTTPConnection(HOST, gemmd.port) for _ in range(count)]

        def begin(number):
            headers = {"Content-Length": len(body)}
            clients[number].request("PUT", f"/v1/tensors/t{number}", body[:-1], headers)

        def finish(client):
            client.send(body[-1:])
            status = client.getresponse().status
            client.close()
            return status

        with ThreadPoolExecutor(count) as pool:
            list(pool.map(begin, range(count)))
            descriptors = Path(f"/proc/{process.pid}/fd")
            wait_until(lambda: len(list(descriptors.iterdir())) == 64, "the last descriptor")
            statuses = list(pool.map(finish, clients))
        assert 200 in statuses and set(statuses) <= {200, 503}
        assert len(names(gemmd)) == statuses.count(200)
