"""Latency against load as SVG: a panel for each product, and in it two lines for each server."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from loadtest import svg
from loadtest.speed.launch import NAMES
from loadtest.speed.race import Race
from loadtest.speed.wrk import Run

PANEL, LEFT, RIGHT, TOP, BOTTOM, HEIGHT = 300, 62, 22, 96, 336, 390
TITLE = "Latency against load, on log scales. Each dot is a number of connections."


@dataclass(frozen=True)
class Axis:
    """Logarithmic, over whole powers of ten."""

    powers: range
    start: float
    end: float

    @staticmethod
    def spanning(values: Sequence[float], start: float, end: float) -> "Axis":
        low, high = (math.floor(math.log10(value)) for value in (min(values), max(values)))
        return Axis(range(low, high + 2), start, end)

    def place(self, value: float) -> float:
        share = (math.log10(value) - self.powers[0]) / (len(self.powers) - 1)
        return self.start + (self.end - self.start) * share


def _grid(rates: Axis, times: Axis) -> Iterator[str]:
    for power in rates.powers:
        x = rates.place(10**power)
        yield f'<path class="grid" d="M{x:.0f} {TOP}V{BOTTOM}"/>'
        label = f"{10 ** (power % 3)}{['', 'k', 'M'][power // 3]}" if power >= 0 else f"{10**power}"
        yield svg.text(x, BOTTOM + 18, label, "middle")
    for power in times.powers:
        y = times.place(10**power)
        yield f'<path class="grid" d="M{rates.start} {y:.0f}H{rates.end}"/>'
        label = f"{10 ** (power % 3)} {['µs', 'ms', 's'][power // 3 + 2]}"
        yield svg.text(rates.start - 6, y + 4, label, "end")


def _line(points: Sequence[tuple[float, float]], series: int, dashed: bool) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    stroke = 'stroke-dasharray="4 3"' if dashed else 'stroke-width="2"'
    return f'<polyline points="{path}" fill="none" stroke="{svg.COLOURS[series]}" {stroke}/>'


def _curves(race: Race) -> dict[str, list[tuple[int, Run]]]:
    return {
        name: sorted({**entry.sweep, race.scenario.connections: entry.typical}.items())
        for name, entry in race.entries.items()
    }


def _panel(race: Race, left: int) -> Iterator[str]:
    curves = _curves(race)
    runs = [run for curve in curves.values() for _, run in curve]
    rates = Axis.spanning([run.rate for run in runs], left + LEFT, left + PANEL - RIGHT)
    times = Axis.spanning([x for run in runs for x in (run.p50, run.p99)], BOTTOM, TOP)
    middle = (rates.start + rates.end) / 2
    yield svg.text(middle, TOP - 12, race.scenario.product.title, "middle")
    yield svg.text(middle, BOTTOM + 38, "requests a second", "middle")
    yield from _grid(rates, times)
    for name, curve in curves.items():
        series = NAMES.index(name)
        medians = [(rates.place(run.rate), times.place(run.p50)) for _, run in curve]
        yield _line([(rates.place(x.rate), times.place(x.p99)) for _, x in curve], series, True)
        yield _line(medians, series, False)
        for (x, y), (connections, run) in zip(medians, curve, strict=True):
            yield svg.dot(x, y, series, f"{name}, connections: {connections}, {run.rate:,.0f}/s")


def chart(races: Sequence[Race]) -> str:
    parts = [svg.text(16, 26, TITLE)]
    x = 20
    for name in races[0].entries:
        parts += [svg.dot(x, 50, NAMES.index(name), name), svg.text(x + 10, 54, name)]
        x += 40 + 7 * len(name)
    parts.append(svg.text(x, 54, "solid: p50, dashed: p99"))
    for index, race in enumerate(races):
        parts += _panel(race, PANEL * index)
    return svg.document(PANEL * max(len(races), 2), HEIGHT, parts)
