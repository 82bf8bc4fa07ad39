"""The board as tables."""

import csv
import statistics
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from loadtest.machine import cpu_name
from loadtest.scoreboard.chart import chart
from loadtest.scoreboard.race import Route
from loadtest.scoreboard.score import Score, Section
from loadtest.table import Table, duration

COLUMNS = {
    "Row (M x N x K)": 38,
    "gemmd": 9,
    "Best peer": 9,
    "Its route": 27,
    "Speed-up": 0,
    "Range": 12,
    "Share of ceiling": 22,
    "Over ORT": 25,
    "Over an inexact peer": 30,
}


def start_section(section: Section) -> Table:
    print(f"\n## {section.title}\n", *(f"- {note}" for note in section.notes), "", sep="\n")
    return Table(COLUMNS)


def _over_onnx_runtime(score: Score) -> str:
    kinds = ["4-bit", "2-bit"] if score.row.format.block else [""]
    figures = {kind: score.over(score.best(f"ORT {kind}")) for kind in kinds}
    return ", ".join(f"{figure:.2f}x {kind}".strip() for kind, figure in figures.items() if figure)


def cells(score: Score) -> list[str]:
    peer = ["", "", "", ""]
    if best := score.best():
        ratios = score.ratios(best)
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        peer = [duration(best.median), best.name, f"{score.over(best):.2f}x", spread]
    share = f"{score.share:.0%} {score.ceiling.record.name}" if score.ceiling else ""
    inexact = f"{score.over(score.inexact):.2f}x {score.inexact.name}" if score.inexact else ""
    own = [score.row.name, duration(score.ours.median)]
    return [*own, *peer, share, _over_onnx_runtime(score), inexact]


def print_routes(routes: Sequence[Route]) -> None:
    for route in routes:
        best = duration(route.least * route.scale)
        print(f"    {route.name}: {best} at best, {len(route.times)} rounds", file=sys.stderr)


def _spread(ratios: Sequence[float]) -> str:
    return f"{statistics.geometric_mean(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"


def print_means(scores: Sequence[Score]) -> None:
    """One for each dtype, since a mean over all would hide the weak behind the strong."""
    families = defaultdict(list)
    for score in scores:
        if score.row.has_peers and score.best():
            families[score.row.family].append(score)
    print()
    table = Table({"Geometric means": 30, "Over the best peer": 24, "Inexact peers too": 24})
    for family, members in families.items():
        exact = [score.over(score.best()) or 0 for score in members]
        either = [score.over_fastest for score in members]
        table.add(family, _spread(exact), _spread(either) if either != exact else "")


def write(sections: Sequence[Section], folder: Path) -> None:
    scores = [score for section in sections for score in section.scores]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "scoreboard.svg").write_text(chart(scores), encoding="utf-8")
    with (folder / "scoreboard.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["CPU", "Threads and ISA", *COLUMNS])
        for section in sections:
            writer.writerows([cpu_name(), section.title, *cells(x)] for x in section.scores)
