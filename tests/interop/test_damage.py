"""Damage to a data directory is noticed, and nothing is deleted for it."""

import re
import shutil

import numpy as np
import pytest
from safetensors.numpy import save

from tests.interop.client import npy
from tests.interop.directories import FIXTURES, files, loaded, place, revisions, verify
from tests.interop.stored import append, assert_holds, matrix, names, put, times

A, B = matrix(4, 8, 1), matrix(2, 8, 2)


@pytest.fixture
def directory(serve, tmp_path):
    """It has "good", and "w" with three appends and the model "m"."""
    with serve("--data-dir", tmp_path / "data") as gemmd:
        put(gemmd, "good", npy(A))
        put(gemmd, "w", npy(A))
        gemmd.call("PUT", "/v1/models/m", {"steps": [times("w", trans_b=True, alpha=12)]})
        for _ in range(3):
            append(gemmd, "w", npy(B))
    return tmp_path / "data"


def edit(path, change):
    path.write_bytes(change(path.read_bytes()))


def flip(content, at=-1, bit=1):
    changed = bytearray(content)
    changed[at] ^= bit
    return bytes(changed)


def change_generation(content):
    at = content.index(b'generation":"') + 15
    return content[:at] + (b"1" if content[at : at + 1] == b"0" else b"0") + content[at + 1 :]


def rows(directory, index):
    return sorted(directory.glob("w@*"))[index]


def base(directory):
    return directory / "w.safetensors"


HARMS = {
    "bit of the base": lambda data: edit(base(data), flip),
    "bit of rows": lambda data: edit(rows(data, 1), flip),
    "generation": lambda data: edit(base(data), change_generation),
    "checksum's key": lambda data: edit(base(data), lambda old: old.replace(b".check", b".chock")),
    "truncated base": lambda data: edit(base(data), lambda old: old[:-1]),
    "empty rows": lambda data: rows(data, 0).write_bytes(b""),
    "no last rows": lambda data: rows(data, -1).unlink(),
    "no first rows": lambda data: rows(data, 0).unlink(),
    "rows twice": lambda data: shutil.copy(rows(data, 0), rows(data, 1)),
    "no base": lambda data: base(data).unlink(),
    "no files": lambda data: [path.unlink() for path in [*data.glob("w[.@]*")]],
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_name_says_so_until_it_is_written_anew(binary, directory, harm):
    assert verify(binary, directory) == 0
    HARMS[harm](directory)
    before = files(directory)
    assert verify(binary, directory) == 1
    with loaded(binary, directory) as (_, gemmd):
        assert files(directory) == before
        for request in [
            ("GET", "/readyz", None),
            ("GET", "/v2/health/ready", None),
            ("GET", "/v1/tensors/w", None),
            ("GET", "/v2/models/m/ready", None),
            ("POST", "/v1/tensors/w/rows", B),
            ("POST", "/v1/cast", {"x": {"ref": "w"}, "to": "fp16"}),
            ("POST", "/v1/run", {"x": B, "model": "m"}),
        ]:
            assert gemmd.call(*request, expect=503)["code"] == "damaged"
        assert gemmd.metric("gemmd_damaged_names") == 2
        assert [each["name"] for each in gemmd.call("GET", "/v1/tensors")["damaged"]] == ["w"]
        (model,) = gemmd.call("POST", "/v2/repository/index")
        assert (model["state"], model["reason"]) == ("UNAVAILABLE", "damaged")
        assert_holds(gemmd, "good", A)

        put(gemmd, "w", npy(B))
        assert gemmd.metric("gemmd_damaged_names") == 0
        np.testing.assert_allclose(gemmd.compute("run", model="m", x=A), 12 * A @ B.T, rtol=1e-4)
    kept = files(directory).values()
    assert all(content in kept for name, content in before.items() if name.startswith("w"))
    assert verify(binary, directory) == 0


def test_no_flipped_bit_passes(binary, directory):
    random = np.random.default_rng(0)
    for name, content in files(directory).items():
        for at in [*random.integers(len(content), size=12), -1] if name != "gemmd.json" else []:
            (directory / name).write_bytes(flip(content, at, 1 << random.integers(8)))
            assert verify(binary, directory) == 1, f"byte {at} of {name}"
        (directory / name).write_bytes(content)


def test_a_model_with_another_number_is_damaged_and_can_be_deleted(binary, directory):
    edit(directory / "m.model.json", lambda old: old.replace(b": 12", b": 13"))
    with loaded(binary, directory, "--ready-when-damaged") as (_, gemmd):
        assert "checksum" in gemmd.call("GET", "/v1/models/m", expect=503)["error"]
        gemmd.call("GET", "/readyz")
        gemmd.call("DELETE", "/v1/models/m")
    assert verify(binary, directory) == 0


def test_a_damaged_manifest_stops_changes_until_it_is_removed(binary, directory):
    whole = np.vstack([A, B, B, B])
    edit(directory / "gemmd.manifest", lambda old: flip(old, 40))
    before = files(directory)
    with loaded(binary, directory) as (_, gemmd):
        gemmd.call("GET", "/readyz", expect=503)
        assert "gemmd.manifest" in put(gemmd, "x", npy(A), 403)["error"]
        assert_holds(gemmd, "w", whole)
    assert files(directory) == before
    (directory / "gemmd.manifest").unlink()
    assert verify(binary, directory) == 1
    with loaded(binary, directory) as (_, gemmd):
        assert_holds(gemmd, "w", whole)
    assert verify(binary, directory) == 0


def test_a_manifest_that_was_cut_short_loses_no_rows(start, directory):
    edit(directory / "gemmd.manifest", lambda old: old[: len(old) // 2])
    assert_holds(start("--data-dir", directory), "w", np.vstack([A, B, B, B]))


def test_files_with_a_right_checksum_or_none_are_adopted(serve, directory):
    shutil.copy(directory / "good.safetensors", directory / "copy.safetensors")
    shutil.copy(directory / "m.model.json", directory / "twin.model.json")
    place(directory / "w.safetensors", (directory / "good.safetensors").read_bytes())
    place(directory / "good.safetensors", save({"k": B}))
    with serve("--data-dir", directory) as gemmd:
        assert names(gemmd) == ["copy", "good/k", "w"]
        assert_holds(gemmd, "w", A)
        gemmd.send("PUT", "/v1/models/sent", (directory / "m.model.json").read_bytes())
        assert len({value for route, value in revisions(gemmd).items() if "models" in route}) == 1
    assert len(list(directory.glob("w@*"))) == 3


def test_strangers_are_logged_and_outlast_every_change(binary, directory, capfd):
    strangers = {"good.npy": npy(B), "a b.npy": npy(B), "notes.txt": b"mine", "empty.npy": b""}
    for name, content in strangers.items():
        (directory / name).write_bytes(content)
    with loaded(binary, directory) as (_, gemmd):
        assert gemmd.metric("gemmd_damaged_names") == 1
        place(directory / "new.safetensors", b"not loaded yet")
        put(gemmd, "new", npy(A))
        gemmd.call("DELETE", "/v1/tensors/good")
        gemmd.call("DELETE", "/v1/tensors/empty")
    skipped = re.findall(r' error skipped file="?([^".]+)', capfd.readouterr().err)
    assert sorted(skipped) == ["a b", "empty", "good"]
    assert {*strangers.values(), b"not loaded yet"} <= set(files(directory).values())
    with loaded(binary, directory) as (_, gemmd):
        assert names(gemmd) == ["new", "w"]


def test_version_1_with_another_generation_keeps_its_rows(binary, tmp_path):
    shutil.copytree(FIXTURES[1], tmp_path, dirs_exist_ok=True)
    edit(tmp_path / "index.safetensors", change_generation)
    for _ in range(2):
        with loaded(binary, tmp_path) as (_, gemmd):
            gemmd.call("GET", "/v1/tensors/index", expect=503)
    shutil.copy(FIXTURES[1] / "index.safetensors", tmp_path)
    with loaded(binary, tmp_path) as (_, gemmd):
        assert gemmd.call("GET", "/v1/tensors/index")["shape"] == [3, 2]


@pytest.mark.parametrize(
    ("file", "harm"),
    [
        ("head.safetensors", flip),
        ("head.model.json", lambda old: old.replace(b'"c"', b'"alpha": 2, "c"')),
    ],
)
def test_version_1_is_checked_once_it_is_migrated(binary, serve, tmp_path, file, harm):
    shutil.copytree(FIXTURES[1], tmp_path, dirs_exist_ok=True)
    with serve("--data-dir", tmp_path, "--read-only") as gemmd:
        old = revisions(gemmd)
    assert files(tmp_path) == files(FIXTURES[1])
    with serve("--data-dir", tmp_path) as gemmd:
        assert revisions(gemmd) == old
    with serve("--data-dir", FIXTURES[2], "--read-only") as gemmd:
        assert revisions(gemmd) == old
    edit(tmp_path / file, harm)
    assert verify(binary, tmp_path) == 1
