"""Times single requests on a gemmd that has nothing else to do, by the compute_us of each answer.

A lone request finds the threads asleep and the caches cold. It is set beside the same request sent
without pause, thin products beside numpy in this process, and fp4 weights beside uint4.
"""

import argparse
import json
import time
from contextlib import closing
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loadtest.machine import cpu_name
from loadtest.service import JSON_LENGTH, Client, json_body, npy, serving
from loadtest.table import Table, median_time, ratio_cells
from loadtest.timing import time_in_turns

Shape = tuple[int, ...]

PAUSE_SECONDS, SAMPLES, ROUNDS = 0.02, 15, 5
STORED = [(1, 768, 768), (16, 768, 3072), (128, 768, 768), (128, 768, 3072), (1, 4096, 4096)]
FOUR_BITS, SIDE = ("fp4e2m1", "uint4"), 4096
THIN = [
    ((1, 100_000), (100_000, 1)),
    ((1, 4_000_000), (4_000_000, 1)),
    ((1_000_000, 1, 8), (1_000_000, 8, 1)),
    ((100_000, 4, 4), (100_000, 4, 4)),
]


def store(client: Client, name: str, shape: Shape) -> NDArray[np.float32]:
    values = np.random.default_rng(0).standard_normal(shape, np.float32)
    head = json_body({"dtype": "fp32", "shape": shape, "offset": 0})
    headers = {JSON_LENGTH: str(len(head))}
    client.send("PUT", f"/v1/tensors/{name}", head + values.tobytes(), headers=headers)
    return values


def compute_seconds(client: Client, pause: float, b: str = "b", **options: object) -> float:
    """The median over some requests for the product of the stored a and b."""
    job = json_body({"a": {"ref": "a"}, "b": {"ref": b}, **options})
    times = []
    for _ in range(SAMPLES):
        time.sleep(pause)
        answer = client.send("POST", "/v1/matmul", job, headers={JSON_LENGTH: str(len(job))})
        head: Any = json.loads(answer.body[: int(answer.headers[JSON_LENGTH])])
        times.append(head["timing"]["compute_us"] / 1e6)
    return float(median(times))


def time_lone(client: Client) -> None:
    table = Table({"M x K x N": 16, "Lone": 9, "Without pause": 0, "Ratio": 0, "Range": 12})
    for m, k, n in STORED:
        store(client, "a", (m, k))
        store(client, "b", (k, n))
        rounds = [[compute_seconds(client, x) for x in (PAUSE_SECONDS, 0)] for _ in range(ROUNDS)]
        lone, busy = zip(*rounds, strict=True)
        table.add(f"{m} x {k} x {n}", *map(median_time, (lone, busy)), *ratio_cells(lone, busy))


def time_thin(client: Client) -> None:
    table = Table({"Shapes": 36, "gemmd": 9, "numpy": 9, "Speed-up": 0, "Range": 12})
    for a_shape, b_shape in THIN:
        a, b = store(client, "a", a_shape), store(client, "b", b_shape)
        ours, theirs = [], []
        for _ in range(ROUNDS):
            ours.append(compute_seconds(client, 0))
            theirs += time_in_turns([partial(np.matmul, a, b)], 1)[0]
        title = f"{list(a_shape)} by {list(b_shape)}"
        table.add(title, *map(median_time, (ours, theirs)), *ratio_cells(theirs, ours))


def time_fp4(client: Client) -> None:
    columns = ["Rows", "Block", "Precision", "fp4e2m1", "uint4", "Speed-up", "Range"]
    table = Table(dict.fromkeys(columns, 9))
    weights = npy(np.random.default_rng(0).standard_normal((SIDE, SIDE), np.float32))
    for block in (32, 16):
        for dtype in FOUR_BITS:
            client.send("PUT", f"/v1/tensors/{dtype}?quantize={dtype}&block={block},1", weights)
        for rows, precision in product((1, 16, 128), ("full", "int8")):
            store(client, "a", (rows, SIDE))
            rounds = [
                [compute_seconds(client, 0, dtype, precision=precision) for dtype in FOUR_BITS]
                for _ in range(ROUNDS)
            ]
            fp4, uint4 = zip(*rounds, strict=True)
            cells = *map(median_time, (fp4, uint4)), *ratio_cells(uint4, fp4)
            table.add(str(rows), str(block), precision, *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="the gemmd to start")
    binary = parser.parse_args().binary
    print(f"\n{cpu_name()}\n")
    with serving(binary, "--device", "cpu") as port, closing(Client(port)) as client:
        time_lone(client)
        print()
        time_thin(client)
        print()
        time_fp4(client)


if __name__ == "__main__":
    main()
