"""Scores rows in a process of its own, because libraries read their settings when loaded."""

import ctypes
import multiprocessing
import os
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

from loadtest.machine import foreign_seconds
from loadtest.scoreboard import report
from loadtest.scoreboard.ceilings import Ceilings
from loadtest.scoreboard.native import Support
from loadtest.scoreboard.peers import Library, Setting, UnavailableError
from loadtest.scoreboard.peers.gemmd import Gemmd
from loadtest.scoreboard.problem import Problem
from loadtest.scoreboard.race import Route, race
from loadtest.scoreboard.rows import INT8, Kind, Row
from loadtest.scoreboard.score import Score, Section, Times
from loadtest.timing import turns

BUSY_SHARE = 0.1
PEER_VARIABLES = ("OMP_", "KMP_", "MKL_", "ONEDNN_", "DNNL_", "OPENBLAS_", "GOTO_")


@dataclass(frozen=True)
class Plan:
    rows: Sequence[Row]
    peers: Sequence[str]
    rounds: int | None
    seconds: float
    verbose: bool


def _environment(setting: Setting) -> dict[str, str]:
    variables = {name: x for name, x in os.environ.items() if not name.startswith(PEER_VARIABLES)}
    variables.setdefault("GOMP_SPINCOUNT", "1000")  # as the service sets it
    # The peers' threads spin for about 1 ms: through their calls, but not into the next turn.
    variables |= {"KMP_BLOCKTIME": "1", "OPENBLAS_THREAD_TIMEOUT": "22"}
    variables["OMP_NUM_THREADS"] = str(setting.threads)
    variables["MKL_THREADING_LAYER"] = "INTEL"  # it would switch to GNU on seeing libgomp
    if setting.holds_to_avx2:
        variables |= {
            "MKL_ENABLE_INSTRUCTIONS": "AVX2",
            "ONEDNN_MAX_CPU_ISA": "AVX2",
            "OPENBLAS_CORETYPE": "Haswell",
        }
    # oneDNN may need a newer libstdc++ than the system's, which numpy would load first.
    if (runtime := setting.onednn / "lib/libstdc++.so.6").exists():
        variables["LD_PRELOAD"] = f"{runtime} {variables.get('LD_PRELOAD', '')}"
    return variables


def _times(route: Route) -> Times:
    return Times(route.name, route.times)


class Board:
    def __init__(self, setting: Setting, plan: Plan) -> None:
        self._setting, self._plan = setting, plan
        # The engine binds to libgomp. Whatever is loaded after it gets Intel's OpenMP, so that
        # the engine's short spinning does not slow a peer.
        self._gemmd = Gemmd(setting)
        if (openmp := Path(sys.prefix, "lib/libiomp5.so")).exists():
            ctypes.CDLL(str(openmp), ctypes.RTLD_GLOBAL)
        self._support = Support(setting.libraries / "libsupport.so", setting.threads)
        self._ceilings = Ceilings(self._support, self._gemmd.isa)
        self._notes = [f"Ceilings: {self._ceilings.description}."]
        self._wrong: dict[str, int] = defaultdict(int)
        self._seen: set[str] = set()
        self._peers: list[Library] = []
        for name in plan.peers if any(row.has_peers for row in plan.rows) else ():
            try:
                module = import_module(f"loadtest.scoreboard.peers.{name}")
                self._peers.append(module.Peer(setting, self._support))
            except UnavailableError as reason:
                self._notes.append(f"Skipped {name}: {reason}.")
        if self._peers:
            self._notes.insert(0, f"Peers: {', '.join(x.description for x in self._peers)}.")

    def _own_routes(self, problem: Problem, cleanup: ExitStack) -> list[Route]:
        """What the row times, then any route of ours that it is compared with."""
        kind, threads = problem.row.kind, self._setting.threads
        variants = {"gemmd": (threads, kind == Kind.FUSED)}
        if kind == Kind.FUSED:
            variants["gemmd, bare product"] = threads, False
        if kind == Kind.SCALING:
            variants["gemmd, 1 thread"] = 1, False
        return [
            self._gemmd.route(name, self._gemmd.call(problem, cleanup, *x), problem, self._support)
            for name, x in variants.items()
        ]

    def _checked_routes(self, problem: Problem, cleanup: ExitStack) -> list[Route]:
        own = self._own_routes(problem, cleanup)
        peers = self._peers if problem.row.has_peers else []
        theirs = [route for peer in peers for route in peer.routes(problem, cleanup)]
        kept = []
        for route in turns(own + theirs, 0):
            problem.result.view("u1").fill(0)
            if route.name not in self._seen:  # a library's first call may load its kernels
                self._seen.add(route.name)
                route.time(1)
            route.time(1)
            if route.fetch:
                route.fetch()
            if problem.is_solved(bare=route is not own[0]):
                kept.append(route)
            elif route in own:
                raise RuntimeError(f"{problem.row.name}: the result of {route.name} is wrong")
            elif problem.row.format == INT8:
                route.group, route.is_right = "inexact", False
                kept.append(route)
            else:
                self._wrong[route.name] += 1
        return kept

    def _score(self, row: Row) -> Score:
        problem, plan = Problem(row), self._plan
        with ExitStack() as cleanup:
            ours, *rivals = self._checked_routes(problem, cleanup)
            probes = list(self._ceilings.routes(problem))
            finishers = race([ours, *rivals, *probes], plan.rounds, plan.seconds)
        if plan.verbose:
            report.print_routes([ours, *rivals, *probes])
        rivals = [rival for rival in rivals if rival in finishers]
        inexact = (_times(rival) for rival in rivals if not rival.is_right)
        return Score(
            row,
            self._setting.threads,
            self._setting.holds_to_avx2,
            _times(ours),
            [_times(rival) for rival in rivals if rival.is_right],
            min(inexact, key=lambda times: times.median, default=None),
            self._ceilings.binding(problem, probes),
        )

    def _remark(self, note: str) -> None:
        self._notes.append(note)
        print(f"\n{note}", flush=True)

    def run(self) -> Section:
        threads = self._setting.threads
        title = f"{threads} thread{'s' if threads > 1 else ''}, {self._gemmd.isa}"
        section = Section(title, self._notes, [])
        table = report.start_section(section)
        start, foreign = time.perf_counter(), foreign_seconds()
        for row in self._plan.rows:
            if row.kind != Kind.SCALING or threads > 1:
                section.scores.append(self._score(row))
                table.add(*report.cells(section.scores[-1]))
        report.print_means(section.scores)
        share = (foreign_seconds() - foreign) / (time.perf_counter() - start)
        if share > BUSY_SHARE:
            self._remark(f"Other processes took {share:.0%} of the CPUs: these times are unsound.")
        if self._wrong:
            routes = "; ".join(f"{name} in {count}" for name, count in self._wrong.items())
            self._remark(f"Rows in which a route was wrong, and left out: {routes}.")
        return section


def _run(setting: Setting, plan: Plan) -> Section:
    return Board(setting, plan).run()


def run_in_process(setting: Setting, plan: Plan) -> Section:
    """The process inherits its variables, and as many CPUs as it has threads."""
    cpus = os.sched_getaffinity(0)
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, _environment(setting), clear=True))
        stack.callback(os.sched_setaffinity, 0, cpus)
        os.sched_setaffinity(0, sorted(cpus)[-setting.threads :])
        pool = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
        return pool.submit(_run, setting, plan).result()
