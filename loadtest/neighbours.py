"""How long do a small job and a small change wait beside work that is not a product?"""

import argparse
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from loadtest.growth import many_tensors
from loadtest.responsiveness import PAUSE_SECONDS, add_line
from loadtest.service import Client, json_body, json_tensor, npy, serving
from loadtest.table import Table, median_time, ratio_cells

ROWS = np.random.default_rng(0).uniform(-1, 1, (32, 256)).astype(np.float32)

# Stored weights make the job queue, and its 44 KB make its body an errand.
URGENT_JOB = json_body({"a": json_tensor(ROWS), "b": {"ref": "small"}, "priority": 1})
PROBES = {
    "urgent job": ("POST", "/v1/matmul", URGENT_JOB),
    "tiny PUT": ("PUT", "/v1/tensors/tiny", b"[1]"),
}


@dataclass(frozen=True)
class Load:
    request: tuple[str, str, bytes | None]
    clients: int = 1
    target_seconds: float = 0.025


def run(x: object, steps: list[Any], **fields: object) -> tuple[str, str, bytes]:
    return "POST", "/v1/run", json_body({"x": x, "steps": steps, "timeout_ms": 0, **fields})


def stored(client: Client, name: str, shape: tuple[int, ...], dtype: str) -> Mapping[str, str]:
    values = np.random.default_rng(0).uniform(-1, 1, shape).astype(dtype)
    client.send("PUT", f"/v1/tensors/{name}", npy(values))
    return {"ref": name}


def numbers(client: Client, scale: float) -> Load:
    x = stored(client, "x", (round(4000 * scale), 4000), "float32")
    return Load(run(x, [{"op": "relu"}], encoding="json"), clients=4, target_seconds=0.05)


def long_filter(client: Client, scale: float) -> Load:
    count = round(5_000_000 * scale)
    step = {"op": "top_k", "k": 10, "allow": json_tensor(np.arange(count))}
    return Load(run(stored(client, "x", (count,), "float32"), [step]))


def long_row(client: Client, scale: float) -> Load:
    x = stored(client, "x", (round(40_000_000 * scale),), "float32")
    return Load(run(x, [{"op": "softmax"}, {"op": "top_k", "k": 1}]))


def long_chain(client: Client, scale: float) -> Load:
    x = stored(client, "x", (round(200_000 * scale),), "float64")
    return Load(run(x, [{"op": "tanh"}] * 254))


def long_listing(client: Client, scale: float) -> Load:
    for number in range(6):
        client.send("PUT", f"/v1/tensors/f{number}", many_tensors(round(25_000 * scale)).body)
    return Load(("GET", "/v1/tensors", None))


NEIGHBOURS: dict[str, Callable[[Client, float], Load]] = {
    "four answers of 4000 x 4000 numbers": numbers,
    "`allow` of 5M indices": long_filter,
    "softmax of one row of 40M": long_row,
    "254 fp64 `tanh` steps": long_chain,
    "a listing of 150,000 tensors": long_listing,
}


def probe_beside(client: Client, load: Load, rounds: int) -> dict[str, list[float]]:
    def keep_busy() -> None:
        with closing(Client(client.port)) as other:
            for _ in range(rounds):
                other.send(*load.request)

    waits: dict[str, list[float]] = {name: [] for name in PROBES}
    with ThreadPoolExecutor(load.clients) as pool:
        others = [pool.submit(keep_busy) for _ in range(load.clients)]
        while not all(waits.values()) or not all(other.done() for other in others):
            for name, probe in PROBES.items():
                waits[name].append(client.send(*probe).seconds)
                time.sleep(PAUSE_SECONDS)
    for other in others:
        other.result()
    return waits


def compare_gzip(client: Client) -> None:
    """Go's client asks for gzip of its own accord."""
    client.send(
        "PUT", "/v1/models/m", b'{"steps": [{"op": "tanh"}], "input": {"shape": [-1, 256]}}'
    )
    tensor = {"name": "input", "datatype": "FP32", "shape": ROWS.shape, "data": ROWS.tolist()}
    request = "POST", "/v2/models/m/infer", json_body({"inputs": [tensor]})
    plain, gzipped = [], []
    for _ in range(200):
        plain.append(client.send(*request).seconds)
        gzipped.append(client.send(*request, 200, {"Accept-Encoding": "gzip"}).seconds)
    table = Table(
        {"KServe inference": 0, "Plain": 9, "With `Accept-Encoding: gzip`": 0, "Ratio": 0}
    )
    times = median_time(plain), median_time(gzipped), ratio_cells(gzipped, plain)[0]
    table.add("32 x 256 numbers", *times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="the gemmd to start")
    parser.add_argument("--threads", default="2", help="compute threads (default: 2)")
    parser.add_argument("--scale", type=float, default=1, help="of every size (default: 1)")
    parser.add_argument("--rounds", type=int, default=3, help="of each long request (default: 3)")
    options = parser.parse_args()

    flags = "--threads", options.threads
    table = Table({"Time to": 55, "Samples": 0, "Median": 10, "Worst": 10, "Target": 14})
    for neighbour, prepare in NEIGHBOURS.items():
        with serving(options.binary, *flags) as port, closing(Client(port)) as client:
            stored(client, "small", (256, 8), "float32")
            load = prepare(client, options.scale)
            for name, waits in probe_beside(client, load, options.rounds).items():
                add_line(table, f"{name}, beside {neighbour}", waits, load.target_seconds)
    print()
    with serving(options.binary, *flags) as port, closing(Client(port)) as client:
        compare_gzip(client)


if __name__ == "__main__":
    main()
