"""numpy's .npz files are stored like .safetensors files, and what gemmd cannot hold is named."""

import base64
import io
import json
import struct
import zipfile

import numpy as np
import pytest

from tests.interop.client import npy, to_array

ARRAYS = {
    "weight": np.random.default_rng(1).random((300, 700), np.float32),
    "é/fortran": np.asfortranarray(np.arange(6, dtype=">i2").reshape(2, 3)),
    "scalar": np.array(True),
    "empty": np.zeros((0, 4)),
}
SAVERS = pytest.mark.parametrize("save", [np.savez, np.savez_compressed])


def npz(save, **arrays):
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


def zipped(*members, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in members:
            archive.writestr(name, content)
    return file.getvalue()


def safetensors_of(**entries):
    """Each entry is a dtype, a shape and bytes."""
    header, data = {}, b""
    for key, (dtype, shape, content) in entries.items():
        offsets = [len(data), len(data) + len(content)]
        header[key], data = (
            {"dtype": dtype, "shape": shape, "data_offsets": offsets},
            data + content,
        )
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def fetch(gemmd, name):
    return to_array(gemmd.call("POST", "/v1/run", {"x": {"ref": name}, "steps": []})["result"])


@SAVERS
@pytest.mark.parametrize("zip64_from", [zipfile.ZIP64_LIMIT, 100], ids=["small", "zip64"])
def test_every_array_is_stored_and_outlasts_a_restart(
    serve, tmp_path, monkeypatch, save, zip64_from
):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", zip64_from)
    with serve("--data-dir", tmp_path) as gemmd:
        answer = gemmd.send("PUT", "/v1/tensors/f", npz(save, **ARRAYS)).json()
    assert [tensor["name"] for tensor in answer["tensors"]] == sorted(f"f/{key}" for key in ARRAYS)
    assert "skipped" not in answer
    with serve("--data-dir", tmp_path) as gemmd:
        for key, array in ARRAYS.items():
            np.testing.assert_array_equal(fetch(gemmd, f"f/{key}"), array)


@SAVERS
def test_one_placed_by_hand_is_adopted_and_grows(serve, tmp_path, save):
    save(tmp_path / "f.npz", **ARRAYS)
    with serve("--data-dir", tmp_path) as gemmd:
        gemmd.send("POST", "/v1/tensors/f/empty/rows", npy(np.ones(4)))
    with serve("--data-dir", tmp_path) as gemmd:
        for key, array in (ARRAYS | {"empty": np.ones((1, 4))}).items():
            np.testing.assert_array_equal(fetch(gemmd, f"f/{key}"), array)


def test_it_is_converted_appended_and_loaded_like_any_file(gemmd):
    file = npz(np.savez_compressed, w=np.float32([[1, 2]]), bias=np.float32([3]))
    answer = gemmd.send("PUT", "/v1/tensors/f?to=fp16", file).json()
    assert [tensor["dtype"] for tensor in answer["tensors"]] == ["fp32", "fp16"]
    gemmd.send("POST", "/v1/tensors/f/w/rows", npz(np.savez, w=np.float32([[5, 6]])))
    assert fetch(gemmd, "f/w").tolist() == [[1, 2], [5, 6]]
    config = json.dumps({"steps": [{"op": "add", "other": {"ref": "g/bias"}}]})
    parameters = {"config": config, "file:1/g": base64.b64encode(file).decode()}
    gemmd.call("POST", "/v2/repository/models/m/load", {"parameters": parameters})
    assert gemmd.compute("run", x=[[1]], model="m") == 4


def test_only_what_inflates_is_bound_by_max_body(start):
    gemmd, zeros = start("--max-body", "1M"), np.zeros(600_000, np.uint8)
    gemmd.send("PUT", "/v1/tensors/f", npz(np.savez, a=zeros, b=zeros))
    gemmd.send("PUT", "/v1/tensors/f", npz(np.savez_compressed, a=zeros))
    refusal = gemmd.send("PUT", "/v1/tensors/f", npz(np.savez_compressed, a=zeros, b=zeros), 413)
    assert "--max-body" in refusal.json()["error"]


@SAVERS
def test_damage_never_gives_other_values(gemmd, save):
    array = np.arange(8, dtype=np.float32)
    good = npz(save, w=array)
    for at in range(len(good)):
        gemmd.send("PUT", "/v1/tensors/f", good[:at], 400)
        bad = good[:at] + bytes([good[at] ^ 0x10]) + good[at + 1 :]
        answer = gemmd.send("PUT", "/v1/tensors/f", bad, None)
        assert answer.status in (200, 400)
        if answer.status == 200:
            (tensor,) = answer.json()["tensors"]
            np.testing.assert_array_equal(fetch(gemmd, tensor["name"]), array)


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_wrong_archives_are_named(gemmd):
    member = ("w.npy", npy(np.zeros(2)))
    for phrase, file in {
        "stands twice": zipped(member, member),
        "not with deflate": zipped(member, method=zipfile.ZIP_BZIP2),
        "strings": npz(np.savez, ids=np.array(["a"])),
        "unpack it": zipped(("w.csv", "1,2")),
    }.items():
        assert phrase in gemmd.send("PUT", "/v1/tensors/f", file, 400).json()["error"]
    long_list = zipped(*((f"{i:01000}.npy", b"") for i in range(5000)))
    assert "split them" in gemmd.send("PUT", "/v1/tensors/f", long_list, 413).json()["error"]


ONE = ("F32", [1], struct.pack("<f", 1))
PARTLY_READABLE = {
    "strings": npz(np.savez, odd=np.array(["a"]), w=np.float32([1])),
    "objects": npz(np.savez_compressed, w=np.float32([1]), odd=np.array([{}])),
    "F6_E2M3": safetensors_of(odd=("F6_E2M3", [4], b"abc"), w=ONE),
    "C64": safetensors_of(w=ONE, odd=("C64", [1], bytes(8))),
    "dimensions": safetensors_of(w=ONE, odd=("U8", [1] * 9, b"a")),
}


@pytest.mark.parametrize("phrase", PARTLY_READABLE)
def test_the_others_load_and_the_odd_one_is_named(gemmd, phrase):
    answer = gemmd.send("PUT", "/v1/tensors/f", PARTLY_READABLE[phrase]).json()
    (skipped,) = answer["skipped"]
    assert skipped["key"] == "odd"
    assert phrase in skipped["reason"]
    assert [tensor["name"] for tensor in answer["tensors"]] == ["f/w"]
    assert fetch(gemmd, "f/w") == 1
    # An append is all of a file or none of it.
    assert (
        "odd"
        in gemmd.send("POST", "/v1/tensors/f/w/rows", PARTLY_READABLE[phrase], 400).json()["error"]
    )
