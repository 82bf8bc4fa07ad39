"""Times text models from text to vector. docs/benchmarks/text.md has the method of each part."""

import argparse
import os
from pathlib import Path

from loadtest.machine import cpu_name
from loadtest.networks import peer_versions
from loadtest.text.encoders import MODELS, Setup
from loadtest.text.race import compare_formats, race
from loadtest.text.served import measure_service, serve_many

PARTS = ["race", "formats", "service", "clients"]
DTYPES = ["fp32", "int8"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--binary", type=Path, required=True, help="the gemmd to start")
    add("--support", type=Path, required=True, help="the library that finds the FMA peak")
    add("--exports", type=Path, required=True, help="where the exported files are")
    add("--infinity", type=Path, required=True, help="its program, which may be absent")
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    add("--models", nargs="+", choices=MODELS, default=[*MODELS], help="to race (default: all)")
    add("--dtypes", nargs="+", choices=DTYPES, default=DTYPES, help="to race (default: both)")
    add("--paragraphs", type=int, default=128, help="a corpus has 16 times as many (default: 128)")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: all CPUs")
    add("--rounds", type=int, default=5, help="default: 5")
    add("--seconds", type=int, default=5, help="of each run with many clients (default: 5)")
    add("--flags", default="", help="more for gemmd, such as --flags='--max-batch-tokens 512'")
    given = parser.parse_args()

    setup = Setup(given.binary, given.flags.split(), given.exports, given.threads, given.rounds)
    print(f"\n{cpu_name()}, {setup.threads} threads, {peer_versions()}")
    if "race" in given.parts:
        race(setup, given.models, given.dtypes, given.paragraphs, given.support)
    if "formats" in given.parts:
        compare_formats(setup, given.models[0], given.paragraphs)
    if "service" in given.parts:
        measure_service(setup, 16 * given.paragraphs)
    if "clients" in given.parts:
        serve_many(setup, given.infinity, given.seconds)


if __name__ == "__main__":
    main()
