"""A running gemmd follows its data directory, also while a writer is at work on it."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from safetensors.numpy import save

from loadtest.service import wait_until
from tests.interop.client import npy, to_array
from tests.interop.directories import files, killable, loaded, place, reload, revisions, verify
from tests.interop.stored import append, assert_holds, get, load, matrix, names, put, times

A, B = matrix(4, 8, 1), matrix(2, 8, 2)


def adds(number):
    return json.dumps({"steps": [times("w"), {"op": "add", "other": number}]}).encode()


def answer(gemmd):
    return gemmd.compute("run", model="m", x=[[1]]).item()


@pytest.fixture
def writer(start, tmp_path):
    gemmd = start("--data-dir", tmp_path)
    put(gemmd, "w", b"[[1]]")
    gemmd.send("PUT", "/v1/models/m", adds(10))
    return gemmd


def test_sighup_without_a_data_directory_changes_nothing(binary):
    with killable(binary, "", ["sh", "-c", 'exec "$0" "$1" "$2"']) as (process, gemmd):
        put(gemmd, "w", npy(A))
        process.send_signal(signal.SIGHUP)
        assert_holds(gemmd, "w", A)
        process.terminate()
        assert process.wait() == 0


def test_a_replica_follows_by_the_clock(writer, start, tmp_path):
    replica = start("--data-dir", tmp_path, "--read-only", "--reload-s", "1")
    writer.call("DELETE", "/v1/models/m")
    append(writer, "w", b"[[2]]")
    put(writer, "new", npy(A))
    wait_until(lambda: revisions(replica) == revisions(writer), "the replica")
    replica.call("POST", "/v2/repository/models/m/load", expect=403)


@pytest.mark.parametrize("flags", [[], ["--read-only"]])
def test_a_failed_reload_keeps_all_that_was_served(binary, serve, tmp_path, flags):
    with serve("--data-dir", tmp_path) as gemmd:
        put(gemmd, "w", b"[[1]]")
        gemmd.send("PUT", "/v1/models/m", adds(10))
    with killable(binary, tmp_path, flags=flags) as (process, gemmd):
        place(tmp_path / "m.model.json", adds(20))
        place(tmp_path / "w.safetensors", (tmp_path / "w.safetensors").read_bytes()[:-1])
        reload(process, lambda: gemmd.metric("gemmd_damaged_names") > 0)
        gemmd.call("GET", "/readyz")
        assert answer(gemmd) == 11
        (tmp_path / "w.safetensors").unlink()
        place(tmp_path / "w.npy", npy(np.float32([[2]])))
        reload(process, lambda: gemmd.metric("gemmd_damaged_names") == 0)
        assert answer(gemmd) == 22
    assert verify(binary, tmp_path) == 0


@pytest.mark.parametrize("lost", [["gemmd.manifest", "w.safetensors", "m.model.json"], ["*"]])
def test_a_reload_never_takes_a_loss_for_a_deletion(writer, binary, tmp_path, lost):
    whole = files(tmp_path)
    with killable(binary, tmp_path, flags=["--read-only"]) as (process, replica):
        for pattern in lost:
            for path in tmp_path.glob(pattern):
                path.unlink()
        reload(process, lambda: replica.metric("gemmd_damaged_names") == 1)
        replica.call("GET", "/readyz")
        assert answer(replica) == 11
        for name, content in whole.items():
            place(tmp_path / name, content)
        reload(process, lambda: replica.metric("gemmd_damaged_names") == 0)


def test_a_replica_that_starts_without_the_manifest_raises_the_metric(writer, start, tmp_path):
    (tmp_path / "gemmd.manifest").unlink()
    replica = start("--data-dir", tmp_path, "--read-only")
    assert (answer(replica), replica.metric("gemmd_damaged_names")) == (11, 1)


def test_a_damaged_replica_is_ready_once_its_file_is_back(writer, binary, tmp_path):
    whole = (tmp_path / "w.safetensors").read_bytes()
    place(tmp_path / "w.safetensors", whole[:-2])
    with loaded(binary, tmp_path, "--read-only") as (process, replica):
        replica.call("GET", "/readyz", expect=503)
        place(tmp_path / "w.safetensors", whole)
        reload(process, lambda: replica.send("GET", "/readyz", expect=None).status == 200)
        assert answer(replica) == 11


def test_load_rereads_the_files_of_one_model(writer, binary, tmp_path):
    path = "/v2/repository/models/m/load"
    place(tmp_path / "m.model.json", adds(20))
    place(tmp_path / "other.npy", npy(A))
    writer.call("POST", path)
    assert (answer(writer), names(writer)) == (21, ["w"])

    place(tmp_path / "m.model.json", b"{")
    assert writer.call("POST", path, expect=503)["code"] == "damaged"
    assert (answer(writer), writer.metric("gemmd_damaged_names")) == (21, 1)

    put(writer, "three", b"[[3]]")
    place(tmp_path / "w.safetensors", (tmp_path / "three.safetensors").read_bytes())
    place(tmp_path / "m.model.json", adds(30))
    writer.send("PUT", "/v1/models/second", adds(0))
    writer.call("POST", path, expect=409)
    writer.call("DELETE", "/v1/models/second")
    writer.call("POST", path)
    assert (answer(writer), writer.metric("gemmd_damaged_names")) == (33, 0)
    assert verify(binary, tmp_path) == 0


def test_rows_are_refused_beside_a_file_that_is_yet_to_be_loaded(writer, tmp_path):
    place(tmp_path / "w.safetensors", save({"k": A}))
    assert "SIGHUP" in append(writer, "w", b"[[2]]", 409)["error"]


def test_a_file_that_is_loaded_in_part_is_never_written_anew(start, tmp_path):
    content = save({"real": A, "complex": np.complex64(A)})
    (tmp_path / "f.safetensors").write_bytes(content)
    append(start("--data-dir", tmp_path), "f/real", npy(B), 409)
    assert (tmp_path / "f.safetensors").read_bytes() == content


def test_a_replica_keeps_its_packed_weights_when_rows_arrive(writer, binary, tmp_path):
    index = matrix(4000, 256)
    put(writer, "index", npy(index))
    with killable(binary, tmp_path, flags=["--read-only"]) as (process, replica):
        replica.compute("matmul", a=index[0], b={"ref": "index"}, trans_b=True)
        append(writer, "index", npy(index[:1]))
        reload(process, lambda: revisions(replica) == revisions(writer))
        assert replica.metric("gemmd_memory_bytes") > index.nbytes
        assert_holds(replica, "index", np.vstack([index, index[:1]]))


class Store:
    """A simple model of the store, which makes random changes to itself and to a gemmd."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.tensors = {}

    def rows(self):
        return matrix(self.random.choice([1, 3, 9000], p=[0.6, 0.37, 0.03]), 8, self.random)

    def change(self, gemmd):
        name, rows, more = self.random.choice(["a", "b"]), self.rows(), self.rows()
        action = self.random.choice(["put", "delete", "load", "append"], p=[0.02, 0.02, 0.1, 0.86])
        keys = {f"{name}/x": rows, f"{name}/y": more}
        if action == "load":
            load(
                gemmd, "m", [times("u", trans_b=True), times("v")], {"u": npy(rows), "v": npy(rows)}
            )
            self.tensors |= {"u": rows, "v": rows}
        elif action == "put" or f"{name}/x" not in self.tensors:
            put(gemmd, name, save({"x": rows, "y": more}))
            self.tensors |= keys
        elif action == "append":
            append(gemmd, name, save({"x": rows, "y": more}))
            self.tensors |= {key: np.vstack([self.tensors[key], new]) for key, new in keys.items()}
        else:
            gemmd.call("DELETE", f"/v1/tensors/{name}")
            self.tensors = {key: old for key, old in self.tensors.items() if key not in keys}

    def check(self, gemmd):
        assert names(gemmd) == sorted(self.tensors)
        for name, array in self.tensors.items():
            np.testing.assert_array_equal(to_array(get(gemmd, name)), array)
        if "u" in self.tensors:
            u = np.float64(self.tensors["u"])
            result = gemmd.compute("run", model="m", x=A)
            np.testing.assert_allclose(result, A @ u.T @ u, atol=1e-4 * len(u))


def listing(gemmd):
    return gemmd.send("GET", "/v1/tensors").body


def watch(binary, directory, is_over):
    """Starts replicas and reloads them for as long as it may. Returns the states that they saw."""
    seen = set()
    while not is_over():
        with loaded(binary, directory, "--read-only") as (process, replica):
            for _ in range(10):
                seen.add(listing(replica))
                assert replica.metric("gemmd_damaged_names") == 0
                process.send_signal(signal.SIGHUP)
    return seen


@pytest.mark.parametrize("seed", range(3))
def test_random_changes_restarts_and_readers_agree_with_a_simple_model(binary, tmp_path, seed):
    store, states, finished = Store(seed), set(), []
    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor())
        stack.callback(finished.append, True)
        watchers = [pool.submit(watch, binary, tmp_path, lambda: finished) for _ in range(2)]
        for _ in range(4):
            with killable(binary, tmp_path) as (process, gemmd):
                store.check(gemmd)
                for _ in range(120):
                    states.add(listing(gemmd))
                    store.change(gemmd)
                    if store.random.random() < 0.05:
                        process.send_signal(signal.SIGHUP)
                states.add(listing(gemmd))
                store.check(gemmd)
                assert gemmd.metric("gemmd_damaged_names") == 0
    seen = set.union(*(watcher.result() for watcher in watchers))
    assert len(seen) > 3 and seen <= states
    assert verify(binary, tmp_path) == 0
