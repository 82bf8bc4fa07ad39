"""Markdown tables, printed a line at a time so that a long run shows its progress."""

from collections.abc import Mapping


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
