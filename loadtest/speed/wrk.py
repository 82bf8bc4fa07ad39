"""One closed-loop run of wrk: each connection asks again as soon as it has its answer."""

import subprocess
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import NamedTemporaryFile

from loadtest.service import HOST, PATIENCE_SECONDS
from loadtest.speed.scenarios import Product
from loadtest.speed.server import Request, Server

SCRIPT = Path(__file__).with_suffix(".lua")


@dataclass(frozen=True)
class Run:
    rate: float  # answers a second
    p50: float  # seconds
    p99: float
    fault: str  # why the figures must not be used, or nothing
    resident_bytes: int = 0


def hammer(port: int, request: Request, connections: int, seconds: int) -> Run:
    with NamedTemporaryFile() as file:
        file.write(request.on_the_wire())
        file.flush()
        # wrk leaves answers that are slower than its timeout out of the percentiles.
        options = ["-t1", f"-c{connections}", f"-d{seconds}", f"--timeout={seconds + 2}"]
        command = ["wrk", *options, f"-s{SCRIPT}", f"http://{HOST}:{port}", file.name]
        output = subprocess.check_output(command, timeout=seconds + PATIENCE_SECONDS)
    answers, duration_us, p50_us, p99_us, refused, broken = map(
        int, output.splitlines()[-1].split()
    )
    fault = ""
    if refused or broken or not answers:
        fault = f"{answers} answers, {refused} not 200, {broken} socket errors"
    return Run(answers / duration_us * 1e6, p50_us / 1e6, p99_us / 1e6, fault)


def drive(server: Server, product: Product, connections: int, seconds: int) -> Run:
    server.check(product)
    run = hammer(server.port, server.request(product), connections, seconds)
    run = replace(run, resident_bytes=server.resident_bytes())
    server.settle()
    return run
