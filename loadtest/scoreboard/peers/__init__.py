"""The libraries on the board, one module each, and what the board asks of them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Protocol

from loadtest.scoreboard.rows import Array, Problem


@dataclass(frozen=True)
class Route:
    """One way in which a library solves a problem, with all its preparation done."""

    name: str
    run: Callable[[], object]  # what is timed
    result: Callable[[], Array]  # runs once, for checking


class Library(Protocol):
    description: str  # with its version

    def routes(self, problem: Problem, cleanup: ExitStack) -> Iterator[Route]:
        """Every route that might be the library's fastest; none if it cannot solve the problem."""
