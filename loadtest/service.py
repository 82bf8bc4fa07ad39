"""A gemmd on loopback and a client for it, for the benchmarks and the interop tests."""

import base64
import http.client
import io
import json
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

HOST = "127.0.0.1"
PATIENCE_SECONDS = 120
JSON_LENGTH = "Inference-Header-Content-Length"


@dataclass(frozen=True)
class Answer:
    status: int
    body: bytes
    headers: http.client.HTTPMessage
    seconds: float  # from the request's first byte to the answer's last
    seconds_after_upload: float  # from the request's last byte, as deadlines count

    def json(self) -> Any:
        return json.loads(self.body)


class Client:
    """One keep-alive connection."""

    def __init__(self, port: int) -> None:
        self.port = port
        self._connection = http.client.HTTPConnection(HOST, port, timeout=PATIENCE_SECONDS)

    def close(self) -> None:
        self._connection.close()

    def send(
        self,
        method: str,
        path: str,
        body: bytes | Iterable[bytes] | None = None,
        expect: int | None = 200,  # None accepts any status
        headers: Mapping[str, str] | None = None,
    ) -> Answer:
        start = time.perf_counter()
        self._connection.request(method, path, body, headers or {})
        uploaded = time.perf_counter()
        response = self._connection.getresponse()
        content = response.read()
        end = time.perf_counter()
        if expect not in (None, response.status):
            raise RuntimeError(f"{path} gave {response.status}, not {expect}: {content[:300]!r}")
        return Answer(response.status, content, response.headers, end - start, end - uploaded)

    def metric(self, series: str) -> float:
        """The value of one series, spelled with its labels."""
        lines = self.send("GET", "/metrics").body.decode().splitlines()
        (line,) = (line for line in lines if line.startswith(f"{series} "))
        return float(line.removeprefix(series))


def json_body(document: Mapping[str, Any]) -> bytes:
    return json.dumps(document).encode()


def json_tensor(array: NDArray[Any]) -> dict[str, Any]:
    data = base64.b64encode(array.tobytes()).decode()
    return {"dtype": array.dtype.name, "shape": array.shape, "data": data}


def npy(array: NDArray[Any]) -> bytes:
    """The bytes of its .npy file."""
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def wait_until(condition: Callable[[], object], subject: object) -> None:
    """Polls, and names `subject` if its patience runs out."""
    give_up = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > give_up:
            raise RuntimeError(f"gave up waiting for {subject}")
        time.sleep(0.01)


def free_port() -> int:
    """A port that stays free for a minute, for a server that sets SO_REUSEADDR.

    A closed connection is left on it in TIME_WAIT, so the kernel picks it for no other socket.
    """
    with socket.create_server((HOST, 0)) as listener:
        port = int(listener.getsockname()[1])
        with socket.create_connection((HOST, port)):
            listener.accept()[0].close()  # the side that closes first is the one that waits
    return port


def _is_ready(port: int, probe: str) -> bool:
    try:
        with closing(Client(port)) as client:
            client.send("GET", probe)
    except (ConnectionError, RuntimeError):
        return False
    return True


def wait_until_ready(process: subprocess.Popen[bytes], port: int, probe: str = "/readyz") -> None:
    def is_ready() -> bool:
        if process.poll() is not None:
            raise RuntimeError(f"did not start: {process.args!r}")
        return _is_ready(port, probe)

    wait_until(is_ready, process.args)


@contextmanager
def running(command: Sequence[str | Path], port: int, probe: str, status: int = 0) -> Iterator[int]:
    """Runs a server for the block, which gets its process id once GET `probe` gives 200.

    When it is told to stop, it must end with `status`.
    """
    with subprocess.Popen(command) as process:
        try:
            wait_until_ready(process, port, probe)
            yield process.pid
        finally:
            process.terminate()
            try:
                process.wait(PATIENCE_SECONDS)
            finally:
                process.kill()
    if process.returncode != status:
        raise RuntimeError(f"ended with status {process.returncode}: {command}")


@contextmanager
def running_gemmd(
    binary: Path, *flags: str, launcher: Sequence[str | Path] = ()
) -> Iterator[tuple[int, int]]:
    """Runs gemmd for the block, which gets its port and process id. `launcher` must exec it."""
    port = free_port()
    with running([*launcher, binary, "--listen", f"{HOST}:{port}", *flags], port, "/readyz") as pid:
        yield port, pid


@contextmanager
def serving(binary: Path, *flags: str) -> Iterator[int]:
    """The same, for a block that needs only the port."""
    with running_gemmd(binary, *flags) as (port, _):
        yield port
