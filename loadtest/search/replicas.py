"""Times how soon a write through HAProxy shows on three replicas, and checks min_operation."""

import argparse
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np

from loadtest.machine import cpu_name
from loadtest.postgres import running_postgres, url_of
from loadtest.search import collection
from loadtest.search.corpus import unit_vectors
from loadtest.service import HOST, Client, free_port, serving, wait_until_ready
from loadtest.table import Table, milliseconds

CONFIGURATION = Path(__file__).resolve().parents[2] / "deploy/haproxy.cfg"
REPLICAS = 3
POINTS = 10_000


@contextmanager
def balancing(ports: Sequence[int]) -> Iterator[int]:
    port = free_port()
    places = [f"REPLICA_{number}={HOST}:{each}" for number, each in enumerate(ports, 1)]
    command = ["env", f"PROXY_LISTEN={HOST}:{port}", *places, "haproxy", "-f", str(CONFIGURATION)]
    with subprocess.Popen(command) as process:
        try:
            wait_until_ready(process, port)
            yield port
        finally:
            process.terminate()


def write(proxy: Client, point: int) -> int:
    points = [{"id": point, "vector": unit_vectors(1, point)[0]}]
    return int(collection.call(proxy, "PUT", "c/points", {"points": points})["operation_id"])


def has(client: Client, point: int, query: str = "") -> bool:
    return bool(collection.call(client, "POST", f"c/points{query}", {"ids": [point]}))


def time_writes(proxy: Client, replicas: Sequence[Client], points: range) -> None:
    acknowledged, visible = [], []
    for point in points:
        start = time.perf_counter()
        write(proxy, point)
        acknowledged.append(time.perf_counter() - start)
        for replica in replicas:
            while not has(replica, point):
                if time.perf_counter() - start > 60:
                    raise RuntimeError("a replica does not follow")
        visible.append(time.perf_counter() - start)
    table = Table({"From sending a write until": 0, "Median": 8, "p99": 8})
    for name, times in (("Its 200", acknowledged), ("All replicas have it", visible)):
        table.add(name, *map(milliseconds, np.percentile(times, [50, 99])))


def count_reads(proxy: Client, points: range) -> None:
    found = sum(has(proxy, point, f"?min_operation={write(proxy, point)}") for point in points[::2])
    plain = sum(bool(write(proxy, point)) and has(proxy, point) for point in points[1::2])
    print(
        f"\nOf {len(points) // 2} reads straight after a write, through the proxy, it was seen by"
    )
    print(f"{found} with min_operation, and {plain} without.")
    if found != len(points) // 2:
        raise RuntimeError("min_operation missed a write")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="the gemmd to start")
    parser.add_argument("--writes", type=int, default=1000, help="default: 1000")
    options = parser.parse_args()

    print(f"\n{cpu_name()}: {REPLICAS} replicas, HAProxy and PostgreSQL\n")
    with ExitStack() as stack:
        flag = f"--database={url_of(stack.enter_context(running_postgres()))}"
        ports = [stack.enter_context(serving(options.binary, flag)) for _ in range(REPLICAS)]
        ports.append(stack.enter_context(balancing(ports)))
        *replicas, proxy = (stack.enter_context(closing(Client(port))) for port in ports)
        collection.load(proxy.port, "c", unit_vectors(POINTS, 0).astype(np.float16), "float32")
        end = POINTS + options.writes
        time_writes(proxy, replicas, range(POINTS, end))
        count_reads(proxy, range(end, end + 2 * options.writes))


if __name__ == "__main__":
    main()
