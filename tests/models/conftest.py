"""Where the exported models are, and the Python that exports them."""

from pathlib import Path

import pytest

NO_EXPORTERS = (
    "PyTorch and scikit-learn come through micromamba (https://mamba.readthedocs.io): install it,"
    " or name an environment that has them in EXPORTERS"
)


def pytest_addoption(parser):
    parser.addoption("--exports", type=Path, default="build/exports")
    parser.addoption("--exporters", type=Path, default="build/exporters")


@pytest.fixture(scope="session")
def exporters_python(pytestconfig):
    python = pytestconfig.getoption("exporters").resolve() / "bin/python"
    if not python.exists():
        pytest.skip(NO_EXPORTERS)
    return python


@pytest.fixture(scope="session")
def exports(pytestconfig, exporters_python):
    return pytestconfig.getoption("exports").resolve()
