"""A gemmd of the benchmark's own on loopback, and a client for it."""

import base64
import http.client
import json
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

HOST = "127.0.0.1"
PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class Answer:
    body: bytes
    seconds: float  # from the request's first byte to the answer's last
    seconds_after_upload: float  # from the request's last byte, as deadlines count


class Client:
    """One keep-alive connection."""

    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection(HOST, port, timeout=PATIENCE_SECONDS)

    def send(self, method: str, path: str, body: bytes | None = None, expect: int = 200) -> Answer:
        start = time.perf_counter()
        self._connection.request(method, path, body)
        uploaded = time.perf_counter()
        response = self._connection.getresponse()
        content = response.read()
        end = time.perf_counter()
        if response.status != expect:
            raise RuntimeError(f"{path} gave {response.status}, not {expect}: {content[:300]!r}")
        return Answer(content, end - start, end - uploaded)


def json_body(document: Mapping[str, Any]) -> bytes:
    return json.dumps(document).encode()


def json_tensor(array: NDArray[Any]) -> dict[str, Any]:
    data = base64.b64encode(array.tobytes()).decode()
    return {"dtype": array.dtype.name, "shape": array.shape, "data": data}


def _free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def _wait_until_ready(process: subprocess.Popen[bytes], port: int) -> None:
    give_up = time.monotonic() + PATIENCE_SECONDS
    while process.poll() is None and time.monotonic() < give_up:
        try:
            Client(port).send("GET", "/readyz")
            return
        except ConnectionRefusedError:
            time.sleep(0.01)
    raise RuntimeError("gemmd did not start")


@contextmanager
def serving(binary: Path, *flags: str) -> Iterator[int]:
    """Runs gemmd for the length of the block, and yields its port."""
    port = _free_port()
    with subprocess.Popen([binary, "--listen", f"{HOST}:{port}", *flags]) as process:
        try:
            _wait_until_ready(process, port)
            yield port
        finally:
            process.terminate()
