"""Draws the benchmarks' first table as the README's chart: python3 -m loadtest.headlines"""

import re
from pathlib import Path

from loadtest import svg

FOLDER = Path(__file__).parents[1] / "docs/benchmarks"
CHART = FOLDER / "headlines.svg"
ROW = re.compile(r"^\| \[(.*?)\]\(.*?\) \| (.*?) \| ([\d.]+)x \|$", re.MULTILINE)
WIDTH, LEFT, RIGHT, TOP, LINE = 820, 300, 600, 44, 26


def chart() -> str:
    rows = ROW.findall((FOLDER / "README.md").read_text(encoding="utf-8"))
    unit = (RIGHT - LEFT) / max(float(ratio) for _, _, ratio in rows)
    bottom = TOP + LINE * len(rows)
    parts = [svg.text(16, 26, "gemmd's speed over its peers. The line is level with them.")]
    for line, (work, peer, ratio) in enumerate(rows):
        y, length = TOP + LINE * line, unit * float(ratio)
        colour = svg.COLOURS[float(ratio) < 1]
        parts += [
            svg.text(16, y + 17, work),
            f'<rect x="{LEFT}" y="{y + 4}" width="{length:.0f}" height="18" fill="{colour}"/>',
            svg.text(LEFT + max(length, unit) + 8, y + 17, f"{ratio}x {peer}"),
        ]
    parts.append(f'<path class="even" d="M{LEFT + unit:.0f} {TOP}V{bottom}"/>')
    return svg.document(WIDTH, bottom + 14, parts)


if __name__ == "__main__":
    CHART.write_text(chart(), encoding="utf-8")
