"""Times exact top-10 search over HTTP beside numpy and faiss, and then with filters."""

import argparse
import statistics
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

from loadtest.machine import cpu_name
from loadtest.search import collection
from loadtest.search.contenders import ROUNDING, Gemmd, Search
from loadtest.search.corpus import QUERIES, QUERY_COUNTS, WIDTH, Corpus, K
from loadtest.search.peers import peers
from loadtest.service import Client, serving
from loadtest.table import Table, median_time, ratio_cells
from loadtest.timing import time_in_turns

DATATYPES = ("float32", "float16")
PERCENTS = (50, 1)


def time_searches(searches: Sequence[Search], count: int, rounds: int) -> list[list[float]]:
    return time_in_turns([partial(search, QUERIES[:count]) for search in searches], rounds)


def compare(ours: dict[str, Search], corpus: Corpus, rounds: int) -> None:
    theirs = peers(corpus)
    times = dict.fromkeys(["gemmd", *theirs], 9)
    table = Table({"Queries": 0, "gemmd holds": 21, **times, "Speed-up": 0, "Over the rounds": 0})
    for count in QUERY_COUNTS:
        for name, search in (ours | theirs).items():
            corpus.check(name, search(QUERIES[:count]), ROUNDING)
        measured = time_searches([*ours.values(), *theirs.values()], count, rounds)
        peer_times = measured[len(ours) :]
        for name, mine in zip(ours, measured, strict=False):
            speed_up = ratio_cells(min(peer_times, key=statistics.median), mine)
            table.add(str(count), name, *map(median_time, [mine, *peer_times]), *speed_up)


def time_filters(client: Client, corpus: Corpus, rounds: int) -> None:
    columns = ["Queries", "Filter passes", "No filter", "Filter", "Ratio", "Over the rounds"]
    table = Table(dict.fromkeys(columns, 8))
    field = collection.percentiles(len(corpus.vectors))
    searches = [
        partial(collection.search, client, DATATYPES[0], percent=n) for n in (100, *PERCENTS)
    ]
    for count in QUERY_COUNTS:
        plain, *filtered = time_searches(searches, count, rounds)
        for percent, search, times in zip(PERCENTS, searches[1:], filtered, strict=True):
            corpus.check("a filter", search(QUERIES[:count]), ROUNDING, field < percent)
            cells = median_time(plain), median_time(times), *ratio_cells(times, plain)
            table.add(str(count), f"{percent}%", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(prog="search", description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="the gemmd to start")
    parser.add_argument("--threads", type=int, default=2, help="for everyone (default: 2)")
    parser.add_argument("--rows", type=int, default=200_000, help="default: 200000")
    parser.add_argument("--rounds", type=int, default=9, help="turns for each (default: 9)")
    options = parser.parse_args()
    if options.rows < 1000 * K:
        parser.error(f"--rows must be at least {1000 * K}")

    threadpool_limits(options.threads)
    faiss.omp_set_num_threads(options.threads)
    corpus = Corpus(options.rows)
    print(
        f"\n{cpu_name()}, {options.threads} threads: top {K} of {options.rows:,} x {WIDTH}, "
        f"numpy {np.__version__}, faiss {faiss.__version__}\n"
    )
    with (
        serving(options.binary, f"--threads={options.threads}", "--idle-timeout-s=3600") as port,
        closing(Client(port)) as client,
        closing(Gemmd(port, corpus.vectors)) as tensor,
    ):
        ours: dict[str, Search] = {}
        for datatype in DATATYPES:
            collection.load(port, datatype, corpus.vectors, datatype)
            ours[f"A {datatype} collection"] = partial(collection.search, client, datatype)
        compare(ours | {"An fp16 tensor": tensor}, corpus, options.rounds)
        print()
        time_filters(client, corpus, options.rounds)


if __name__ == "__main__":
    main()
