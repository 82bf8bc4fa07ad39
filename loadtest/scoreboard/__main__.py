"""Times the engine turn about with its peers and the machine's ceilings, and checks results."""

import argparse
import os
import re
import sys
from pathlib import Path

from loadtest.machine import cpu_name
from loadtest.scoreboard import report
from loadtest.scoreboard.board import Plan, run_in_process
from loadtest.scoreboard.peers import PEERS, Setting
from loadtest.scoreboard.rows import all_rows


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scoreboard", description=__doc__)
    add = parser.add_argument
    add("--libraries", type=Path, required=True, help="the folder of libshim.so and libsupport.so")
    add("--onednn", type=Path, required=True, help="the prefix under which oneDNN is installed")
    add("--rows", default="", help="a regular expression that picks rows by name")
    add("--list", action="store_true", help="print the names of those rows and stop")
    add("--threads", type=int, nargs="+", help="for every library (default: 1 2)")
    add("--isa", nargs="+", default=["best"], help="avx2 holds the peers too (default: best)")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="(default: all)")
    add("--rounds", type=int, help="the least for each row (default: 5, or 3 if it is slow)")
    add("--seconds", type=float, default=0.2, help="the least for each row (default: 0.2)")
    add("--verbose", action="store_true", help="show every route's best time")
    add("--write", type=Path, metavar="FOLDER", help="put scoreboard.csv and scoreboard.svg there")
    return parser


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    try:
        rows = [row for row in all_rows() if re.search(options.rows, row.name)]
    except re.error as error:
        parser.error(f"--rows is not a regular expression: {error}")
    if not rows:
        parser.error("--rows matches no row: --list without --rows shows their names")
    if options.list:
        print(*(row.name for row in rows), sep="\n")
        return
    cpus = len(os.sched_getaffinity(0))
    counts = options.threads or [1, 2][:cpus]
    if not all(1 <= threads <= cpus for threads in counts):
        parser.error(f"--threads must be from 1 to {cpus}, the CPUs that this process may use")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")

    print(f"\n{cpu_name()}", flush=True)
    plan = Plan(rows, options.peers, options.rounds, options.seconds, options.verbose)
    paths = options.libraries.resolve(), options.onednn.resolve()
    try:
        sections = [
            run_in_process(Setting(threads, None if isa == "best" else isa, *paths), plan)
            for isa in options.isa
            for threads in counts
        ]
    except RuntimeError as error:
        sys.exit(f"scoreboard: {error}")
    if options.write:
        report.write(sections, options.write)


if __name__ == "__main__":
    main()
