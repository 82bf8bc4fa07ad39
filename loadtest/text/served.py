"""MiniLM as a service: its start, a query beside a bulk request, and many clients at once."""

import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from shutil import copyfile, copytree
from signal import SIGTERM
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from huggingface_hub import snapshot_download

from loadtest.process import peak_resident_bytes, resident_bytes
from loadtest.service import HOST, Client, free_port, running
from loadtest.speed.server import Request
from loadtest.speed.wrk import Run, hammer
from loadtest.table import Table, median_time, megabytes, milliseconds, ratio_cells
from loadtest.text.corpus import paragraphs, queries
from loadtest.text.encoders import (
    INT8,
    MODELS,
    Setup,
    Vectors,
    cosines,
    embeddings_request,
    over_http,
)
from loadtest.text.race import one_at_a_time, seconds_of
from loadtest.timing import turns

CLIENTS = 64
PAUSE_SECONDS = 0.05  # between lone queries
PATH = "/v1/embeddings"


def waits_beside_bulk(client: Client, texts: list[str]) -> tuple[list[float], float]:
    """The times of lone queries, and of the bulk request that ran meanwhile."""
    ask, waits = one_at_a_time(over_http(client), queries(32)), list[float]()
    with ThreadPoolExecutor(1) as pool, closing(Client(client.port)) as other:
        bulk = pool.submit(other.send, "POST", PATH, embeddings_request(texts))
        while not waits or not bulk.done():
            time.sleep(PAUSE_SECONDS)
            waits.append(seconds_of(ask))
        return waits, bulk.result().seconds


def measure_service(setup: Setup, count: int) -> None:
    texts = paragraphs(count)
    print(f"\nMiniLM from the cache, and lone queries beside one request of {count} paragraphs\n")
    columns = {"Type": 4, "Ready": 9, "Resident": 8, "Peak": 8, "Query alone": 0, "Beside": 8}
    table = Table(columns | {"p99": 8, "Worst": 8, "Bulk": 7, "Peak by then": 0})
    with setup.gemmd("minilm"):  # fills the cache
        pass
    for dtype, options in {"fp32": "", "int8": INT8}.items():
        starts = []
        for last in reversed(range(setup.rounds)):
            began = time.perf_counter()
            with (
                patch.dict(os.environ, HF_HUB_OFFLINE="1"),
                setup.gemmd("minilm", options) as (client, pid),
            ):
                starts.append(time.perf_counter() - began)
                if last == 0:
                    memory = [resident_bytes(pid), peak_resident_bytes(pid)]
                    ask = one_at_a_time(over_http(client), queries(32))
                    alone = [seconds_of(ask) for _ in range(64)]
                    waits, bulk_seconds = waits_beside_bulk(client, texts)
                    memory.append(peak_resident_bytes(pid))
        table.add(
            *(dtype, median_time(starts), *map(megabytes, memory[:2]), median_time(alone)),
            *map(milliseconds, np.percentile(waits, [50, 99, 100])),
            *(f"{bulk_seconds:.2f} s", megabytes(memory[2])),
        )


@contextmanager
def fastapi(setup: Setup, workers: int) -> Iterator[int]:
    port = free_port()
    arguments = [port, workers, setup.threads // workers, setup.onnx_file("minilm", "fp32")]
    command = [sys.executable, "-m", "loadtest.text.fastapi_peer", *map(str, arguments)]
    with running(command, port, "/health"):
        yield port


@contextmanager
def infinity(setup: Setup, program: Path, engine: str) -> Iterator[int]:
    port = free_port()
    # It reports its use to its makers unless it is told not to.
    settings = ["DO_NOT_TRACK=1", "INFINITY_ANONYMOUS_USAGE_STATS=0"]
    flags = f"--engine {engine} --device cpu --no-bettertransformer --batch-size {CLIENTS}"
    flags += f" --host {HOST} --port {port} --url-prefix /v1 --served-model-name m"
    flags += " --pooling-method mean --no-model-warmup --log-level error"
    with TemporaryDirectory() as home:
        # Given the hub's repository, its ONNX engine would choose an int8 file.
        folder, patterns = Path(home, "model"), ["*.json", "model.safetensors"]
        copytree(snapshot_download(MODELS["minilm"].source, allow_patterns=patterns), folder)
        copyfile(setup.onnx_file("minilm", "fp32"), folder / "model.onnx")
        settings += [f"OMP_NUM_THREADS={setup.threads}", f"INFINITY_HOME={home}"]
        # That engine finds a local file only in the working directory.
        command = ["env", f"--chdir={folder}", *settings, str(program.resolve()), "v2"]
        command += ["--model-id", ".", *flags.split()]
        with running(command, port, "/health", -SIGTERM):
            yield port


def serve_many(setup: Setup, infinity_program: Path, seconds: int) -> None:
    text = sorted(queries(31), key=len)[15:16]
    request = Request(PATH, embeddings_request(text), {"Content-Type": "application/json"})
    print(f"\n{CLIENTS} clients, each with one text at a time, for MiniLM in fp32\n")
    with ExitStack() as servers:
        ports = {"gemmd": servers.enter_context(setup.gemmd("minilm"))[0].port}
        for workers in {1, setup.threads}:
            ports[f"FastAPI, ORT, {workers} workers"] = servers.enter_context(
                fastapi(setup, workers)
            )
        if infinity_program.exists():
            for engine in ("torch", "optimum"):
                ports[f"Infinity, {engine}"] = servers.enter_context(
                    infinity(setup, infinity_program, engine)
                )
        else:
            print("SKIPPED Infinity: installing it needs micromamba\n")

        def vector(name: str) -> Vectors:
            """Its answer also shows that the work of the last run is over."""
            with closing(Client(ports[name])) as client:
                return over_http(client)(text)

        expected = vector("gemmd")
        runs: dict[str, list[Run]] = {name: [] for name in ports}
        for number in range(setup.rounds):
            for name in turns([*ports], number):
                runs[name].append(hammer(ports[name], request, CLIENTS, seconds))
                if runs[name][-1].fault:
                    raise RuntimeError(f"{name}: {runs[name][-1].fault}")
                vector(name)
        agreement = {name: cosines(vector(name), expected)[0] for name in ports}
    table = Table(
        {
            "Server": 23,
            "Texts/s": 7,
            "p50": 10,
            "p99": 10,
            "gemmd over it": 0,
            "Range": 14,
            "Cosine": 7,
        }
    )
    for name, own in runs.items():
        rates = [run.rate for run in own]
        table.add(
            *(name, f"{median(rates):.0f}"),
            *(median_time([run.p50 for run in own]), median_time([run.p99 for run in own])),
            *(*ratio_cells([run.rate for run in runs["gemmd"]], rates), f"{agreement[name]:.5f}"),
        )
