"""Times exact top-10 search over HTTP on a GPU, beside PyTorch in this process."""

import argparse
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from loadtest.search.contenders import Gemmd
from loadtest.search.corpus import QUERIES, QUERY_COUNTS, WIDTH, Halves, Hits, K
from loadtest.service import serving
from loadtest.table import Table, median_time, ratio_cells
from loadtest.timing import time_in_turns

# Both round their scores to fp16.
TOLERANCE = 3e-4


def with_torch(vectors: Any, queries: Halves) -> Hits:
    """From queries on the host to hits on the host, as over HTTP."""
    scores, indices = torch.topk(torch.from_numpy(queries).cuda() @ vectors.T, K)
    return scores.cpu().numpy(), indices.cpu().numpy()


def check(name: str, hits: Hits, true: Any) -> None:
    scores, indices = hits
    found = true.gather(1, torch.tensor(indices).cuda()).cpu().numpy()
    best = torch.topk(true, K).values.cpu().numpy()
    distinct = all(len(set(row)) == K for row in indices)
    if not (distinct and np.abs([scores - found, scores - best]).max() <= TOLERANCE):
        raise RuntimeError(f"{name} gave a wrong answer")


def compare(ours: Gemmd, vectors: Any, rounds: int) -> None:
    table = Table({"Queries": 0, "gemmd": 9, "PyTorch": 9, "Speed-up": 0, "Over the rounds": 0})
    for count in QUERY_COUNTS:
        queries = QUERIES[:count].astype(np.float16)
        true = torch.tensor(QUERIES[:count]).cuda() @ vectors.float().T
        runs = {"gemmd": partial(ours, queries), "PyTorch": partial(with_torch, vectors, queries)}
        for name, run in runs.items():
            check(name, run(), true)
        times = time_in_turns(list(runs.values()), rounds)
        table.add(str(count), *map(median_time, times), *ratio_cells(times[1], times[0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="the gemmd to start")
    parser.add_argument("--rows", type=int, default=5_000_000, help="default: 5000000")
    parser.add_argument("--rounds", type=int, default=9, help="turns for each (default: 9)")
    options = parser.parse_args()

    torch.manual_seed(0)
    vectors = torch.nn.functional.normalize(torch.randn(options.rows, WIDTH, device="cuda")).half()
    print(
        f"\n{torch.cuda.get_device_name()}: top {K} of {options.rows:,} x {WIDTH} fp16, "
        f"PyTorch {torch.__version__}\n"
    )
    with (
        serving(options.binary, "--device=cuda", "--idle-timeout-s=3600") as port,
        closing(Gemmd(port, vectors.cpu().numpy())) as ours,
    ):
        compare(ours, vectors, options.rounds)


if __name__ == "__main__":
    main()
