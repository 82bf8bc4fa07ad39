"""Times exact top-10 search over HTTP beside numpy and faiss, then on a far larger corpus."""

import argparse
import statistics
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

from loadtest.machine import cpu_name
from loadtest.process import anonymous_bytes
from loadtest.search.contenders import FORMATS, FP16, ROUNDING, Gemmd, Search
from loadtest.search.corpus import QUERIES, QUERY_COUNTS, WIDTH, Corpus, K
from loadtest.search.peers import peers
from loadtest.service import running_gemmd
from loadtest.table import Table, median_time, ratio_cells
from loadtest.timing import time_in_turns

# The server gives its spare memory back once it has been idle for a moment.
SETTLING_SECONDS = 3


def time_searches(searches: Sequence[Search], count: int, rounds: int) -> list[list[float]]:
    return time_in_turns([partial(search, QUERIES[:count]) for search in searches], rounds)


def compare(port: int, corpus: Corpus, rounds: int) -> None:
    theirs = peers(corpus)
    with ExitStack() as models:
        ours = {
            form: models.enter_context(closing(Gemmd(port, corpus.vectors, form)))
            for form in FORMATS
        }
        times = dict.fromkeys(["gemmd", *theirs], 9)
        table = Table(
            {"Queries": 0, "Weights": 20, **times, "Speed-up": 0, "Over the rounds": 0, "Recall": 0}
        )
        for count in QUERY_COUNTS:
            for name, search in theirs.items():
                corpus.recall(name, search(QUERIES[:count]), ROUNDING)
            measured = time_searches([*ours.values(), *theirs.values()], count, rounds)
            peer_times = measured[len(ours) :]
            for (form, search), mine in zip(ours.items(), measured, strict=False):
                recall = corpus.recall(form.name, search(QUERIES[:count]), form.tolerance)
                table.add(
                    str(count),
                    form.name,
                    *map(median_time, [mine, *peer_times]),
                    *ratio_cells(min(peer_times, key=statistics.median), mine),
                    f"{recall:.3f}",
                )


def settled_bytes(process: int) -> int:
    time.sleep(SETTLING_SECONDS)
    return anonymous_bytes(process)


def time_growth(port: int, small: Corpus, large: Corpus, search: Search, rounds: int) -> None:
    sizes = [len(small.vectors), len(large.vectors)]
    print(f"\nfp16, with {sizes[1] / sizes[0]:g} times the rows\n")
    columns = [f"{sizes[0]:,} rows", f"{sizes[1]:,} rows", "Growth", "Over the rounds"]
    table = Table(dict.fromkeys(["Queries", *columns], 7))
    with closing(Gemmd(port, small.vectors, FP16)) as baseline:
        for count in QUERY_COUNTS:
            large.recall(FP16.name, search(QUERIES[:count]), FP16.tolerance)
            short, long = time_searches([baseline, search], count, rounds)
            table.add(str(count), median_time(short), median_time(long), *ratio_cells(long, short))


def scale_up(port: int, process: int, small: Corpus, large: Corpus, rounds: int) -> None:
    memory = {"Before the upload": settled_bytes(process)}
    with closing(Gemmd(port, large.vectors, FP16)) as search:
        time_growth(port, small, large, search, rounds)
        memory["Stored and searched"] = settled_bytes(process)
    memory["After DELETE"] = settled_bytes(process)

    print(f"\nAnonymous memory, for a tensor of {large.vectors.nbytes / 1e6:,.0f} MB\n")
    table = Table({"When": 19, "RssAnon": 10, "Of the tensor": 0})
    for when, size in memory.items():
        table.add(when, f"{size / 1e6:,.1f} MB", f"{size / large.vectors.nbytes:.3f}x")


def main() -> None:
    parser = argparse.ArgumentParser(prog="search", description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="the gemmd to start")
    parser.add_argument("--threads", type=int, default=2, help="for everyone (default: 2)")
    parser.add_argument("--rows", type=int, default=200_000, help="default: 200000")
    parser.add_argument("--large", type=int, default=2_000_000, help="default: 2000000; 0 skips it")
    parser.add_argument("--rounds", type=int, default=9, help="turns for each (default: 9)")
    options = parser.parse_args()
    if options.rows < K or (options.large and options.large <= options.rows):
        parser.error(f"--rows must be at least {K}, and --large more than --rows")

    threadpool_limits(options.threads)
    faiss.omp_set_num_threads(options.threads)
    corpus = Corpus(options.rows)
    print(
        f"\n{cpu_name()}, {options.threads} threads: top {K} of {options.rows:,} x {WIDTH}, "
        f"numpy {np.__version__}, faiss {faiss.__version__}\n"
    )
    # Beside the binary, since /tmp may be held in memory.
    with TemporaryDirectory(dir=options.binary.parent) as directory:
        flags = f"--threads={options.threads}", "--idle-timeout-s=3600", f"--data-dir={directory}"
        with running_gemmd(options.binary, *flags) as (port, process):
            compare(port, corpus, options.rounds)
            if options.large:
                scale_up(port, process, corpus, Corpus(options.large), options.rounds)


if __name__ == "__main__":
    main()
