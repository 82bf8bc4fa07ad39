"""Brings a dense problem to the dtypes that a library multiplies, and its result back."""

from loadtest.scoreboard.native import Call, Support
from loadtest.scoreboard.problem import Array, Problem, blank
from loadtest.scoreboard.race import Route

ALL_FP32 = ("float32", "float32", "float32")


def stored_as(dtype: str, problem: Problem, support: Support) -> Array:
    """The weights, converted outside the timing."""
    weights = problem.b

    def convert() -> Array:
        converted = blank(weights.data.shape, dtype)
        support.run(*support.conversion(weights.data, converted))
        return converted

    return weights.data if weights.data.dtype.name == dtype else weights.form(dtype, convert)


class Staging:
    """The library computes c = a @ b. Conversions are timed, except that of stored weights."""

    def __init__(self, problem: Problem, support: Support, dtypes: tuple[str, str, str]) -> None:
        self._support = support
        self.weights = problem.b
        self._before: list[Call] = []
        self._after: list[Call] = []
        self.a, self.b, self.c = problem.a, stored_as(dtypes[1], problem, support), problem.result
        if dtypes[0] != self.a.dtype.name:
            self.a = blank(self.a.shape, dtypes[0])
            self._before.append(support.conversion(problem.a, self.a))
        if self.b is not problem.b.data and not problem.row.stored:
            self._before.append(support.conversion(problem.b.data, self.b))
        if dtypes[2] != self.c.dtype.name:
            self.c = blank(self.c.shape, dtypes[2])
            self._after.append(support.conversion(self.c, problem.result))

    def route(self, name: str, *call: object) -> Route:
        return Route(name, self._support.repeater(*self._before, call, *self._after))
