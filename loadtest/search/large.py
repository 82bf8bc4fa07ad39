"""Loads a large float16 collection, restarts gemmd, and times queries beside a fifth of it."""

import argparse
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from loadtest.machine import cpu_name
from loadtest.postgres import running_postgres, url_of
from loadtest.process import cpu_seconds, resident_bytes
from loadtest.search import collection
from loadtest.search.contenders import ROUNDING
from loadtest.search.corpus import QUERIES, QUERY_COUNTS, WIDTH, Corpus
from loadtest.service import Client, running_gemmd
from loadtest.table import Table, median_time, megabytes, ratio_cells
from loadtest.timing import time_in_turns

# The server gives its spare memory back once it has been idle for a moment.
SETTLING_SECONDS = 3
SHARE = 5


def report_memory(process: int, corpus: Corpus) -> None:
    time.sleep(SETTLING_SECONDS)
    size = resident_bytes(process)
    print(f"  resident: {megabytes(size)}, {size / corpus.vectors.nbytes:.2f}x the vectors")


def time_growth(client: Client, corpus: Corpus, rounds: int) -> None:
    rows = len(corpus.vectors)
    collection.load(client.port, "small", corpus.vectors[: rows // SHARE], "float16")
    columns = [f"{rows // SHARE:,} points", f"{rows:,} points", "Growth", "Over the rounds"]
    table = Table(dict.fromkeys(["Queries", *columns], 7))
    for count in QUERY_COUNTS:
        runs = [partial(collection.search, client, n, QUERIES[:count]) for n in ("small", "large")]
        corpus.check("gemmd", runs[1](), ROUNDING)
        short, long = time_in_turns(runs, rounds)
        table.add(str(count), median_time(short), median_time(long), *ratio_cells(long, short))


def measure(binary: Path, flags: list[str], corpus: Corpus, rounds: int) -> None:
    with running_gemmd(binary, *flags) as (port, process):
        start = time.perf_counter()
        collection.load(port, "large", corpus.vectors, "float16")
        seconds = time.perf_counter() - start
        print(f"Loaded in {seconds:.1f} s, {len(corpus.vectors) / seconds:,.0f} points a second")
        print(f"  gemmd's CPU time: {cpu_seconds(process):.1f} s")
        report_memory(process, corpus)
    start = time.perf_counter()
    with running_gemmd(binary, *flags) as (port, process), closing(Client(port)) as client:
        print(f"Ready {time.perf_counter() - start:.1f} s after a restart")
        report_memory(process, corpus)
        print()
        time_growth(client, corpus, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="the gemmd to start")
    parser.add_argument("--rows", type=int, default=1_000_000, help="default: 1000000")
    parser.add_argument("--rounds", type=int, default=9, help="turns for each (default: 9)")
    parser.add_argument("--postgresql", action="store_true", help="in place of SQLite")
    options = parser.parse_args()

    store = "PostgreSQL" if options.postgresql else "SQLite"
    print(f"\n{cpu_name()}: {options.rows:,} x {WIDTH} float16, in {store}\n")
    with ExitStack() as stack:
        if options.postgresql:
            flag = f"--database={url_of(stack.enter_context(running_postgres()))}"
        else:
            # Beside the binary, since /tmp may be held in memory.
            flag = (
                f"--data-dir={stack.enter_context(TemporaryDirectory(dir=options.binary.parent))}"
            )
        measure(
            options.binary, [flag, "--idle-timeout-s=3600"], Corpus(options.rows), options.rounds
        )


if __name__ == "__main__":
    main()
