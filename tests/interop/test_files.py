"""Files that numpy and the safetensors package write are read, and ours are read by them."""

import gzip
import io
import json
import pickle
import subprocess

import numpy as np
import pytest
import safetensors.numpy

DTYPES = [np.dtype(code) for code in "?bBhHiIqQefd"]


@pytest.fixture
def repack(binary):
    """Sends a file through gemmd's readers and its writer. ValueError if they refuse it."""

    def repack(content):
        program = binary.with_name("repack")
        done = subprocess.run([program], input=content, capture_output=True, check=False)
        assert done.returncode in (0, 1)
        if done.returncode:
            raise ValueError(done.stderr.decode(errors="replace"))
        return done.stdout

    return repack


def written(write, *arguments):
    file = io.BytesIO()
    write(file, *arguments)
    return file.getvalue()


def with_descr(descr, data):
    header = {"descr": descr, "fortran_order": False, "shape": (2,)}
    return written(np.lib.format.write_array_header_1_0, header) + data


def sample(shape, dtype):
    return np.random.default_rng(1).integers(0, 2 if dtype == "?" else 30000, shape).astype(dtype)


def check_npy(repack, array, version=None):
    content = written(np.lib.format.write_array, array, version)
    read = safetensors.numpy.load(repack(content))["x"]
    np.testing.assert_array_equal(read, array.astype(array.dtype.name), strict=True)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_npy_in_every_order(repack, dtype):
    for order in "CF":
        for byte_order in "<>":
            check_npy(repack, sample((67, 35), dtype).astype(dtype.newbyteorder(byte_order), order))


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (5,), (1, 7), (33, 2, 1, 3, 5, 34), (2,) * 8])
def test_npy_of_every_version_and_shape(repack, shape):
    for version in [(1, 0), (2, 0), (3, 0)]:
        check_npy(repack, np.array(sample(shape, "f"), order="F"), version)


@pytest.mark.parametrize(
    "descr",
    ["float32", "uint8", "bool", "f", ">d", "?", "<h", "e", "Q", "half", "double", "ushort"],
)
def test_npy_with_another_spelling_of_its_dtype(repack, descr):
    content = with_descr(descr, np.array([0, 1], descr).tobytes())
    read = safetensors.numpy.load(repack(content))["x"]
    assert (read.dtype.name, read.tolist()) == (np.dtype(descr).name, [0, 1])


def test_safetensors_keep_their_tensors_and_metadata(repack, tmp_path):
    tensors = {f'é/"{dtype}"\n😀': sample((3, 5), dtype) for dtype in DTYPES}
    tensors |= {"empty": sample((0, 4), "f"), "scalar": np.array(7), "": sample(1, "b")}
    metadata = {"format": "pt", "ü": 'a "b"\n'}
    path = tmp_path / "again.safetensors"
    path.write_bytes(repack(safetensors.numpy.save(tensors, metadata)))
    with safetensors.safe_open(path, "numpy") as file:
        assert file.metadata() == metadata | {"gemmd.version": "1"}
        assert sorted(file.keys()) == sorted(tensors)
        for name, array in tensors.items():
            np.testing.assert_array_equal(file.get_tensor(name), array, strict=True)


def test_the_package_opens_a_quantised_tensor(repack):
    tensor = {"dtype": "uint4", "data": [[1, 2, 3]], "block": [1, 2]}
    content = repack(json.dumps(tensor | {"scale": [[2, 4]], "zero_point": [[8, 7]]}).encode())
    read = {name: array.tolist() for name, array in safetensors.numpy.load(content).items()}
    assert read == {"x": [0x21, 0x03], "x.scale": [[2, 4]], "x.zero_point": [0x78]}
    assert repack(content) == content


WRONG_FILES = {
    "objects": written(np.save, np.array([{}])),
    "structured": written(np.save, np.zeros(2, "f4,i2")),
    "complex": written(np.save, np.zeros(2, "complex64")),
    "strings": written(np.save, np.array(["a"])),
    "dates": written(np.save, np.zeros(2, "datetime64[s]")),
    "more than 8 dimensions": written(np.save, np.zeros((1,) * 9)),
    "describes only 136": 2 * written(np.save, np.zeros(1)),
    "without saying of which format": with_descr("<f1", bytes(2)),
    "gzip": gzip.compress(b"[1]", mtime=0),
    '"z" has the dtype "C64"': safetensors.numpy.save({"z": np.zeros(2, "complex64")}),
}


@pytest.mark.parametrize("phrase", WRONG_FILES)
def test_a_wrong_file_is_named(repack, phrase):
    with pytest.raises(ValueError, match=phrase):
        repack(WRONG_FILES[phrase])


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_pickle_is_named(repack, protocol):
    with pytest.raises(ValueError, match="pickle"):
        repack(pickle.dumps(np.zeros(2), protocol))
