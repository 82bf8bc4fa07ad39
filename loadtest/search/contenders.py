"""Each contender takes queries as an array, and returns sorted scores and indices."""

import json
import re
import socket
from collections.abc import Callable
from contextlib import closing

import numpy as np

from loadtest.search.corpus import Floats, Halves, Hits, K, npy_file
from loadtest.service import HOST, JSON_LENGTH, Client, json_body

Search = Callable[[Floats], Hits]

# How far a score may be from the true one. Scores lie between -1 and 1.
ROUNDING = 1e-5


class Gemmd:
    """A stored model, and a lean client for it: binary bodies on one keep-alive socket."""

    def __init__(self, port: int, vectors: Halves) -> None:
        self._port = port
        self._name = "rows"
        steps = [
            {"op": "matmul", "b": {"ref": self._name}, "trans_b": True},
            {"op": "top_k", "k": K},
        ]
        model = json_body({"steps": steps})
        with closing(Client(port)) as client:
            client.send("PUT", f"/v1/tensors/{self._name}", npy_file(vectors))
            client.send("PUT", f"/v1/models/{self._name}", model)
        self._socket = socket.create_connection((HOST, port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._answers = self._socket.makefile("rb")

    def close(self) -> None:
        self._answers.close()
        self._socket.close()
        with closing(Client(self._port)) as client:
            client.send("DELETE", f"/v1/models/{self._name}")
            client.send("DELETE", f"/v1/tensors/{self._name}")

    def __call__(self, queries: Floats | Halves) -> Hits:
        x = {"dtype": queries.dtype.name, "shape": queries.shape, "offset": 0}
        job = json_body({"model": self._name, "x": x})
        head = (
            f"POST /v1/run HTTP/1.1\r\nHost: {HOST}\r\n"
            f"Content-Length: {len(job) + queries.nbytes}\r\n"
            f"{JSON_LENGTH}: {len(job)}\r\n\r\n"
        )
        self._socket.sendall(head.encode() + job + queries.tobytes())
        answer, tail = self._receive()
        shape = (len(queries), K)
        return (
            np.ndarray(shape, queries.dtype, tail, answer["result"]["offset"]),
            np.ndarray(shape, np.int64, tail, answer["indices"]["offset"]),
        )

    def _receive(self) -> tuple[dict[str, dict[str, int]], bytes]:
        head = b""
        while (line := self._answers.readline()).strip():
            head += line
        lengths = dict(re.findall(rb"([\w-]+)-Length: (\d+)", head))
        body = self._answers.read(int(lengths.get(b"Content", 0)))
        if not head.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(f"the search failed: {head!r} {body!r}")
        size = int(lengths[b"Inference-Header-Content"])
        return json.loads(body[:size]), body[size:]
