"""Tensors and models that keep changing, and the requests that use them.

Each function fills a timeline with its changes and yields the requests that depend on it.
"""

import gzip
import json

import numpy as np
import safetensors.numpy

from tests.interop.client import npy
from tests.soak.cases import (
    Case,
    Refusal,
    as_base64,
    binary_request,
    describe,
    document,
    fields,
    integers,
    product,
    request,
    result,
    split_binary,
)

STATES, WIDTH, COLUMNS, BEST = 8, 32, 24, 5
ABSENT = Refusal(404, "not_found")


def put(kind, name, body, query=""):
    sent = request("PUT", f"/v1/{kind}/{name}{query}", body)
    return Case(f"replace {kind}", sent, fields("name"), [name])


def delete(kind, name):
    return Case(
        f"delete {kind}", request("DELETE", f"/v1/{kind}/{name}"), fields("deleted"), [name]
    )


def listed(kind, name, field):
    def read(answer):
        return [each[field] for each in document(answer)[kind] if each["name"] == name]

    return read


def weights(random, timeline, name, shape, dtype):
    """A matrix that is replaced from JSON and from files, and at the end of the cycle deleted."""
    states = [integers(random, shape, dtype) for _ in range(STATES - 1)]
    for i, w in enumerate(states):
        forms = [(w, ""), (npy(w), ""), (npy(w.astype(np.float64)), f"?to={dtype}")]
        timeline.changes.append([put("tensors", name, *forms[i % len(forms)])])
    timeline.changes.append([delete("tensors", name)])

    for rows in [1, 1, 1, 1, 2, 3, 5, 17]:
        a = integers(random, (rows, shape[0]), dtype)
        job = {"a": a, "b": {"ref": name}, "to": "int32", "priority": rows % 3 + 1}
        expected = [as_base64(product(a, w).astype(np.int32)) for w in states] + [ABSENT]
        yield Case("matmul, stored", request("POST", "/v1/matmul", job), result, expected, timeline)
    sent = request("GET", f"/v1/tensors/{name}")
    yield Case("get tensor", sent, document, [*map(as_base64, states), ABSENT], timeline)


def kserve(model, x, outputs, timeline):
    """The same inference as JSON, compressed, and as binary data."""
    path = f"/v2/models/{model}/infer"
    tensor = {"name": "input", "datatype": "FP32", "shape": x.shape}
    job = {"inputs": [tensor | {"data": x.tolist()}]}
    numbers = [[each.ravel().tolist() for each in state] for state in outputs]

    def data(body):
        return [output["data"] for output in json.loads(body)["outputs"]]

    yield Case("KServe", request("POST", path, job), lambda got: data(got.body), numbers, timeline)
    sent = request("POST", path, job, {"Accept-Encoding": "gzip"})
    yield Case("KServe, gzip", sent, lambda got: data(gzip.decompress(got.body)), numbers, timeline)
    job = {
        "inputs": [tensor | {"parameters": {"binary_data_size": x.nbytes}}],
        "parameters": {"binary_data_output": True},
    }
    sent = binary_request(path, job, x.tobytes())
    tails = [b"".join(each.tobytes() for each in state) for state in outputs]
    yield Case("KServe, binary", sent, lambda got: split_binary(got)[1], tails, timeline)


def network(random, timeline):
    """The model "net". Its file of two tensors and its definition are replaced in turns."""
    states = []
    for i in range(STATES):
        changes = []
        if i % 2 == 0:
            file = {"w": integers(random, (WIDTH, COLUMNS)), "bias": integers(random, COLUMNS)}
            changes.append(put("tensors", "layer", safetensors.numpy.save(file)))
        # The last definition is the first, so that every change but the very first is one step.
        factor = (i + 1) // 2 % (STATES // 2) + 1
        layer = {"op": "matmul", "b": {"ref": "layer/w"}, "c": {"ref": "layer/bias"}}
        if i % 2 == 1 or i == 0:
            changes.append(put("models", "net", {"steps": [layer, {"op": "mul", "other": factor}]}))
        timeline.changes.append(changes)
        states.append((file, factor))

    for rows in [1, 1, 1, 2, 4, 9]:
        x = integers(random, (rows, WIDTH))
        ys = [np.float32((product(x, file["w"]) + file["bias"]) * by) for file, by in states]
        sent = request("POST", "/v1/run", {"model": "net", "x": x})
        yield Case("model", sent, result, list(map(as_base64, ys)), timeline)
        yield from kserve("net", x, [[y] for y in ys], timeline)
    factors = [factor for _, factor in states]
    sent = request("GET", "/v1/models/net")
    yield Case("get model", sent, lambda got: document(got)["steps"][1]["other"], factors, timeline)


def ranked(scores):
    indices = np.argsort(-scores, kind="stable")[:, :BEST]
    return np.float32(np.take_along_axis(scores, indices, 1)), indices


def search(random, timeline):
    """The model "search", whose corpus grows by appends and then starts again."""
    states = [integers(random, (200, WIDTH))]
    steps = [{"op": "matmul", "b": {"ref": "docs"}, "trans_b": True}, {"op": "top_k", "k": BEST}]
    start = [put("tensors", "docs", npy(states[0])), put("models", "search", {"steps": steps})]
    timeline.changes.append(start)
    for i in range(1, STATES):
        # Longer rows than those before, so that each append changes the ranking.
        rows = integers(random, (random.integers(1, 70), WIDTH)) * (i + 1)
        sent = request("POST", "/v1/tensors/docs/rows", npy(rows) if i % 2 else rows)
        timeline.changes.append([Case("append", sent, fields("first_index"), [len(states[-1])])])
        states.append(np.concatenate([states[-1], rows]))

    for rows in [1, 1, 1, 2, 6]:
        x = integers(random, (rows, WIDTH))
        bests = [ranked(product(x, docs.T)) for docs in states]
        sent = request("POST", "/v1/run", {"model": "search", "x": x})
        expected = [list(map(as_base64, best)) for best in bests]
        yield Case("top_k", sent, fields("result", "indices"), expected, timeline)
        yield from kserve("search", x, bests, timeline)
    shapes = [[describe(docs)["shape"]] for docs in states]
    sent = request("GET", "/v1/tensors")
    yield Case("list tensors", sent, listed("tensors", "docs", "shape"), shapes, timeline)


def passing(random, timeline):
    """The model "brief", with weights of its own, which comes and goes."""
    x, expected = integers(random, (2, WIDTH)), []
    for _ in range(STATES // 2):
        w = integers(random, (WIDTH, COLUMNS))
        timeline.changes.append([put("models", "brief", {"steps": [{"op": "matmul", "b": w}]})])
        timeline.changes.append([delete("models", "brief")])
        expected += [as_base64(np.float32(product(x, w))), ABSENT]
    sent = request("POST", "/v1/run", {"model": "brief", "x": x})
    yield Case("model", sent, result, expected, timeline)
    names = [["brief"], []] * (STATES // 2)
    sent = request("GET", "/v1/models")
    yield Case("list models", sent, listed("models", "brief", "name"), names, timeline)
