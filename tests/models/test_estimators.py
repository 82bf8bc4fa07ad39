"""What skl2onnx writes gives what scikit-learn and ONNX Runtime give."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.interop.onnx_peer import assert_close, peer, run

# The table cannot be imported, as scikit-learn is in another environment.
TABLE = Path(__file__).with_name("exports") / "estimators.py"
every_estimator = pytest.mark.parametrize(
    "name", re.findall(r'^    "(\w+)": \(', TABLE.read_text(), re.MULTILINE)
)


@pytest.fixture
def case(name, exports, every_isa):
    """Loads the model everywhere, and gives its file, rows, and scikit-learn's answers to them."""
    folder = exports / "estimators" / name
    for gemmd in every_isa.values():
        gemmd.send("PUT", f"/v1/models/{name}", (folder / "model.onnx").read_bytes())
    with np.load(folder / "answers.npz") as file:
        return folder / "model.onnx", *file.values()


@every_estimator
def test_it_agrees_with_onnx_runtime(name, case, every_isa):
    model, rows, *_ = case
    expected = peer(model)({"X": rows})
    for isa, gemmd in every_isa.items():
        assert_close(run(gemmd, name, {"X": rows}), expected, 2e-5, isa)


@every_estimator
def test_it_agrees_with_scikit_learn(name, case, every_isa):
    _, rows, *answers = case
    outputs = run(every_isa["scalar"], name, {"X": rows})
    for found, expected in zip(outputs.values(), answers, strict=True):
        # Where scikit-learn has a vector, the file has a matrix with that as its first column.
        found = found[:, 0] if found.ndim > expected.ndim else found
        if found.dtype.kind == "f":
            np.testing.assert_allclose(found, expected, rtol=1e-5, atol=2e-5)
        else:
            assert found.tolist() == expected.tolist()


@every_estimator
def test_a_row_has_the_same_bits_alone(name, case, every_isa):
    _, rows, *_ = case
    for gemmd in every_isa.values():
        together = run(gemmd, name, {"X": rows})
        for part in (slice(0, 1), slice(60, 69)):
            expected = {output: values[part] for output, values in together.items()}
            assert_close(run(gemmd, name, {"X": rows[part]}), expected, 0)
