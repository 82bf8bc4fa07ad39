"""Times the engine turn about with its peers, and checks every result."""

import argparse
import re
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from loadtest.scoreboard.peers import Library
from loadtest.scoreboard.peers.gemmd import Gemmd
from loadtest.scoreboard.peers.onnx_runtime import OnnxRuntime
from loadtest.scoreboard.report import Report, Score
from loadtest.scoreboard.rows import ROWS, Problem, Row
from loadtest.scoreboard.timing import time_in_turns

PEERS = [OnnxRuntime]


def score(row: Row, gemmd: Library, peers: Sequence[Library], rounds: int) -> Score:
    problem = Problem(row)
    with ExitStack() as cleanup:
        (ours,) = gemmd.routes(problem, cleanup)
        if not problem.is_solved_by(ours.result()):
            sys.exit(f"{row.name}: gemmd's result is wrong")

        routes = []
        for route in (route for peer in peers for route in peer.routes(problem, cleanup)):
            if problem.is_solved_by(route.result()):
                routes.append(route)
            else:
                print(f"{row.name}: left out for a wrong result: {route.name}", file=sys.stderr)

        mine, *theirs = time_in_turns([route.run for route in (ours, *routes)], rounds)
    return Score(
        row, mine, {route.name: times for route, times in zip(routes, theirs, strict=True)}
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scoreboard", description=__doc__)
    parser.add_argument("--library", type=Path, required=True, help="the engine with its shim")
    parser.add_argument("--rows", default="", help="a regular expression that picks rows by name")
    parser.add_argument("--threads", type=int, default=2, help="for every library (default: 2)")
    parser.add_argument("--isa", help="for gemmd alone (default: the best there is)")
    parser.add_argument("--rounds", type=int, default=9, help="turns for each route (default: 9)")
    options = parser.parse_args()

    rows = [row for row in ROWS if re.search(options.rows, row.name)]
    if not rows:
        parser.error(f"--rows matches none of: {', '.join(row.name for row in ROWS)}")

    gemmd = Gemmd(options.library, options.threads, options.isa)
    peers: list[Library] = [peer(options.threads) for peer in PEERS]
    report = Report(options.threads, [gemmd.description, *(peer.description for peer in peers)])
    for row in rows:
        report.add(score(row, gemmd, peers, options.rounds))


if __name__ == "__main__":
    main()
