"""The load test's results as Markdown."""

import io
import re
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import numpy as np
from numpy.typing import NDArray

from loadtest.machine import cpu_name
from loadtest.speed.chart import chart
from loadtest.speed.launch import CPUS, GEMMD, NAMES
from loadtest.speed.overload import PRIORITIES, Overload
from loadtest.speed.race import Plan, Race, Rest
from loadtest.table import Table, duration, megabytes

PAGE, CHART = "service.md", "service.svg"
GENERATED = re.compile(r"(?<=<!-- begin results -->\n).*(?=<!-- end results -->)", re.DOTALL)


@dataclass
class Results:
    plan: Plan
    queue: int
    races: list[Race] = field(default_factory=list)
    rests: list[Rest] = field(default_factory=list)
    overloads: list[Overload] = field(default_factory=list)

    @property
    def faults(self) -> list[str]:
        entries = (entry for race in self.races for entry in race.entries.values())
        return [x.fault for x in entries if x.fault] + [x.fault for x in self.overloads if x.fault]


def _section(title: str, columns: Sequence[str], lines: Iterable[Sequence[str]]) -> None:
    if rows := [[*line, *[""] * (len(columns) - len(line))] for line in lines]:
        print(f"\n{title}\n")
        table = Table({x: max(len(row[i]) for row in rows) for i, x in enumerate(columns)})
        for row in rows:
            table.add(*row)


def spread(figures: Sequence[float], form: str = "{:.2f}x") -> str:
    """The median over rounds, and the range."""
    middle, low, high = map(form.format, (median(figures), min(figures), max(figures)))
    return f"{middle} ({low} to {high})"


def _race_lines(races: Sequence[Race]) -> Iterable[list[str]]:
    for race in races:
        for index, (name, entry) in enumerate(race.entries.items()):
            head, run = (
                [race.scenario.title * (index == 0), name, entry.server.setup],
                entry.typical,
            )
            if run.fault:
                yield [*head, f"withheld: {run.fault}"]
                continue
            ratios = race.speed_ups(GEMMD, name) if name != GEMMD else []
            figures = [f"{run.rate:,.0f}", duration(run.p50), duration(run.p99)]
            yield [*head, *figures, megabytes(run.resident_bytes), spread(ratios) if ratios else ""]


def _rest_lines(results: Results) -> Iterable[list[str]]:
    raced = [entry.server for race in results.races for entry in race.entries.values()]
    for server in sorted(set(raced), key=lambda x: (NAMES.index(x.name), x.setup)):
        for x in (rest for rest in results.rests if rest.server == server):
            usage = [megabytes(x.resident_bytes), f"{x.cpu_share:.3%}"]
            yield [server.name, server.setup, x.when, *usage]


def _percentiles(rounds: Iterable[NDArray[np.float64]]) -> list[str]:
    samples = np.concatenate(list(rounds))
    return [duration(float(np.percentile(samples, x))) if samples.size else "" for x in (50, 99)]


def _overload_line(overload: Overload) -> list[str]:
    floods = overload.floods
    if overload.fault:
        return [overload.product.title, f"withheld: {overload.fault}"]
    return [
        overload.product.title,
        f"{median(x.peak for x in floods):,.0f}",
        f"{median(x.offered() for x in floods):,.0f}",
        f"{median(x.goodput() for x in floods):,.0f}",
        spread([x.goodput() / x.peak for x in floods], "{:.0%}"),
        *_percentiles(x.latencies(503) for x in floods),
        f"{median(x.generator_share for x in floods) / CPUS:.1%}",
    ]


def _priority_lines(overloads: Sequence[Overload]) -> Iterable[list[str]]:
    for overload in (x for x in overloads if not x.fault):
        for priority in PRIORITIES:
            good = sum(x.goodput(priority) for x in overload.floods)
            refused = sum(x.refused(priority) for x in overload.floods)
            yield [
                overload.product.title * (priority == PRIORITIES[0]),
                str(priority),
                f"{good / (good + refused or 1):.0%}",
                f"{good / (sum(x.goodput() for x in overload.floods) or 1):.0%}",
                *_percentiles(x.latencies(200, priority) for x in overload.floods),
            ]


def show(results: Results) -> None:
    plan = results.plan
    print(f"\nMeasured on {CPUS} cores of {cpu_name()}. Rounds: {plan.rounds} of {plan.seconds} s.")
    figures = ["Requests/s", "p50", "p99", "Resident", "gemmd's speed-up"]
    _section("## Speed", ["Scenario", "Server", "Setup", *figures], _race_lines(results.races))
    _section("## Idle", ["Server", "Setup", "When", "Resident", "CPU"], _rest_lines(results))
    _section(
        f"## Overload\n\nWith `--max-queue {results.queue}`:",
        ["Job", "Peak/s", "Offered/s", "Good/s", "Of the peak", "503 p50", "503 p99", "Generator"],
        map(_overload_line, results.overloads),
    )
    _section(
        "Good answers by priority:",
        ["Job", "Priority", "Of its answers", "Of all good answers", "p50", "p99"],
        _priority_lines(results.overloads),
    )


def has_markers(folder: Path) -> bool:
    page = folder / PAGE
    return page.is_file() and bool(GENERATED.search(page.read_text(encoding="utf-8")))


def write(results: Results, folder: Path) -> None:
    with redirect_stdout(io.StringIO()) as text:
        show(results)
        if swept := [race for race in results.races if race.scenario.sweep]:
            (folder / CHART).write_text(chart(swept), encoding="utf-8")
            print(f"\n## Latency against load\n\n![p50 and p99 against requests a second]({CHART})")
    page = (folder / PAGE).read_text(encoding="utf-8")
    (folder / PAGE).write_text(GENERATED.sub(lambda _: text.getvalue() + "\n", page), "utf-8")
