"""Loads gemmd turn about with its peers, watches them idle, and then overloads gemmd."""

import argparse
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from loadtest.speed import launch, report
from loadtest.speed.overload import overload
from loadtest.speed.race import Plan, race, rest
from loadtest.speed.scenarios import OVERLOADS, SCENARIOS

SERVERS = {name.lower(): name for name in launch.NAMES}


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="loadtest", description=__doc__)
    add, every = parser.add_argument, [*SCENARIOS, *OVERLOADS]
    add("--binary", type=Path, required=True, help="the gemmd to start")
    add("--generator", type=Path, required=True, help="the program built from open_loop.c")
    add("--triton", type=Path, help="a virtual environment that holds nvidia-pytriton")
    add("--scenarios", nargs="+", choices=every, default=every, help="(default: all)")
    add("--servers", nargs="+", choices=SERVERS, help="(default: all that are installed)")
    add("--seconds", type=int, default=2, help="of each run (default: 2)")
    add("--rounds", type=int, default=4, help="(default: 4)")
    add("--max-queue", type=int, default=256, help="gemmd's under overload (default: 256)")
    add("--write", type=Path, metavar="FOLDER", help=f"renew {report.PAGE} and its chart there")
    options = parser.parse_args()
    if min(options.seconds, options.rounds, options.max_queue) < 1:
        parser.error("--seconds, --rounds and --max-queue must be at least 1")
    if "triton" in (options.servers or []) and not options.triton:
        parser.error("Triton is not installed: run make with TRITON=1")
    if options.write and not report.has_markers(options.write):
        parser.error(f"--write needs a folder whose {report.PAGE} has the markers for results")
    options.servers = [SERVERS[name] for name in options.servers or SERVERS]
    return options


def _compare(options: argparse.Namespace, results: report.Results) -> None:
    scenarios = [x for name, x in SCENARIOS.items() if name in options.scenarios]
    if not scenarios:
        return
    tensors = {name: y for x in scenarios for name, y in x.product.stored_tensors.items()}
    plan = results.plan
    with ExitStack() as stack:
        wanted = launch.GEMMD in options.servers
        ours = [stack.enter_context(launch.gemmd(options.binary))] if wanted else []
        servers = ours + stack.enter_context(launch.peers(options.servers, tensors, options.triton))
        results.rests += rest(servers, "after start", plan.seconds)
        with ExitStack() as weights:
            for server in ours:
                weights.enter_context(launch.holding(server, tensors))
            results.races += [race(servers, scenario, plan) for scenario in scenarios]
            results.rests += rest(servers, "after load", plan.seconds)
        results.rests += rest(ours, "after load, with nothing stored", plan.seconds)


def main() -> None:
    options = _options()
    results = report.Results(Plan(options.rounds, options.seconds), options.max_queue)
    try:
        _compare(options, results)
        results.overloads += [
            overload(options.binary, options.generator, product, results.queue, results.plan)
            for name, product in OVERLOADS.items()
            if name in options.scenarios and launch.GEMMD in options.servers
        ]
    except (OSError, RuntimeError, subprocess.SubprocessError) as error:
        sys.exit(f"loadtest: {error}")
    report.show(results)
    if results.faults:
        sys.exit(f"loadtest: these runs had errors, so nothing is written: {results.faults}")
    if options.write:
        report.write(results, options.write)


if __name__ == "__main__":
    main()
