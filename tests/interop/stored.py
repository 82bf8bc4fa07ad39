"""What the tests of uploads and of the data directory share."""

import io
import subprocess
import time
from contextlib import closing, contextmanager

import numpy as np

from loadtest.service import HOST, PATIENCE_SECONDS, free_port
from tests.interop.client import Gemmd, to_array


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def matrix(rows, columns, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal((rows, columns)).astype(dtype)


def put(gemmd, name, body, expect=200):
    return gemmd.send("PUT", f"/v1/tensors/{name}", body, expect).json()


def append(gemmd, name, body, expect=200):
    return gemmd.send("POST", f"/v1/tensors/{name}/rows", body, expect).json()


def get(gemmd, name):
    return gemmd.call("GET", f"/v1/tensors/{name}")


def names(gemmd):
    return [tensor["name"] for tensor in gemmd.call("GET", "/v1/tensors")["tensors"]]


def contents(gemmd):
    """Every stored tensor as JSON, by name."""
    return {name: get(gemmd, name) for name in names(gemmd)}


def assert_holds(gemmd, name, array):
    np.testing.assert_array_equal(to_array(get(gemmd, name)), array, strict=True)


@contextmanager
def spawned(binary, directory, launcher=(), **options):
    """Yields the process and its port at once, and kills it with SIGKILL at the end."""
    port = free_port()
    command = [*launcher, binary, "--listen", f"{HOST}:{port}", "--data-dir", directory]
    with subprocess.Popen(command, **options) as process:
        try:
            yield process, port
        finally:
            process.kill()


@contextmanager
def killable(binary, directory, launcher=()):
    """The same, but with a client, once the server is ready."""
    give_up = time.monotonic() + PATIENCE_SECONDS
    with spawned(binary, directory, launcher) as (process, port), closing(Gemmd(port)) as gemmd:
        while True:
            try:
                gemmd.send("GET", "/readyz")
                break
            except (ConnectionError, RuntimeError):
                gemmd.close()
                assert process.poll() is None
                assert time.monotonic() < give_up
                time.sleep(0.002)
        yield process, gemmd
