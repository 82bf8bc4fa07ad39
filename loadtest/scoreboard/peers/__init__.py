"""The libraries on the board, one module each, and what the board asks of them."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from loadtest.scoreboard.native import Support
from loadtest.scoreboard.problem import Problem
from loadtest.scoreboard.race import Route

PEERS = ["mkl", "onednn", "onnx_runtime", "openblas"]  # modules that each have a class Peer


@dataclass(frozen=True)
class Setting:
    """What holds for one process, since libraries read it only once."""

    threads: int
    isa: str | None  # None: the best there is
    libraries: Path  # has libshim.so and libsupport.so
    onednn: Path

    @property
    def holds_to_avx2(self) -> bool:
        return self.isa is not None and self.isa.startswith("avx2")


class UnavailableError(Exception):
    """Says why a peer cannot take part."""


class Library(Protocol):
    description: str  # with its version

    def __init__(self, setting: Setting, support: Support) -> None: ...

    def routes(self, problem: Problem, cleanup: ExitStack) -> Iterator[Route]:
        """Every route that might be the library's fastest; none if it cannot solve the problem."""
