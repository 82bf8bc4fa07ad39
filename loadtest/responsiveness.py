"""While one long product runs: how soon is a tiny request answered, and a deadline kept?"""

import argparse
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from loadtest.service import Answer, Client, json_body, json_tensor, serving
from loadtest.table import Table, median_time, milliseconds

TINY_REQUEST = json_body({"a": [[1, 2], [3, 4]], "b": [[5, 6], [7, 8]]})
TINY_RESULT = [19, 22, 43, 50]
PAUSE_SECONDS = 0.005
LATENCY_TARGET_SECONDS = 0.025
LATENESS_TARGET_SECONDS = 0.1

# When deadlines fall, as shares of the time that the product needs.
DEADLINE_SHARES = (0.05, 0.2, 0.4)


def probe_beside(port: int, long_request: bytes) -> tuple[list[float], Answer]:
    """Sends tiny requests from the long one's upload to the end of its answer."""
    client = Client(port)
    latencies = []
    with ThreadPoolExecutor(1) as pool:
        long_job = pool.submit(Client(port).send, "POST", "/v1/matmul", long_request)
        while not long_job.done():
            answer = client.send("POST", "/v1/matmul", TINY_REQUEST)
            if np.ravel(answer.json()["result"]["data"]).tolist() != TINY_RESULT:
                raise RuntimeError(f"the tiny product is wrong: {answer.body!r}")
            latencies.append(answer.seconds)
            time.sleep(PAUSE_SECONDS)
    return latencies, long_job.result()


def lateness(port: int, request: Mapping[str, Any], seconds: float) -> float:
    timeout_ms = max(1, round(seconds * 1e3))
    body = json_body({**request, "timeout_ms": timeout_ms})
    answer = Client(port).send("POST", "/v1/matmul", body, expect=504)
    return answer.seconds_after_upload - timeout_ms / 1e3


def add_line(table: Table, name: str, samples: Sequence[float], target: float) -> None:
    worst = max(samples)
    table.add(
        name,
        str(len(samples)),
        median_time(samples),
        milliseconds(worst),
        f"{target * 1e3:g} ms, {'met' if worst <= target else 'MISSED'}",
    )


def measure(table: Table, port: int, name: str, request: Mapping[str, Any], rounds: int) -> None:
    body = json_body({**request, "timeout_ms": 0})
    latencies, compute_seconds = [], []
    for _ in range(rounds):
        samples, answer = probe_beside(port, body)
        latencies += samples
        compute_seconds.append(answer.json()["timing"]["compute_us"] / 1e6)
    add_line(table, f"tiny request, {name}", latencies, LATENCY_TARGET_SECONDS)

    delays = [lateness(port, request, share * min(compute_seconds)) for share in DEADLINE_SHARES]
    add_line(table, f"504 after its deadline, {name}", delays, LATENESS_TARGET_SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="the gemmd to start")
    parser.add_argument("--threads", default="2", help="compute threads (default: 2)")
    parser.add_argument("--isa", help="instruction set (default: the best there is)")
    parser.add_argument("--size", type=int, default=6144, help="M, N and K (default: 6144)")
    parser.add_argument("--rounds", type=int, default=3, help="long products (default: 3)")
    options = parser.parse_args()

    values = np.random.default_rng(0).uniform(-1, 1, (options.size, options.size))
    matrix = json_tensor(values.astype(np.float16))
    flags = ["--threads", options.threads, *(["--isa", options.isa] if options.isa else [])]
    with serving(options.binary, *flags) as port:
        Client(port).send("PUT", "/v1/tensors/large", json_body(matrix))
        print(f"\nBeside an fp16 product of {options.size}^3 on {options.threads} threads\n")
        table = Table({"Time to": 40, "Samples": 0, "Median": 10, "Worst": 10, "Target": 14})
        for name, operand in {"stored": {"ref": "large"}, "inline": matrix}.items():
            measure(table, port, f"{name} operands", {"a": operand, "b": operand}, options.rounds)


if __name__ == "__main__":
    main()
