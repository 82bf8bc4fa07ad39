"""A running server: how to ask it for a product, and what its processes use."""

import base64
import json
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import psutil

from loadtest.process import cpu_seconds
from loadtest.service import JSON_LENGTH, Answer, Client, json_body, json_tensor
from loadtest.speed.scenarios import Matrix, Product


@dataclass(frozen=True)
class Request:
    path: str
    body: bytes
    headers: Mapping[str, str] = field(default_factory=dict)

    def on_the_wire(self) -> bytes:
        headers = {"Host": "localhost", "Content-Length": len(self.body), **self.headers}
        lines = [f"POST {self.path} HTTP/1.1", *(f"{x}: {value}" for x, value in headers.items())]
        return "\r\n".join([*lines, "", ""]).encode() + self.body


@dataclass(frozen=True)
class Server:
    """One that takes gemmd's JSON."""

    name: str
    setup: str
    port: int
    pid: int

    def request(self, product: Product, **fields: Any) -> Request:
        operands = {
            x: {"ref": product.stored_name(x)} if x in product.stored else json_tensor(matrix)
            for x, matrix in product.operands.items()
        }
        return Request("/v1/matmul", json_body(operands | fields))

    def _result(self, answer: Answer) -> Matrix:
        tensor = answer.json()["result"]
        return np.frombuffer(base64.b64decode(tensor["data"]), np.float16).reshape(tensor["shape"])

    def send(self, method: str, request: Request) -> Answer:
        with closing(Client(self.port)) as client:
            return client.send(method, request.path, request.body, headers=request.headers)

    def check(self, product: Product) -> None:
        if not product.is_result(self._result(self.send("POST", self.request(product)))):
            raise RuntimeError(f"{self.name} ({self.setup}) and numpy differ on {product.title}")

    def _processes(self) -> list[Any]:
        first = psutil.Process(self.pid)
        return [first, *first.children(recursive=True)]

    def resident_bytes(self) -> int:
        return sum(process.memory_info().rss for process in self._processes())

    def cpu_seconds(self) -> float:
        return sum(cpu_seconds(process.pid) for process in self._processes())

    def settle(self) -> None:
        """Waits out abandoned requests and spinning threads, which would slow the next run."""
        pause, used = 0.05, self.cpu_seconds()
        for _ in range(100):
            time.sleep(pause)
            before, used = used, self.cpu_seconds()
            if used - before < pause / 10:
                return
        raise RuntimeError(f"{self.name} ({self.setup}) stays busy without requests")


class KServeServer(Server):
    """One that takes KServe's binary tensors, with a model for each stored b and one for none."""

    def request(self, product: Product, **fields: Any) -> Request:
        inline = {x: matrix for x, matrix in product.operands.items() if x not in product.stored}
        inputs = [
            {
                "name": name,
                "datatype": "FP16",
                "shape": matrix.shape,
                "parameters": {"binary_data_size": matrix.nbytes},
            }
            for name, matrix in inline.items()
        ]
        head = json_body({"inputs": inputs, "parameters": {"binary_data_output": True, **fields}})
        body = b"".join([head, *(matrix.tobytes() for matrix in inline.values())])
        model = product.stored_name("b") if product.stored else "inline"
        return Request(f"/v2/models/{model}/infer", body, {JSON_LENGTH: str(len(head))})

    def _result(self, answer: Answer) -> Matrix:
        length = int(answer.headers[JSON_LENGTH])
        (output,) = json.loads(answer.body[:length])["outputs"]
        return np.frombuffer(answer.body[length:], np.float16).reshape(output["shape"])
