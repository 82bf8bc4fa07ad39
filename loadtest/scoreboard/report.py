"""The board as Markdown."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from loadtest.machine import cpu_name
from loadtest.scoreboard.chart import chart
from loadtest.scoreboard.goals import GOALS, Goal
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
    share = f"{score.over(score.ceiling):.0%} {score.ceiling.name}" if score.ceiling else ""
    return [score.row.name, duration(score.ours.median), *peer, share, _over_onnx_runtime(score)]


def print_routes(routes: Sequence[Route]) -> None:
    for route in routes:
        best = duration(route.least * route.scale)
        print(f"    {route.name}: {best} at best, {len(route.times)} rounds", file=sys.stderr)


def _verdict(goal: Goal, scores: Sequence[Score]) -> list[str]:
    figures = goal.figures(scores)
    if not figures:
        return ["", "not run", "", ""]
    measured = goal.summary([figure for figure, _ in figures])
    reached = sum(figure >= goal.least for figure, _ in figures)
    rows = (f"{x.row.name}, threads: {x.threads}" for figure, x in figures if figure == measured)
    verdict = "met" if measured >= goal.least else "missed"
    return [goal.text(measured), verdict, f"{reached} of {len(figures)}", next(rows, "")]


def print_goals(scores: Sequence[Score]) -> None:
    print("\n## Goals\n")
    widths = {"Goal": 56, "At least": 0, "Measured": 0, "Verdict": 0, "Rows there": 0}
    table = Table(widths | {"Deciding row": 45})
    for goal in GOALS:
        table.add(goal.title, goal.text(goal.least), *_verdict(goal, scores))


def write(sections: Sequence[Section], folder: Path) -> None:
    scores = [score for section in sections for score in section.scores]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "scoreboard.svg").write_text(chart(scores), encoding="utf-8")
    with (folder / "scoreboard.md").open("w", encoding="utf-8") as file, redirect_stdout(file):
        print(f"# Scoreboard\n\nMeasured by `make bench-engine` on {cpu_name()}.")
        print("[Performance](performance.md) has the method.\n")
        print("![gemmd's speed over the best peer of each row](scoreboard.svg)")
        print_goals(scores)
        for section in sections:
            table = start_section(section)
            for score in section.scores:
                table.add(*cells(score))
