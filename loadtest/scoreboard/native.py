"""Calls into C libraries that are prepared once and repeated by support/calls.c."""

import ctypes
from collections.abc import Callable
from ctypes import c_float, c_size_t, c_ssize_t, c_void_p
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from loadtest.scoreboard.problem import Array

Repeat = Callable[[int], object]  # does its work so many times
Call = tuple[Any, ...]  # a C function, then its arguments: ints, floats and arrays


class _Call(ctypes.Structure):
    _fields_ = (("function", c_void_p), ("reals", c_float * 2), ("words", c_ssize_t * 16))


def _prepare(function: Any, *arguments: int | float | Array) -> _Call:
    reals = [x for x in arguments if isinstance(x, float)]
    words = [
        x.ctypes.data if isinstance(x, np.ndarray) else x
        for x in arguments
        if not isinstance(x, float)
    ]
    return _Call(ctypes.cast(function, c_void_p), tuple(reals), tuple(words))


def declare(library: ctypes.CDLL, signatures: dict[str, tuple[Any, ...]]) -> ctypes.CDLL:
    """A signature is a function's result, then its parameters."""
    for name, (result, *parameters) in signatures.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, parameters
    return library


class Support:
    """The library built from support/."""

    def __init__(self, path: Path, threads: int) -> None:
        signatures = {"repeat_calls": (None, c_void_p, c_size_t, c_size_t)}
        self.library = declare(ctypes.CDLL(str(path)), signatures)
        self.threads = threads
        self.converts = hasattr(self.library, "int8_to_int16")  # only on x86-64

    def repeater(self, *calls: Call) -> Repeat:
        prepared: Any = (_Call * len(calls))(*(_prepare(*call) for call in calls))
        prepared.arrays = calls  # the structures only point at them
        return partial(self.library.repeat_calls, prepared, len(calls))

    def run(self, *call: Any) -> None:
        self.repeater(call)(1)

    def conversion(self, source: Array, target: Array, threads: int | None = None) -> Call:
        """Both arrays come from problem.blank, which leaves room for whole vectors."""
        function = getattr(self.library, f"{source.dtype.name}_to_{target.dtype.name}")
        return (function, source, target, source.nbytes, threads or self.threads)
