"""Requests that must be refused, and clients that leave. None may change what is stored."""

import gzip

import numpy as np
import safetensors.numpy

from loadtest.service import JSON_LENGTH
from tests.interop.client import npy
from tests.soak.cases import Case, HangUp, Refusal, binary_request, encode, integers, request
from tests.soak.stored import WIDTH

MAX_BODY = 4 << 20
ONE = {"a": [[1]], "b": [[1]]}


def matmul(body, headers=None):
    return request("POST", "/v1/matmul", body, headers)


def upload(name, body):
    return request("PUT", f"/v1/tensors/{name}", body)


def malformed(docs):
    """What gets a 400, by its code."""
    fp16 = {"dtype": "fp16", "shape": [1, 1]}
    gzipped = {"Content-Encoding": "gzip"}
    short_input = {"name": "input", "datatype": "FP32", "shape": [1, WIDTH], "data": [1]}
    return {
        "invalid_json": [
            matmul(b""),
            matmul(encode(ONE)[:-3]),
            matmul(b'{"a": [[1]], "a": [[1]], "b": [[1]]}'),
            matmul(b'{"a": "\xff\xfe"}'),
            matmul(b'{"steps": ' + b'{"a":' * 100 + b"1" + b"}" * 101),
            request("PUT", "/v1/models/net", b'{"steps": ['),
        ],
        "unknown_field": [matmul(ONE | {"transB": True}), upload("docs?qantize=int8", npy(docs))],
        "missing_field": [matmul({"a": [[1]]}), request("POST", "/v2/models/net/infer", {})],
        "invalid_value": [
            matmul(ONE | {"priority": 9}),
            matmul(ONE | {"steps": [{"op": "rleu"}]}),
            request("POST", "/v1/cast", {"x": [1], "to": "fp17"}),
            request("POST", "/v1/run", {"model": "search", "x": docs[:1], "top_k": {"k": -1}}),
        ],
        "invalid_data": [
            matmul(ONE | {"a": fp16 | {"data": "A*=="}}),
            matmul(ONE | {"a": fp16 | {"data": "AAAAAAAA"}}),
            matmul(ONE | {"a": [[1], [1, 2]]}),
            matmul(ONE | {"a": {"dtype": "int8", "data": [[300]]}}),
            binary_request("/v1/matmul", ONE | {"a": fp16 | {"offset": 7}}, bytes(8)),
            request("POST", "/v2/models/net/infer", {"inputs": [short_input]}),
            upload("docs", npy(docs)[:-5]),
            upload("layer", safetensors.numpy.save({"w": docs})[:-5]),
        ],
        "shape_mismatch": [
            matmul(ONE | {"a": [[1, 2]]}),
            request("POST", "/v1/run", {"model": "net", "x": [[1, 2]]}),
            request("POST", "/v1/tensors/docs/rows", npy(docs[:, 1:])),
        ],
        "bad_request": [
            matmul(encode(ONE), {"Content-Encoding": "br"}),
            matmul(gzip.compress(encode(ONE), mtime=0)[:-6], gzipped),
            matmul(encode(ONE), {JSON_LENGTH: 1000}),
        ],
    }


def refusals(random):
    docs = integers(random, (40, WIDTH))
    column = np.ones((1 << 15, 1), np.int8)
    unheard_of = {"steps": [{"op": "matmul", "b": {"ref": "nothing"}}]}
    requests = {Refusal(400, code): sent for code, sent in malformed(docs).items()} | {
        Refusal(404, "not_found"): [
            request("GET", "/v1/nothing"),
            request("DELETE", "/v1/tensors/nothing"),
            request("PUT", "/v1/models/net", unheard_of),
            request("POST", "/v1/run", {"model": "nothing", "x": [[1]]}),
            matmul(ONE | {"b": {"ref": "layer/nothing"}}),
        ],
        Refusal(405, "method_not_allowed"): [request("DELETE", "/v1/matmul")],
        Refusal(406, "not_acceptable"): [
            matmul(ONE | {"to": "bf16"}, {"Accept": "application/x-npy"})
        ],
        Refusal(409, "in_use"): [
            request("DELETE", "/v1/tensors/docs"),
            upload("layer", safetensors.numpy.save({"w": docs})),
        ],
        Refusal(413, "too_large"): [matmul({"a": column, "b": column.T})],
    }
    for refusal, each in requests.items():
        yield from (Case(refusal.code, sent, None, refusal) for sent in each)


def oversized():
    body = encode(ONE).ljust(MAX_BODY + 1)
    for sent in [matmul(body), matmul(gzip.compress(body, mtime=0), {"Content-Encoding": "gzip"})]:
        yield Case("too_large", sent, None, Refusal(413, "too_large"))


def hang_ups(random):
    docs = integers(random, (600, WIDTH))
    job = matmul({"a": docs, "b": docs.T})
    inference = request("POST", "/v1/run", {"model": "search", "x": docs[:50]})
    append = request("POST", "/v1/tensors/docs/rows", npy(docs))
    for reset in [False, True]:
        for sent in [job, inference, append, upload("docs", npy(docs)), upload("docs", docs)]:
            yield HangUp("leave in the body", sent[: len(sent) // 2], reset)
            yield HangUp("leave in the body", sent[:-1], reset)
        for sent in [job, inference, matmul(ONE)]:
            yield HangUp("leave before the answer", sent, reset)
    yield HangUp("close in the headers", job[:30], reset=False)
    yield HangUp("reset in the headers", job[:30], reset=True)
    yield HangUp("leave in the answer", job, reset=True, mid_answer=True)
