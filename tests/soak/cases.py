"""Requests as bytes, each with the answers that are right, so that sending one costs little."""

import io
import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from loadtest.service import JSON_LENGTH, json_tensor


class Answer(NamedTuple):
    status: int
    head: bytes
    body: bytes

    def header(self, name):
        return self.head.partition(f"\r\n{name}: ".encode())[2].partition(b"\r\n")[0]


class Refusal(NamedTuple):
    status: int
    code: str


@dataclass
class Timeline:
    """Something stored that goes round a cycle of states: changes[i] leads to state i.

    One change is under way at a time. So a request that was sent when `done` was d, and answered
    when `begun` was b, must have met one of the states d to b.
    """

    changes: list = field(default_factory=list)
    begun: int = -1
    done: int = -1


@dataclass
class Case:
    """`read` takes from a 200 what is to equal `expected`: with a timeline, one for each state."""

    name: str
    request: bytes
    read: Callable | None
    expected: object
    timeline: Timeline | None = None
    also_right: Refusal | None = None

    def observe(self, answer):
        if answer.status != 200:
            error = json.loads(answer.body)
            return Refusal(answer.status, error["error"] and error["code"])
        return self.read(answer) if self.read else answer


class HangUp(NamedTuple):
    """Sends these bytes and leaves, at once or when the answer has begun."""

    name: str
    request: bytes
    reset: bool
    mid_answer: bool = False


def encode(document):
    return json.dumps(document, default=json_tensor, separators=(",", ":")).encode()


def request(method, path, body=b"", headers=None):
    if not isinstance(body, bytes):
        body = encode(body)
    headers = {"Host": "gemmd", **(headers or {})}
    if "Transfer-Encoding" not in headers:
        headers["Content-Length"] = len(body)
    lines = [f"{method} {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode() + body


def binary_request(path, document, tail):
    head = encode(document)
    return request("POST", path, head + tail, {JSON_LENGTH: len(head)})


def integers(random, shape, dtype="float32"):
    """Values whose sums are exact in any order. None is zero, whose products have two signs."""
    return random.choice([-3, -2, -1, 1, 2, 3], shape).astype(dtype)


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def describe(array):
    return {"dtype": array.dtype.name.replace("float", "fp"), "shape": list(array.shape)}


def as_base64(array):
    return json_tensor(array) | describe(array)


def as_numbers(array):
    return describe(array) | {"data": array.tolist()}


def document(answer):
    return json.loads(answer.body)


def result(answer):
    return document(answer)["result"]


def fields(*names):
    return lambda answer: list(map(document(answer).get, names))


def split_binary(answer):
    length = int(answer.header(JSON_LENGTH))
    return json.loads(answer.body[:length]), answer.body[length:]


def binary_result(answer):
    """The result's description and its bytes."""
    head, tail = split_binary(answer)
    tensor = head["result"]
    size = math.prod(tensor["shape"]) * np.dtype(tensor["dtype"].replace("fp", "float")).itemsize
    return tensor, tail[tensor.pop("offset") :][:size]


def npy_result(answer):
    array = np.load(io.BytesIO(answer.body))
    return describe(array), array.tobytes()


def as_bytes(array):
    return describe(array), array.tobytes()
