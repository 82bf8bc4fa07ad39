"""The board as a table."""

import platform
import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from loadtest.scoreboard.rows import Row
from loadtest.table import Table, milliseconds


@dataclass(frozen=True)
class Score:
    """The seconds of each round, for us and for each of the peers' routes."""

    row: Row
    ours: Sequence[float]
    peers: Mapping[str, Sequence[float]]


def cpu_name() -> str:
    match = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1] if match else platform.machine()


class Report:
    def __init__(self, threads: int, libraries: Sequence[str]) -> None:
        print(f"\n{cpu_name()}, {threads} threads: {', '.join(libraries)}\n")
        self._table = Table(
            {
                "Row (M x N x K)": 26,
                "gemmd": 9,
                "GOP/s": 0,
                "Best peer": 9,
                "Its route": 26,
                "Speed-up": 0,
                "Over the rounds": 0,
            }
        )

    def add(self, score: Score) -> None:
        ours = statistics.median(score.ours)
        cells = [score.row.name, milliseconds(ours), f"{score.row.operations / ours / 1e9:.0f}"]
        if not score.peers:
            self._table.add(*cells, "none", "", "", "")
            return
        route, times = min(score.peers.items(), key=lambda item: statistics.median(item[1]))
        ratios = [theirs / mine for theirs, mine in zip(times, score.ours, strict=True)]
        self._table.add(
            *cells,
            milliseconds(statistics.median(times)),
            route,
            f"{statistics.median(ratios):.2f}x",
            f"{min(ratios):.2f} to {max(ratios):.2f}",
        )
