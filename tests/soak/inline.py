"""Good requests that depend on nothing stored."""

import gzip
import zlib

import numpy as np

from tests.soak.cases import (
    Case,
    Refusal,
    as_base64,
    as_bytes,
    as_numbers,
    binary_request,
    binary_result,
    describe,
    document,
    encode,
    fields,
    integers,
    npy_result,
    product,
    request,
    result,
)

RESULT_DTYPES = {"float16": "float16", "float32": "float32", "float64": "float64", "int8": "int32"}


def chunked(body):
    pieces = [body[: len(body) // 3], body[len(body) // 3 :], b""]
    return b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces)


def products(random, m, k, n):
    """One product, in each way that it can travel."""
    dtype = random.choice(list(RESULT_DTYPES))
    a, b = integers(random, (m, k), dtype), integers(random, (k, n), dtype)
    c = product(a, b).astype(RESULT_DTYPES[dtype])
    job = {"a": a, "b": b, "priority": int(random.integers(1, 4))}
    body = encode(job)

    def post(body, headers=None):
        return request("POST", "/v1/matmul", body, headers)

    for name, sent in {
        "base64": post(body),
        "gzip": post(gzip.compress(body, 1, mtime=0), {"Content-Encoding": "gzip"}),
        "deflate": post(zlib.compress(body, 1), {"Content-Encoding": "deflate"}),
        "chunked": post(chunked(body), {"Transfer-Encoding": "chunked"}),
    }.items():
        yield Case(f"matmul, {name}", sent, result, as_base64(c))
    late = Refusal(504, "deadline_exceeded")
    yield Case("matmul, hurried", post(job | {"timeout_ms": 1}), result, as_base64(c), None, late)
    yield Case("matmul, npy", post(body, {"Accept": "application/x-npy"}), npy_result, as_bytes(c))
    numbers = job | {"a": as_numbers(a), "b": as_numbers(b)}
    yield Case("matmul, numbers", post(numbers), result, as_numbers(c))
    offsets = job | {"a": describe(a) | {"offset": 0}, "b": describe(b) | {"offset": a.nbytes}}
    sent = binary_request("/v1/matmul", offsets, a.tobytes() + b.tobytes())
    yield Case("matmul, binary", sent, binary_result, as_bytes(c))


def casts_and_steps(random, m, k, n):
    x = integers(random, (m, k), random.choice(list(RESULT_DTYPES)))
    to = str(random.choice(["float16", "float64", "int8", "int64"]))
    sent = request("POST", "/v1/cast", {"x": x, "to": to})
    yield Case("cast", sent, result, as_base64(x.astype(to)))

    x, w, bias = (integers(random, shape) for shape in [(m, k), (k, n), n])
    sent = request("POST", "/v1/cast", {"x": x, "to": {"dtype": "int8", "scale": 0.25}})
    quantised = as_base64((4 * x).astype(np.int8))["data"]
    yield Case("quantise", sent, lambda answer: result(answer)["data"], quantised)

    steps = [{"op": "matmul", "b": w, "c": bias}, {"op": "relu"}, {"op": "mul", "other": 2}]
    sent = request("POST", "/v1/run", {"x": x, "steps": steps, "to": "int32"})
    y = 2 * np.maximum(product(x, w) + bias, 0)
    yield Case("steps", sent, result, as_base64(y.astype(np.int32)))


def small(random):
    for _ in range(60):
        sizes = random.integers(1, [9, 40, 20])
        yield from products(random, *sizes)
        yield from casts_and_steps(random, *sizes)


def large(random):
    for sizes in [(300, 257, 130), (64, 2000, 65), (500, 16, 400)]:
        yield from (case for case in products(random, *sizes) if "numbers" not in case.name)
        yield from casts_and_steps(random, *sizes)
    yield from products(random, 100, 100, 100)


def reports():
    for path in ["/healthz", "/readyz", "/v2/health/ready"]:
        yield Case("probe", request("GET", path), lambda answer: answer.status, 200)
    yield Case("info", request("GET", "/v2"), fields("name"), ["gemmd"])
    yield Case("info", request("GET", "/v1/info"), lambda answer: "isa" in document(answer), True)
    sent = request("GET", "/metrics")
    yield Case("metrics", sent, lambda answer: b"\ngemmd_build_info{" in answer.body, True)
    sent = request("GET", "/healthz", headers={"X-Request-Id": "soak"})
    yield Case("request id", sent, lambda answer: answer.header("X-Request-Id"), b"soak")
