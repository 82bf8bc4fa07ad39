"""Fixtures that run the real binary on a free loopback port. It must exit with 0 when stopped."""

from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest

from loadtest.postgres import running_postgres, url_of
from loadtest.service import serving
from tests.interop.client import Gemmd


def pytest_addoption(parser):
    parser.addoption("--binary", type=Path, default="build/gemmd", help="the gemmd to test")


@pytest.fixture(scope="session")
def binary(pytestconfig):
    return pytestconfig.getoption("binary").resolve()


@pytest.fixture(scope="session")
def serve(binary):
    """`with serve("--threads", "1") as gemmd:` runs a server for the block."""

    @contextmanager
    def serve(*flags):
        with serving(binary, *flags) as port, closing(Gemmd(port)) as client:
            yield client

    return serve


@pytest.fixture
def start(serve):
    """`start("--threads", "1")` runs a server until the test ends."""
    with ExitStack() as servers:
        yield lambda *flags: servers.enter_context(serve(*flags))


@pytest.fixture
def gemmd(start):
    """A new server with the default settings."""
    return start()


@pytest.fixture(scope="session", params=["fake_gpu", "real_gpu"])
def gpu_binary(request, binary, serve):
    """A gemmd that has a GPU."""
    if request.param == "fake_gpu":
        return binary.with_name("gemmd-fake-gpu")
    with serve() as gemmd:
        if "cuda" not in gemmd.call("GET", "/v1/info")["devices"]:
            pytest.skip("there is no GPU")
    return binary


@pytest.fixture
def start_on_gpu(gpu_binary):
    """As `start`, once for each kind of GPU."""
    with ExitStack() as stack:
        yield lambda *flags: stack.enter_context(
            closing(Gemmd(stack.enter_context(serving(gpu_binary, *flags))))
        )


@pytest.fixture(scope="module")
def every_isa(serve):
    """A server for each instruction set that this CPU can run, by name, for a file's tests."""
    with serve() as first:
        names = first.call("GET", "/v1/info")["isas"]
    with ExitStack() as servers:
        yield {name: servers.enter_context(serve("--isa", name)) for name in names}


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture
def database(postgres):
    """The flags for a new, empty database."""
    return "--database", url_of(postgres, database=postgres.new_database())


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    """The flags for each place that keeps collections."""
    if request.param == "sqlite":
        return "--data-dir", str(tmp_path / "data")
    return request.getfixturevalue("database")
