"""Starts gemmd, and each peer in every setup that might be its best."""

import os
import shutil
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from loadtest.service import HOST, free_port, json_body, json_tensor, running, running_gemmd
from loadtest.speed.scenarios import Matrix
from loadtest.speed.server import KServeServer, Request, Server

GEMMD, FASTAPI, FASTAPI_SIMD, TRITON = NAMES = ("gemmd", "FastAPI", "FastAPI+pybase64", "Triton")
BASE64_MODULES = {FASTAPI: "base64", FASTAPI_SIMD: "pybase64"}
CPUS = len(os.sched_getaffinity(0))
# Processes, and BLAS threads in each.
SPLITS = sorted({(1, CPUS), (CPUS, 1)})
# And how long a batch waits for more rows, which pays where one process takes them all.
TRITON_SETUPS = [*((*split, 0) for split in SPLITS), (1, CPUS, 2000)]
HERE = Path(__file__).resolve().parent


@contextmanager
def gemmd(binary: Path, *flags: str) -> Iterator[Server]:
    with running_gemmd(binary, *flags) as (port, pid):
        yield Server(GEMMD, " ".join(flags) or "defaults", port, pid)


@contextmanager
def holding(server: Server, tensors: Mapping[str, Matrix]) -> Iterator[None]:
    """Stores tensors in a gemmd for the length of the block."""
    for name, matrix in tensors.items():
        server.send("PUT", Request(f"/v1/tensors/{name}", json_body(json_tensor(matrix))))
    yield
    for name in tensors:
        server.send("DELETE", Request(f"/v1/tensors/{name}", b""))


def _environment(folder: Path, threads: int, **more: str | Path) -> list[str]:
    settings = {"OPENBLAS_NUM_THREADS": threads, "TENSORS": folder, **more}
    return ["env", *(f"{name}={value}" for name, value in settings.items())]


@contextmanager
def _fastapi(name: str, folder: Path, workers: int, threads: int, handler: str) -> Iterator[Server]:
    port = free_port()
    program = [sys.executable, "-m", "loadtest.speed.fastapi_peer"]
    arguments = [str(port), str(workers), handler, BASE64_MODULES[name]]
    with running([*_environment(folder, threads), *program, *arguments], port, "/readyz") as pid:
        yield Server(name, f"{workers} x {threads}, {handler}", port, pid)


def _triton_models(tensors: Mapping[str, Matrix], delay_us: int) -> Iterator[tuple[str, str]]:
    def tensor(kind: str, name: str, dimensions: str) -> str:
        return f'{kind} {{ name: "{name}" data_type: TYPE_FP16 dims: [{dimensions}] }}\n'

    inputs = tensor("input", "a", "-1, -1") + tensor("input", "b", "-1, -1")
    yield "inline", inputs + tensor("output", "result", "-1, -1")
    for name, matrix in tensors.items():
        k, n = map(str, matrix.shape)
        weights = f'parameters {{ key: "weights" value {{ string_value: "{name}" }} }}\n'
        delay = f"max_queue_delay_microseconds: {delay_us}"
        batching = f"max_batch_size: 256 dynamic_batching {{ {delay} }}\n"
        yield name, tensor("input", "a", k) + tensor("output", "result", n) + weights + batching


@contextmanager
def _triton(
    environment: Path,
    folder: Path,
    tensors: Mapping[str, Matrix],
    instances: int,
    threads: int,
    delay_us: int,
) -> Iterator[Server]:
    """The wheel's own tritonserver, without the hop through PyTriton's proxy process."""
    (packages,) = environment.resolve().glob("lib/python*/site-packages")
    home, version = packages / "pytriton/tritonserver", packages.parent.name.removeprefix("python")
    port = free_port()
    repository, backend = folder / f"{port}/models", folder / f"{port}/backends/python"
    backend.mkdir(parents=True)
    # The back end wants the stub for this version of Python beside it.
    for part in ("backends/python", f"python_backend_stubs/{version}"):
        for file in (home / part).iterdir():
            (backend / file.name).symlink_to(file)
    for name, config in _triton_models(tensors, delay_us):
        model = repository / name
        (model / "1").mkdir(parents=True)
        shutil.copy(HERE / "triton_model.py", model / "1/model.py")
        (model / "1/loadtest").symlink_to(HERE.parent)  # it ignores PYTHONPATH
        group = f"instance_group {{ kind: KIND_CPU count: {instances} }}\n"
        (model / "config.pbtxt").write_text(f'backend: "python"\n{config}{group}')
    flags = {
        "model-repository": repository,
        "backend-directory": backend.parent,
        "disable-auto-complete-config": None,
        "http-address": HOST,
        "http-port": port,
        "log-info": "false",
        **{f"allow-{x}": "false" for x in ("grpc", "metrics", "sagemaker", "vertex-ai")},
    }
    # The stub takes its packages from the first Python on the path.
    path = f"{environment.resolve() / 'bin'}{os.pathsep}{os.environ['PATH']}"
    libraries = packages / "nvidia_pytriton.libs"
    command = _environment(folder, threads, PATH=path, LD_LIBRARY_PATH=libraries)
    command.append(str(home / "bin/tritonserver"))
    command += [f"--{flag}={value}" if value else f"--{flag}" for flag, value in flags.items()]
    with running(command, port, "/v2/health/ready") as pid:
        yield KServeServer(TRITON, f"{instances} x {threads}, delay {delay_us} µs", port, pid)


@contextmanager
def peers(
    names: Collection[str], tensors: Mapping[str, Matrix], triton: Path | None
) -> Iterator[list[Server]]:
    with TemporaryDirectory() as temporary, ExitStack() as stack:
        folder = Path(temporary)
        for name, matrix in tensors.items():
            np.save(folder / f"{name}.npy", matrix)
        launches = [
            _fastapi(name, folder, *split, handler)
            for name in names
            if name in BASE64_MODULES
            for split in SPLITS
            for handler in ("async", "sync")
        ]
        if TRITON in names and triton:
            launches += [_triton(triton, folder, tensors, *setup) for setup in TRITON_SETUPS]
        yield [stack.enter_context(launch) for launch in launches]
