"""The board as SVG: a line for each family of rows, and on it a dot for each row."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from loadtest import svg
from loadtest.scoreboard.score import Score

WIDTH, LEFT, RIGHT, TOP, BOTTOM, LINE = 820, 210, 790, 70, 36, 26
TICKS = [0.25, 0.5, 1, 2, 4, 8]


def _x(ratio: float) -> float:
    share = math.log(ratio / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])
    return LEFT + (RIGHT - LEFT) * min(max(share, 0), 1)


def _series(score: Score) -> str:
    threads = f"{score.threads} thread{'s' if score.threads > 1 else ''}"
    return threads + (", AVX2" if score.held_to_avx2 else "")


def _axis(bottom: int) -> Iterator[str]:
    for tick in TICKS:
        x, style = _x(tick), "even" if tick == 1 else "grid"
        yield f'<path class="{style}" d="M{x:.0f} {TOP}V{bottom}"/>'
        sign = {TICKS[0]: "≤ ", TICKS[-1]: "≥ "}.get(tick, "")
        yield svg.text(x, bottom + 20, f"{sign}{tick}x", "middle")


def chart(scores: Sequence[Score]) -> str:
    families = defaultdict(list)
    for score in scores:
        if score.row.has_peers and score.best():
            families[score.row.family].append((score, score.over_fastest))
    series = list(dict.fromkeys(map(_series, scores)))
    bottom = TOP + LINE * len(families)

    parts = [
        svg.text(
            16, 26, "gemmd's speed over the fastest peer, even an inexact one. Each dot is a shape."
        ),
    ]
    for index, name in enumerate(series):
        x = LEFT + 145 * index
        parts += [svg.dot(x, 50, index, name), svg.text(x + 10, 54, name)]
    for y in range(TOP, bottom, 2 * LINE):
        parts.append(f'<rect class="band" x="8" y="{y}" width="{WIDTH - 16}" height="{LINE}"/>')
    parts += _axis(bottom)
    for line, (family, members) in enumerate(families.items()):
        top = TOP + LINE * line
        parts.append(svg.text(16, top + LINE / 2 + 4, family))
        for score, ratio in members:
            index = series.index(_series(score))
            height_in_line = LINE * (index + 1) / (len(series) + 1)
            title = f"{score.row.name}: {ratio:.2f}x"
            parts.append(svg.dot(_x(ratio), top + height_in_line, index, title))
    return svg.document(WIDTH, bottom + BOTTOM, parts)
