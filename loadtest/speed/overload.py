"""Finds gemmd's peak goodput, then offers a multiple of it in an open loop."""

import resource
import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from loadtest.service import PATIENCE_SECONDS
from loadtest.speed import launch
from loadtest.speed.race import SHORT_RUN_SECONDS, Plan, progress
from loadtest.speed.scenarios import Product
from loadtest.speed.server import Server
from loadtest.speed.wrk import drive

FACTOR = 3
PRIORITIES = (1, 2, 3)
LEAD_IN_SECONDS = (1, 10)  # the least and the most
RECORD = np.dtype([("kind", int), ("status", int), ("sent", float), ("answered", float)])


@dataclass(frozen=True)
class Flood:
    """One round. Rates and times count only what happened after the lead-in and under load."""

    peak: float
    lead_in: float
    seconds: int
    requests: int
    answers: NDArray[np.void]  # of RECORD
    generator_share: float  # of one core
    peak_fault: str

    def _during(self, event: str, priority: int | None) -> NDArray[np.void]:
        since = self.answers[event] - self.lead_in
        chosen = (since >= 0) & (since < self.seconds)
        if priority:
            chosen &= self.answers["kind"] == PRIORITIES.index(priority)
        return self.answers.compress(chosen)

    def offered(self) -> float:
        return len(self._during("sent", None)) / self.seconds

    def refused(self, priority: int | None = None) -> float:
        return len(self.latencies(503, priority)) / self.seconds

    def latencies(self, status: int, priority: int | None = None) -> NDArray[np.float64]:
        answers = self._during("answered", priority)
        return np.asarray((answers["answered"] - answers["sent"])[answers["status"] == status])

    def goodput(self, priority: int | None = None) -> float:
        return len(self.latencies(200, priority)) / self.seconds

    @property
    def fault(self) -> str:
        strange = np.count_nonzero(~np.isin(self.answers["status"], (200, 503)))
        if strange or len(self.answers) != self.requests:
            counts = f"{self.requests} requests, {len(self.answers)} answers"
            return f"{counts}, {strange} neither 200 nor 503"
        return self.peak_fault


@dataclass(frozen=True)
class Overload:
    product: Product
    floods: list[Flood]

    @property
    def fault(self) -> str:
        return next((flood.fault for flood in self.floods if flood.fault), "")


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _flood(
    generator: Path, server: Server, product: Product, connections: int, queue: int, seconds: int
) -> Flood:
    peak = drive(server, product, connections, seconds)
    # Long enough to serve a whole queue, by when the excess has filled it twice over.
    lead_in = float(np.clip(queue / max(peak.rate, 1), *LEAD_IN_SECONDS))
    duration = lead_in + seconds
    with TemporaryDirectory() as folder:
        files = [Path(folder, str(priority)) for priority in PRIORITIES]
        for file, priority in zip(files, PRIORITIES, strict=True):
            file.write_bytes(server.request(product, priority=priority).on_the_wire())
        command = [generator, server.port, FACTOR * peak.rate, duration, *files]
        before = _children_cpu_seconds()
        output = subprocess.check_output(
            list(map(str, command)), text=True, timeout=duration + PATIENCE_SECONDS
        )
        share = (_children_cpu_seconds() - before) / duration
    server.settle()
    *lines, requests = output.splitlines()
    answers = np.loadtxt(lines, RECORD, ndmin=1)
    return Flood(peak.rate, lead_in, seconds, int(requests), answers, share, peak.fault)


def overload(binary: Path, generator: Path, product: Product, queue: int, plan: Plan) -> Overload:
    progress(f"Overload: {product.title}")
    with (
        launch.gemmd(binary, "--max-queue", str(queue)) as server,
        launch.holding(server, product.stored_tensors),
    ):
        best = max(
            {max(1, queue // share) for share in (16, 4, 2)},
            key=lambda connections: drive(server, product, connections, SHORT_RUN_SECONDS).rate,
        )
        progress(f"  peak: at {best} connections")
        floods = [
            _flood(generator, server, product, best, queue, plan.seconds)
            for _ in range(plan.rounds)
        ]
    return Overload(product, floods)
