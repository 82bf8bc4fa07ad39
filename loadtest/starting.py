"""How long does a replica take to get ready on a large data directory?"""

import argparse
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from loadtest.growth import WITHOUT_LOG
from loadtest.service import Client, json_body, npy, running_gemmd
from loadtest.table import Table, megabytes, milliseconds


def matrix(rows: int, columns: int) -> bytes:
    return npy(np.random.default_rng(0).random((rows, columns), np.float32))


def large_tensors(writer: Client, count: int) -> None:
    body = matrix(4096, 4096)
    for number in range(count):
        writer.send("PUT", f"/v1/tensors/w{number}", body)


def models(writer: Client, count: int) -> None:
    large_tensors(writer, 1)
    definition = json_body({"steps": [{"op": "matmul", "b": {"ref": "w0"}}]})
    for number in range(count):
        writer.send("PUT", f"/v1/models/m{number}", definition)


def appends(writer: Client, count: int) -> None:
    row = matrix(1, 384)
    writer.send("PUT", "/v1/tensors/w", row)
    for _ in range(count):
        writer.send("POST", "/v1/tensors/w/rows", row)


def grown_tensors(writer: Client, count: int) -> None:
    row = matrix(1, 384)
    for number in range(count):
        writer.send("PUT", f"/v1/tensors/w{number}", row)
        writer.send("POST", f"/v1/tensors/w{number}/rows", row)


CONTENTS: list[tuple[str, int, Callable[[Client, int], None]]] = [
    ("Tensors of 67 MB", 16, large_tensors),
    ("Models on one such tensor", 1, models),
    ("Models on one such tensor", 2000, models),
    ("Appends of one row", 10_000, appends),
    ("Tensors with one append each", 33_000, grown_tensors),
]


def time_to_read(directory: Path) -> float:
    buffer = bytearray(1 << 20)
    start = time.perf_counter()
    for path in directory.iterdir():
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
    return time.perf_counter() - start


def time_to_start(binary: Path, directory: Path) -> float:
    start = time.perf_counter()
    with running_gemmd(binary, "--read-only", f"--data-dir={directory}", launcher=WITHOUT_LOG):
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="the gemmd to start")
    parser.add_argument("--scale", type=float, default=1, help="of every count (default: 1)")
    parser.add_argument("--rounds", type=int, default=5, help="of each start (default: 5)")
    options = parser.parse_args()

    times = {"Reading them once": 0, "Ready after": 0}
    table = Table({"The directory holds": 29, "Count": 6, "Files": 6, "Size": 9, **times})
    for name, usual, fill in CONTENTS:
        count = max(1, round(usual * options.scale))
        with TemporaryDirectory() as folder:
            server = running_gemmd(options.binary, f"--data-dir={folder}", launcher=WITHOUT_LOG)
            with server as (port, _), closing(Client(port)) as writer:
                fill(writer, count)
            directory, rounds = Path(folder), range(options.rounds)
            sizes = [path.stat().st_size for path in directory.iterdir()]
            read = median(time_to_read(directory) for _ in rounds)
            ready = median(time_to_start(options.binary, directory) for _ in rounds)
        cells = f"{count:,}", f"{len(sizes):,}", megabytes(sum(sizes))
        table.add(name, *cells, milliseconds(read), milliseconds(ready))


if __name__ == "__main__":
    main()
