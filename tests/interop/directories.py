"""Servers on data directories, and what tests do to those behind their backs."""

import signal
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

from loadtest.service import HOST, PATIENCE_SECONDS, free_port, wait_until, wait_until_ready
from tests.interop.client import Gemmd

# The same tensors and model, as the releases that wrote each version left them.
FIXTURES = {version: Path(__file__).parent / f"data_directory_v{version}" for version in (1, 2)}


@contextmanager
def spawned(binary, directory, launcher=(), flags=(), **options):
    """Yields the process and its port at once, and kills it with SIGKILL at the end."""
    port = free_port()
    command = [*launcher, binary, "--listen", f"{HOST}:{port}", "--data-dir", directory, *flags]
    with subprocess.Popen(command, **options) as process:
        try:
            yield process, port
        finally:
            process.kill()


@contextmanager
def killable(binary, directory, launcher=(), flags=()):
    """The same, but with a client, once the server is ready."""
    server = spawned(binary, directory, launcher, flags)
    with server as (process, port), closing(Gemmd(port)) as gemmd:
        wait_until_ready(process, port)
        yield process, gemmd


@contextmanager
def loaded(binary, directory, *flags):
    """The same, once the server has loaded the directory, whether or not it is ready."""
    with spawned(binary, directory, flags=flags) as (process, port), closing(Gemmd(port)) as gemmd:
        wait_until_ready(process, port, "/v1/models")
        yield process, gemmd


def reload(process, condition):
    process.send_signal(signal.SIGHUP)
    wait_until(condition, "the reload")


def verify(binary, directory):
    command = [binary, "--verify", "--data-dir", directory]
    return subprocess.run(command, timeout=PATIENCE_SECONDS, check=False).returncode


def files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def place(path, content):
    """Replaces a file as `mv` does."""
    draft = path.with_name(".new")
    draft.write_bytes(content)
    draft.rename(path)


def revisions(gemmd):
    """Of every tensor and model, by route."""
    return {
        f"/v1/{kind}/{each['name']}": each["revision"]
        for kind in ("tensors", "models")
        for each in gemmd.call("GET", f"/v1/{kind}")[kind]
    }
