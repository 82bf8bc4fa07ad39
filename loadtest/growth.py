"""What does a request cost the server at ten times its usual size, and what does refusing cost?"""

import argparse
import base64
import gzip
import json
import struct
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from loadtest.process import cpu_seconds, peak_resident_bytes
from loadtest.service import Client, json_body, json_tensor, running_gemmd
from loadtest.table import Table, megabytes, milliseconds

GROWTH = 10
MEGABYTE = 1_000_000
WITHOUT_LOG = ("sh", "-c", 'exec "$@" >/dev/null 2>&1', "sh")


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    body: bytes
    headers: Mapping[str, str] = field(default_factory=dict)
    after: Sequence["Request"] = ()  # these go first, and are not measured

    def send(self, client: Client, expect: int = 200) -> None:
        client.send(self.method, self.path, self.body, expect, self.headers)


def run(document: Mapping[str, Any]) -> Request:
    return Request("POST", "/v1/run", json_body(document))


def upload(body: str | bytes, query: str = "") -> Request:
    return Request("PUT", f"/v1/tensors/w{query}", body.encode() if isinstance(body, str) else body)


def repeated(item: str, count: int) -> str:
    return f"[{','.join([item] * count)}]"


def encoded(count: int, spell: Callable[[bytes], bytes]) -> Request:
    data = spell(np.random.default_rng(0).bytes(count)).decode()
    return upload(f'{{"dtype":"uint8","shape":[{count}],"data":"{data}"}}')


def wrapped(data: bytes) -> bytes:
    return base64.encodebytes(data).replace(b"\n", rb"\r\n")


def escaped(data: bytes) -> bytes:
    return rb"\u00" + base64.b64encode(data).hex(" ").encode().replace(b" ", rb"\u00")


def named_steps(count: int) -> Request:
    """Every step looks for the name that lies farthest back."""
    step = {"op": "add", "other": {"var": "input"}}
    return run({"x": [1], "steps": [{**step, "as": f"{i:063}"} for i in range(count)]})


def rebinding(count: int) -> Request:
    operand = {"ref": "w", "scale": {"ref": "w"}, "zero_point": {"ref": "w"}}
    steps = [{"op": "matmul", "b": operand, "c": operand}] * count
    model = Request("PUT", "/v1/models/m", json_body({"steps": steps}))
    return Request("PUT", "/v1/tensors/w", b"[[2]]", after=[upload("[[1]]"), model])


def filtered(count: int) -> Request:
    step = {"op": "top_k", "k": 10, "allow": [*range(count)], "deny": [*range(0, count, 2)]}
    return run({"x": json_tensor(np.arange(count, dtype=np.float32)), "steps": [step]})


def inference(extra: Mapping[str, Any], pack: Callable[[bytes], bytes] | None = None) -> Request:
    model = Request("PUT", "/v1/models/m", b'{"steps":[]}')
    tensor = {"name": "input", "datatype": "FP32", "shape": [1, 1], "data": [1]}
    body = json_body({"inputs": [tensor], **extra})
    headers = {"Content-Encoding": "gzip"} if pack else {}
    return Request("POST", "/v2/models/m/infer", pack(body) if pack else body, headers, [model])


def padded_inference(padding: bytes, members: int) -> Request:
    return inference({}, lambda body: gzip.compress(body) + gzip.compress(padding) * members)


def loaded_files(count: int) -> Request:
    files = {f"file:1/{i}": base64.b64encode(b"[1]").decode() for i in range(count)}
    body = json_body({"parameters": {"config": '{"steps":[]}', **files}})
    return Request("POST", "/v2/repository/models/m/load", body)


def safetensors(header: str, data_bytes: int = 0, query: str = "") -> Request:
    return upload(struct.pack("<Q", len(header)) + header.encode() + bytes(data_bytes), query)


def many_tensors(count: int, query: str = "", notes: int = 0) -> Request:
    entries = {
        f"layer.{i}": {"dtype": "F32", "shape": [2, 2], "data_offsets": [16 * i, 16 * i + 16]}
        for i in range(count)
    }
    metadata = {f"{i}": "" for i in range(notes)}
    return safetensors(json.dumps({"__metadata__": metadata, **entries}), 16 * count, query)


def column_major(rows: int) -> Request:
    header = repr({"descr": ">f4", "fortran_order": True, "shape": (rows, 1024)}).ljust(118)
    return upload(b"\x93NUMPY\1\0" + struct.pack("<H", 118) + header.encode() + bytes(rows * 4096))


# What grows, its usual count, and the request of a given count.
GROWING: list[tuple[str, int, Callable[[int], Request]]] = [
    ("Bytes as base64", 3 * MEGABYTE, lambda n: encoded(n, base64.b64encode)),
    ("Bytes as base64 in lines", 3 * MEGABYTE, lambda n: encoded(n, wrapped)),
    ("Bytes as base64, all escaped", 300_000, lambda n: encoded(n, escaped)),
    ("Numbers", 300_000, lambda n: upload(repeated("-0.12345678", n))),
    ("Arrays of one number, rank 8", 100_000, lambda n: upload(repeated("[[[[[[[1]]]]]]]", n))),
    ("Digits of one number", 3_000_000, lambda n: upload(f"[0.{'7' * n}]")),
    ("Numbers of 800 digits", 2000, lambda n: upload(repeated(f"1.{'0' * 798}1", n))),
    ("Bytes of white space", 3 * MEGABYTE, lambda n: upload(f"[{' ' * n}1]")),
    ("Escapes in one string", 2000, lambda n: inference({"id": "\xe9" * n})),
    ("Keys of one object", 900, lambda n: inference({f"{i}": 0 for i in range(n)})),
    ("Named steps", 25, named_steps),
    ("Steps that follow a replaced tensor", 25, rebinding),
    ("Indices in `allow`, half in `deny`", 100_000, filtered),
    ("Members of a gzip body", 30_000, lambda n: padded_inference(b" " * 100, n)),
    ("Files in a KServe load", 600, loaded_files),
    ("Rows of a column-major .npy", 2000, column_major),
    ("Tensors in a .safetensors", 3000, many_tensors),
    ("The same, with `?to=fp16`", 3000, lambda n: many_tensors(n, "?to=fp16")),
    ("Keys in its metadata", 25_000, lambda n: many_tensors(1, notes=n)),
]

# What is past a limit, the status that refuses it, and the request.
REFUSED: list[tuple[str, int, Callable[[], Request]]] = [
    ("A million opening brackets", 400, lambda: upload("[" * 1_000_000)),
    ("A million objects", 413, lambda: upload(repeated("{}", 1_000_000))),
    ("A million dimensions", 400, lambda: run({"x": {"data": 1, "shape": [1] * 1_000_000}})),
    ("2,560 steps", 400, lambda: run({"x": 1, "steps": [{"op": "relu"}] * 2560})),
    ("gzip that inflates to 2.7 GB", 413, lambda: padded_inference(b" " * 2**20, 2560)),
    ("A .safetensors header of 40 MB", 413, lambda: safetensors("{}".ljust(40 * MEGABYTE))),
    ("One of a million objects", 413, lambda: safetensors(f'{{"w":{repeated("{}", 10**6)}}}')),
]


def measure_once(binary: Path, request: Request, expect: int) -> tuple[float, int]:
    """CPU seconds and the rise in peak memory, on a new server that has nothing to reuse."""
    server = running_gemmd(binary, "--threads=1", "--device=cpu", launcher=WITHOUT_LOG)
    with server as (port, pid), closing(Client(port)) as client:
        for earlier in [upload("[1]"), named_steps(1), *request.after]:
            earlier.send(client)
        peak, start = peak_resident_bytes(pid), cpu_seconds(pid)
        request.send(client, expect)
        return cpu_seconds(pid) - start, max(peak_resident_bytes(pid) - peak, 0)


def measure(binary: Path, request: Request, rounds: int, expect: int = 200) -> tuple[float, int]:
    samples = [measure_once(binary, request, expect) for _ in range(rounds)]
    return min(seconds for seconds, _ in samples), max(size for _, size in samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="the gemmd to start")
    parser.add_argument("--rounds", type=int, default=5, help="of each request (default: 5)")
    options = parser.parse_args()

    times = {"CPU": 9, f"At {GROWTH}x": 9, "Ratio": 0}
    table = Table({"What grows": 35, "Usual": 9, **times, "Memory": 7, f"At {GROWTH}x ": 8})
    for name, usual, make in GROWING:
        seconds, size = measure(options.binary, make(usual), options.rounds)
        grown_seconds, grown_size = measure(options.binary, make(GROWTH * usual), options.rounds)
        cpu = milliseconds(seconds), milliseconds(grown_seconds), f"{grown_seconds / seconds:.1f}"
        table.add(name, f"{usual:,}", *cpu, megabytes(size), megabytes(grown_size))

    print()
    table = Table({"Refused": 35, "Body": 7, "Status": 0, "CPU": 9, "Memory": 8})
    for name, status, make_refused in REFUSED:
        request = make_refused()
        seconds, size = measure(options.binary, request, options.rounds, status)
        body = f"{len(request.body) / MEGABYTE:.2g} MB"
        table.add(name, body, str(status), milliseconds(seconds), megabytes(size))


if __name__ == "__main__":
    main()
