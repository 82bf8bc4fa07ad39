"""With --data-dir nothing is lost: across restarts, kills, full disks and second writers."""

import http.client
import json
import shutil
import subprocess
import threading
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save

from loadtest.service import HOST, PATIENCE_SECONDS, wait_until
from tests.interop.client import Gemmd, npy, to_array
from tests.interop.directories import FIXTURES, files, killable, spawned
from tests.interop.stored import append, assert_holds, contents, get, matrix, names, put

A, B, LARGE = matrix(4, 8, 1), matrix(2, 8, 2), matrix(170_000, 8, 3)
KILLS = 40


def with_mount(directory, *arguments):
    """A launcher that mounts something on the directory, for the launched process alone."""
    script = f'mount {" ".join(arguments)} "$0" && exec "$@"'
    launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, directory]
    if subprocess.run([*launcher, "true"], check=False).returncode != 0:
        pytest.skip("this user cannot mount in a namespace of its own")
    return launcher


def test_all_comes_back_after_a_restart(serve, tmp_path):
    with serve("--data-dir", tmp_path) as gemmd:
        gemmd.store("scalar", 2.5)
        put(gemmd, "large", npy(LARGE))
        put(gemmd, "q?normalize=l2&quantize=uint4&block=1,3", npy(A))
        put(gemmd, "file", save({"a": A, "b": B}, {"licence": "MIT"}))
        put(gemmd, "gone", npy(A))
        for name in ["large", "q", "file/b", "file/a", "gone"]:
            append(gemmd, name, npy(B))
        gemmd.call("DELETE", "/v1/tensors/gone")
        model = {"steps": [{"op": "matmul", "b": {"ref": "q"}, "trans_b": True}]}
        gemmd.call("PUT", "/v1/models/m", model)
        before, scores = contents(gemmd), gemmd.compute("run", model="m", x=A)
    for _ in range(2):
        with serve("--data-dir", tmp_path) as gemmd:
            assert contents(gemmd) == before
            np.testing.assert_array_equal(gemmd.compute("run", model="m", x=A), scores)
            gemmd.call("DELETE", "/v1/tensors/q", expect=409)
    bases = {f"{name}.safetensors" for name in ["scalar", "large", "q", "file"]}
    assert set(files(tmp_path)) == {"gemmd.json", "gemmd.manifest", "m.model.json", *bases}
    with safe_open(tmp_path / "file.safetensors", "numpy") as file:
        assert file.metadata()["licence"] == "MIT"
        np.testing.assert_array_equal(file.get_tensor("a"), np.vstack([A, B]))


@pytest.mark.parametrize("wrap", [npy, lambda array: save({"tensor": array})])
def test_a_large_upload_is_written_once_and_an_append_costs_its_rows(binary, tmp_path, wrap):
    with killable(binary, tmp_path) as (process, gemmd):
        counters = Path(f"/proc/{process.pid}/io")
        if not counters.exists():
            pytest.skip("this kernel does not count the bytes that a process writes")
        put(gemmd, "w", wrap(LARGE))
        append(gemmd, names(gemmd)[0], npy(B))
        assert int(counters.read_text().split("wchar:")[1].split()[0]) < 1.1 * LARGE.nbytes
    with safe_open(tmp_path / "w.safetensors", "numpy") as file:
        np.testing.assert_array_equal(file.get_tensor("tensor"), LARGE)


@pytest.mark.parametrize("version", [1, 2])
def test_each_format_version_opens(start, tmp_path, version):
    shutil.copytree(FIXTURES[version], tmp_path, dirs_exist_ok=True)
    gemmd = start("--data-dir", tmp_path)
    assert names(gemmd) == ["head/bias", "head/weight", "index"]
    assert_holds(gemmd, "head/weight", np.float16([[1, 2], [3, 4]]))
    assert append(gemmd, "index", b"[[0, -9]]")["first_index"] == 3
    rows = gemmd.compute("cast", x={"ref": "index"}, to="fp32")
    np.testing.assert_allclose(rows, [[1, 0], [0, 1], [-1, 0], [0, -1]], atol=1e-6)
    assert gemmd.compute("run", model="head", x=[[1, 1]]).tolist() == [[14, 26]]


def test_another_format_version_is_left_alone(binary, tmp_path, capfd):
    (tmp_path / "gemmd.json").write_text('{"version": 12}')
    with spawned(binary, tmp_path) as (process, _):
        assert process.wait() != 0
    assert "format version" in capfd.readouterr().err


def test_files_placed_by_hand_load_and_grow(serve, tmp_path):
    (tmp_path / "a.npy").write_bytes(npy(np.asfortranarray(A)))
    (tmp_path / "b.npy").write_bytes(npy(B))
    (tmp_path / "c.safetensors").write_bytes(save({"w": LARGE}))
    with serve("--data-dir", tmp_path) as gemmd:
        assert names(gemmd) == ["a", "b", "c/w"]
        append(gemmd, "a", npy(B))
        append(gemmd, "c/w", npy(B))
        gemmd.call("DELETE", "/v1/tensors/b")
    with serve("--data-dir", tmp_path) as gemmd:
        assert names(gemmd) == ["a", "c/w"]
        assert_holds(gemmd, "a", np.vstack([A, B]))
        assert_holds(gemmd, "c/w", np.vstack([LARGE, B]))
    assert not list(tmp_path.glob("*.npy"))


@pytest.mark.parametrize("stopped_early", [False, True])
def test_only_probes_answer_while_it_loads(binary, tmp_path, stopped_early):
    # The complaints about these overfill the log's pipe, so loading waits until that is read.
    for number in range(600):
        (tmp_path / f"{number:0120}.npy").touch()
    server = spawned(binary, tmp_path, stderr=subprocess.PIPE, pipesize=4096)
    with server as (process, port), closing(Gemmd(port)) as gemmd:
        next(line for line in process.stderr if b" loading " in line)
        gemmd.call("GET", "/healthz")
        for path in ["/readyz", "/v2/health/ready", "/v1/tensors"]:
            assert gemmd.call("GET", path, expect=503)["code"] == "loading"
        if not stopped_early:
            assert any(b" ready tensors=0 skipped=600 " in line for line in process.stderr)
        process.terminate()
        process.communicate()
        assert process.returncode == 0


def test_an_upload_that_breaks_off_leaves_nothing(serve, tmp_path):
    body = npy(LARGE)
    with serve("--data-dir", tmp_path) as gemmd:
        client = http.client.HTTPConnection(HOST, gemmd.port)
        client.request("PUT", "/v1/tensors/w", body[:-1], {"Content-Length": len(body)})
        wait_until(lambda: list(tmp_path.glob(".*")), "a draft")
        client.close()
    assert set(files(tmp_path)) == {"gemmd.json", "gemmd.manifest"}


def test_rows_never_join_another_generation(serve, tmp_path):
    with serve("--data-dir", tmp_path) as gemmd:
        put(gemmd, "w", npy(A))
        append(gemmd, "w", npy(B))
        (rows_file,) = tmp_path.glob("w@*")
        rows = rows_file.read_bytes()
        put(gemmd, "w", (tmp_path / "w.safetensors").read_bytes())
    rows_file.write_bytes(rows)
    with serve("--data-dir", tmp_path) as gemmd:
        assert_holds(gemmd, "w", A)
    assert rows_file.exists()


@pytest.mark.parametrize("cause", ["another gemmd", "is read-only;"])
def test_a_replica_reads_and_changes_nothing(binary, start, tmp_path, cause):
    launcher = [] if cause == "another gemmd" else with_mount(tmp_path, "-o bind,ro", '"$0"')
    writer = start("--data-dir", tmp_path)
    put(writer, "w", npy(A))
    append(writer, "w", npy(B))
    (tmp_path / ".gemmd-draft-0").write_bytes(b"an upload under way")
    before = files(tmp_path)
    with killable(binary, tmp_path, launcher) as (_, replica):
        assert cause in put(replica, "w", npy(B), 403)["error"]
        append(replica, "w", npy(B), 403)
        replica.call("DELETE", "/v1/tensors/w", expect=403)
        replica.call("PUT", "/v1/models/m", {"steps": [{"op": "relu"}]}, expect=403)
        assert_holds(replica, "w", np.vstack([A, B]))
    assert files(tmp_path) == before


@pytest.mark.parametrize("limit", ["file size", "disk"])
def test_without_room_the_old_value_stays(binary, tmp_path, limit):
    launcher = ["prlimit", f"--fsize={1 << 20}"]
    if limit == "disk":
        launcher = with_mount(tmp_path, "-t tmpfs -o size=1m", "none")
    with killable(binary, tmp_path, launcher) as (process, gemmd):
        put(gemmd, "w", npy(A))
        for body in [npy(LARGE), npy(LARGE[:40_000]), json.dumps(LARGE[:40_000].tolist()).encode()]:
            assert put(gemmd, "w", body, 507)["code"] == "no_room"
            put(gemmd, "w", iter([body]), 507)
            append(gemmd, "w", body, 507)
        assert append(gemmd, "w", npy(B))["first_index"] == len(A)
        seen = Path(f"/proc/{process.pid}/root{tmp_path}")
        assert not list(seen.glob(".*"))
        with killable(binary, seen) as (_, second):
            for server in [gemmd, second]:
                assert_holds(server, "w", np.vstack([A, B]))


def change_until_killed(gemmd, state, random):
    """Returns the last state that was answered, and the one that was under way."""
    while True:
        name, action = random.choice(["a", "b"]), random.choice(["put", "append", "append", "end"])
        rows = matrix(random.choice([1, 9, 900, 12_000], p=[0.4, 0.3, 0.25, 0.05]), 96, random)
        after = dict(state)
        try:
            if name not in state or action == "put":
                after[name] = rows
                put(gemmd, name, npy(rows))
            elif action == "append":
                after[name] = np.vstack([state[name], rows])
                append(gemmd, name, npy(rows))
            else:
                del after[name]
                gemmd.call("DELETE", f"/v1/tensors/{name}")
        except (OSError, http.client.HTTPException):
            return [state, after]
        state = after


def same(a, b):
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)


def test_kill_9_leaves_the_old_or_the_new_value(binary, tmp_path):
    possible = [{}]
    for seed in range(KILLS):
        random = np.random.default_rng(seed)
        with spawned(binary, tmp_path):
            time.sleep(random.uniform(0, 0.015))  # may hit loading and merging
        with killable(binary, tmp_path) as (process, gemmd):
            state = {name: to_array(get(gemmd, name)) for name in names(gemmd)}
            assert any(same(state, expected) for expected in possible), f"seed {seed}"
            assert not list(tmp_path.glob(".*"))
            killer = threading.Timer(random.uniform(0, 0.06), process.kill)
            killer.start()
            possible = change_until_killed(gemmd, state, random)
            killer.join()


def test_read_only_writes_nothing(serve, binary, tmp_path):
    with serve("--data-dir", tmp_path) as gemmd:
        put(gemmd, "w", npy(A))
        append(gemmd, "w", npy(B))
        stored = contents(gemmd)
    (tmp_path / "gemmd.json").unlink()
    before = {file: file.stat().st_mtime_ns for file in [tmp_path, *tmp_path.iterdir()]}
    with serve("--data-dir", tmp_path, "--read-only") as gemmd:
        assert contents(gemmd) == stored
        put(gemmd, "v", npy(A), expect=403)
    flags = ["--listen", f"{HOST}:0", "--read-only", "--data-dir", tmp_path / "absent"]
    command = [binary, *flags]
    assert subprocess.run(command, timeout=PATIENCE_SECONDS).returncode == 1
    assert {file: file.stat().st_mtime_ns for file in [tmp_path, *tmp_path.iterdir()]} == before
