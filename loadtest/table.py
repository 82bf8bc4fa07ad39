"""Markdown tables and their cells, printed a line at a time so that a long run shows progress."""

from collections.abc import Mapping, Sequence
from statistics import median


class Table:
    def __init__(self, widths: Mapping[str, int]) -> None:
        """Prints the head, given each column's title and least width."""
        self._widths = [max(width, len(title)) for title, width in widths.items()]
        self.add(*widths)
        self.add(*("-" * width for width in self._widths))

    def add(self, *cells: str) -> None:
        padded = (cell.ljust(width) for cell, width in zip(cells, self._widths, strict=True))
        print("|", " | ".join(padded), "|", flush=True)


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.{3 if seconds < 1e-3 else 2}f} ms"


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.1f} µs" if seconds < 1e-4 else milliseconds(seconds)


def median_time(seconds: Sequence[float]) -> str:
    return milliseconds(median(seconds))


def megabytes(size: float) -> str:
    return f"{size / 1e6:.1f} MB"


def ratio_cells(above: Sequence[float], below: Sequence[float]) -> tuple[str, str]:
    """The median and the range of the ratios, round by round."""
    ratios = [x / y for x, y in zip(above, below, strict=True)]
    return f"{median(ratios):.2f}x", f"{min(ratios):.2f} to {max(ratios):.2f}"
