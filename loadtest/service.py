"""A gemmd on loopback and a client for it, for the benchmarks and the interop tests."""

import base64
import http.client
import json
import shlex
import socket
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

HOST = "127.0.0.1"
PATIENCE_SECONDS = 120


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


def json_body(document: Mapping[str, Any]) -> bytes:
    return json.dumps(document).encode()


def json_tensor(array: NDArray[Any]) -> dict[str, Any]:
    data = base64.b64encode(array.tobytes()).decode()
    return {"dtype": array.dtype.name, "shape": array.shape, "data": data}


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def _is_ready(port: int, probe: str) -> bool:
    try:
        with closing(Client(port)) as client:
            client.send("GET", probe)
    except (ConnectionError, RuntimeError):
        return False
    return True


def _shown(command: Sequence[str | Path]) -> str:
    return shlex.join(map(str, command))


@contextmanager
def running(command: Sequence[str | Path], port: int, probe: str) -> Iterator[int]:
    """Runs a server for the block, which gets its process id once GET `probe` gives 200."""
    give_up = time.monotonic() + PATIENCE_SECONDS
    with subprocess.Popen(command) as process:
        try:
            while not _is_ready(port, probe):
                if process.poll() is not None or time.monotonic() > give_up:
                    raise RuntimeError(f"did not start: {_shown(command)}")
                time.sleep(0.01)
            yield process.pid
        finally:
            process.terminate()
            try:
                process.wait(PATIENCE_SECONDS)
            finally:
                process.kill()
    if process.returncode != 0:
        raise RuntimeError(f"ended with status {process.returncode}: {_shown(command)}")


@contextmanager
def serving(binary: Path, *flags: str) -> Iterator[int]:
    """Runs gemmd for the length of the block, and yields its port."""
    port = free_port()
    with running([binary, "--listen", f"{HOST}:{port}", *flags], port, "/readyz"):
        yield port
