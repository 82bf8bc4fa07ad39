"""Picks each peer's best setup for a scenario, then runs the servers turn about."""

import statistics
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from loadtest.speed.scenarios import Scenario
from loadtest.speed.server import Server
from loadtest.speed.wrk import Run, drive

SHORT_RUN_SECONDS = 1
WIND_DOWN_SECONDS = 3  # for a server to finish starting, or to give memory back


@dataclass(frozen=True)
class Plan:
    rounds: int
    seconds: int


@dataclass
class Entry:
    server: Server
    runs: list[Run] = field(default_factory=list)  # one a round
    sweep: dict[int, Run] = field(default_factory=dict)  # by connections

    @property
    def fault(self) -> str:
        return next((run.fault for run in [*self.runs, *self.sweep.values()] if run.fault), "")

    @property
    def typical(self) -> Run:
        return Run(
            statistics.median(run.rate for run in self.runs),
            statistics.median(run.p50 for run in self.runs),
            statistics.median(run.p99 for run in self.runs),
            self.fault,
            max(run.resident_bytes for run in self.runs),
        )


@dataclass(frozen=True)
class Race:
    scenario: Scenario
    entries: dict[str, Entry]  # by the server's name

    def sound(self, name: str) -> Entry | None:
        entry = self.entries.get(name)
        return entry if entry and not entry.fault else None

    def speed_ups(self, name: str, over: str) -> list[float]:
        """One for each round, or none unless both servers ran without a fault."""
        ours, theirs = self.sound(name), self.sound(over)
        if not ours or not theirs:
            return []
        return [x.rate / y.rate for x, y in zip(ours.runs, theirs.runs, strict=True)]


@dataclass(frozen=True)
class Rest:
    server: Server
    when: str
    resident_bytes: int
    cpu_share: float  # of one core


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _short_run(server: Server, scenario: Scenario, connections: int) -> Run:
    return drive(server, scenario.product, connections, SHORT_RUN_SECONDS)


def _fastest(setups: Iterable[Server], scenario: Scenario) -> Server:
    """This heat also warms the server."""

    def rate(server: Server) -> float:
        # Each new connection may reach a worker that has yet to load its weights.
        for _ in range(8 if scenario.product.stored else 0):
            server.check(scenario.product)
        run = _short_run(server, scenario, scenario.connections)
        progress(f"  heat: {server.name} ({server.setup}): {run.fault or f'{run.rate:,.0f}/s'}")
        return 0 if run.fault else run.rate

    return max(setups, key=rate)


def race(servers: Sequence[Server], scenario: Scenario, plan: Plan) -> Race:
    progress(scenario.title)
    entries = {
        name: Entry(_fastest((x for x in servers if x.name == name), scenario))
        for name in dict.fromkeys(server.name for server in servers)
    }
    order = list(entries.values())
    for _ in range(plan.rounds):
        for x in order:
            x.runs.append(drive(x.server, scenario.product, scenario.connections, plan.seconds))
        order.append(order.pop(0))
    for connections in scenario.sweep:
        for x in order:
            x.sweep[connections] = _short_run(x.server, scenario, connections)
    return Race(scenario, entries)


def rest(servers: Sequence[Server], when: str, seconds: int) -> list[Rest]:
    time.sleep(WIND_DOWN_SECONDS)
    before = [server.cpu_seconds() for server in servers]
    time.sleep(seconds)
    shares = [(x.cpu_seconds() - used) / seconds for x, used in zip(servers, before, strict=True)]
    return [Rest(x, when, x.resident_bytes(), y) for x, y in zip(servers, shares, strict=True)]
