"""Times small KServe requests: gemmd by gRPC and by HTTP, and a grpcio server with numpy.

h2load sends them all. It cannot see a gRPC status, so each run's bytes are counted instead.
"""

import argparse
import os
import re
import struct
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import tritonclient.grpc as triton
from tritonclient.grpc import service_pb2 as pb

from loadtest.machine import cpu_name
from loadtest.service import HOST, JSON_LENGTH, Client, free_port, json_body, npy, serving
from loadtest.speed.launch import CPUS
from loadtest.table import Table, ratio_cells
from loadtest.timing import turns

X, WEIGHTS = np.random.default_rng(0).integers(-9, 10, (2, 16, 16)).astype(np.float32)
TENSOR = {"name": "input", "datatype": "FP32", "shape": X.shape}
CONNECTIONS = 64


@dataclass
class Target:
    name: str
    url: str
    body: bytes
    flags: list[str]


def by_grpc(name: str, port: int) -> Target:
    with triton.InferenceServerClient(f"{HOST}:{port}") as client:
        tensor = triton.InferInput("input", X.shape, "FP32").set_data_from_numpy(X)
        np.testing.assert_array_equal(client.infer("m", [tensor]).as_numpy("output"), X @ WEIGHTS)
    request = pb.ModelInferRequest(
        model_name="m", inputs=[TENSOR], raw_input_contents=[X.tobytes()]
    )
    return Target(
        name,
        f"http://{HOST}:{port}/inference.GRPCInferenceService/ModelInfer",
        struct.pack(">BI", 0, request.ByteSize()) + request.SerializeToString(),
        ["-Hcontent-type: application/grpc", "-Hte: trailers"],
    )


def by_http(port: int) -> Target:
    tensor = TENSOR | {"parameters": {"binary_data_size": X.nbytes}}
    head = json_body({"inputs": [tensor], "parameters": {"binary_data_output": True}})
    url = f"http://{HOST}:{port}/v2/models/m/infer"
    return Target("gemmd, HTTP", url, head + X.tobytes(), ["--h1", f"-H{JSON_LENGTH}: {len(head)}"])


@contextmanager
def grpcio_server(weights: Path, style: str) -> Iterator[int]:
    """One process for each core, which is how Python gets to use them all."""
    port = free_port()
    command = [sys.executable, "-m", "loadtest.speed.grpcio_peer", str(port), str(weights), style]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with ExitStack() as stack:
        for _ in range(CPUS):
            process = subprocess.Popen(command, stdout=subprocess.PIPE, env=environment)
            stack.enter_context(process).stdout.readline()  # type: ignore[union-attr]
            stack.callback(process.kill)
        yield port


def rate_of(target: Target, folder: Path, seconds: int) -> float:
    (folder / "body").write_bytes(target.body)
    load = [f"-c{CONNECTIONS}", f"-D{seconds}", f"-d{folder / 'body'}"]
    report = subprocess.check_output(["h2load", *load, *target.flags, target.url], text=True)
    (answers, failed), *_ = re.findall(r"(\d+) succeeded, (\d+) failed", report)
    (data_bytes,) = re.findall(r"\((\d+)\) data", report)
    if int(failed) or int(data_bytes) < int(answers) * X.nbytes:
        raise RuntimeError(f"{target.name} did not answer every request:\n{report}")
    return int(answers) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="the gemmd to start")
    parser.add_argument("--rounds", type=int, default=5, help="default: 5")
    parser.add_argument("--seconds", type=int, default=1, help="of each run (default: 1)")
    options = parser.parse_args()

    with ExitStack() as stack:
        folder, grpc_port = Path(stack.enter_context(TemporaryDirectory())), free_port()
        port = stack.enter_context(serving(options.binary, f"--grpc-listen={HOST}:{grpc_port}"))
        with closing(Client(port)) as client:
            client.send("PUT", "/v1/tensors/w", npy(WEIGHTS))
            steps = [{"op": "matmul", "b": {"ref": "w"}}]
            client.send("PUT", "/v1/models/m", json_body({"steps": steps}))
        np.save(folder / "w.npy", WEIGHTS)
        targets = [by_grpc("gemmd, gRPC", grpc_port), by_http(port)]
        for style in ("threads", "asyncio"):
            peer_port = stack.enter_context(grpcio_server(folder / "w.npy", style))
            targets.append(by_grpc(f"grpcio, {style}", peer_port))
        rates: dict[str, list[float]] = {target.name: [] for target in targets}
        for number in range(options.rounds):
            for target in turns(targets, number):
                rates[target.name].append(rate_of(target, folder, options.seconds))

    print(f"\n{CPUS} cores of {cpu_name()}: 16 x 16 in fp32, {CONNECTIONS} connections\n")
    table = Table({"Server": 15, "Requests/s": 0, "gemmd's gRPC over it": 0, "Over the rounds": 0})
    for name, own in rates.items():
        table.add(name, f"{median(own):,.0f}", *ratio_cells(rates[targets[0].name], own))


if __name__ == "__main__":
    main()
