"""One closed-loop run of wrk: each connection asks again as soon as it has its answer."""

import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

from loadtest.service import HOST, PATIENCE_SECONDS
from loadtest.speed.scenarios import Product
from loadtest.speed.server import Server

SCRIPT = Path(__file__).with_suffix(".lua")


@dataclass(frozen=True)
class Run:
    rate: float  # answers a second
    p50: float  # seconds
    p99: float
    resident_bytes: int
    fault: str  # why the figures must not be used, or nothing


def drive(server: Server, product: Product, connections: int, seconds: int) -> Run:
    server.check(product)
    with NamedTemporaryFile() as request:
        request.write(server.request(product).on_the_wire())
        request.flush()
        # wrk leaves answers that are slower than its timeout out of the percentiles.
        options = ["-t1", f"-c{connections}", f"-d{seconds}", f"--timeout={seconds + 2}"]
        command = ["wrk", *options, f"-s{SCRIPT}", f"http://{HOST}:{server.port}", request.name]
        output = subprocess.check_output(command, timeout=seconds + PATIENCE_SECONDS)
    answers, duration_us, p50_us, p99_us, refused, broken = map(
        int, output.splitlines()[-1].split()
    )
    resident_bytes = server.resident_bytes()
    server.settle()
    fault = ""
    if refused or broken or not answers:
        fault = f"{answers} answers, {refused} not 200, {broken} socket errors"
    return Run(answers / duration_us * 1e6, p50_us / 1e6, p99_us / 1e6, resident_bytes, fault)
