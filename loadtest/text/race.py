"""gemmd over HTTP against ONNX Runtime and OpenVINO in this process, and narrow weights."""

import itertools
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from loadtest.machine import cpu_has
from loadtest.scoreboard.ceilings import PEAK_ROUNDS, PEAK_SUMS
from loadtest.scoreboard.native import Support
from loadtest.service import Client
from loadtest.table import Table, median_time, ratio_cells
from loadtest.text.corpus import paragraphs, queries
from loadtest.text.encoders import (
    INT8,
    MODELS,
    RUNTIMES,
    Encode,
    Peer,
    Setup,
    Vectors,
    cosines,
    over_http,
)
from loadtest.timing import time_in_turns, turns, wait_for_idle_threads

BATCH_SIZES = (1, 2, 4, 8, 16, 32)
FORMATS = ["", "to=bf16", "to=bf16&precision=bf16", "quantize=int8", INT8]
FORMATS += ["quantize=uint4&block=32", "quantize=uint4&block=32&precision=int8"]
RACE_COLUMNS = {"Model": 6, "Type": 4, "Work": 14, "gemmd": 11, "ORT": 22, "OpenVINO": 22}
RACE_COLUMNS |= {"Over best": 0, "Range": 12, "Of FMA peak": 0, "Cosines to fp32": 22}


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def time_once_in_turns(calls: Sequence[Callable[[], object]], rounds: int) -> list[list[float]]:
    """For calls that are warm already, and long enough to be timed singly."""
    times: list[list[float]] = [[] for _ in calls]
    for number in range(rounds):
        for index in turns(range(len(calls)), number):
            times[index].append(seconds_of(calls[index]))
    return times


def fma_peak(support: Path, threads: int) -> float:
    """Operations a second, at best; NaN where there is no loop to find it with."""
    if not cpu_has("avx2"):
        return float("nan")
    probes, width = Support(support, threads), 512 if cpu_has("avx512f") else 256
    repeat = probes.repeater((getattr(probes.library, f"peak_fma_{width}"), PEAK_ROUNDS, threads))
    least = min(seconds_of(partial(repeat, 1)) for _ in range(2000))
    return 2 * width / 32 * PEAK_SUMS * PEAK_ROUNDS * threads / least


def operations(client: Client) -> float:
    lines = client.send("GET", "/metrics").body.decode().splitlines()
    return sum(
        float(line.split()[1]) for line in lines if line.startswith("gemmd_operations_total")
    )


def at_its_best(peers: dict[int, Peer], texts: list[str]) -> tuple[Encode, str]:
    """Tries each number of networks with each batch size, and says which was fastest."""

    def trial(choice: tuple[int, int]) -> float:
        peer = peers[choice[0]]
        peer.batch_size = choice[1]
        wait_for_idle_threads()
        return min(seconds_of(partial(peer, texts)) for _ in range(2))

    count, size = min(itertools.product(peers, BATCH_SIZES), key=trial)
    peers[count].batch_size = size
    return peers[count], f" ({count} x {size})"


def one_at_a_time(encode: Encode, texts: list[str]) -> Callable[[], object]:
    endless = itertools.cycle(texts)
    return lambda: encode([next(endless)])


def race_model(table: Table, setup: Setup, model: str, dtype: str, count: int, peak: float) -> None:
    bulk, lone, file = paragraphs(count), queries(32), setup.onnx_file(model, dtype)
    runtimes = [
        {
            copies: Peer(
                MODELS[model], [start(file, setup.threads // copies) for _ in range(copies)]
            )
            for copies in {1, setup.threads}
        }
        for start in RUNTIMES.values()
    ]
    with setup.gemmd(model) as (client, _):
        exact = over_http(client)(bulk + lone)
        if dtype == "fp32" and cosines(runtimes[0][1](bulk + lone), exact).min() < 0.9999:
            raise RuntimeError("gemmd and ONNX Runtime disagree")

    def add_row(
        work: str, times: list[list[float]], notes: list[str], found: list[Vectors]
    ) -> None:
        ours, *theirs = times
        share = f"{work_done / median(ours) / peak:.0%}" if dtype == "fp32" and notes[0] else ""
        expected = exact[: len(bulk)] if notes[0] else exact[len(bulk) :]
        table.add(
            *(model, dtype, work, median_time(ours)),
            *(median_time(each) + note for each, note in zip(theirs, notes, strict=True)),
            *(*ratio_cells(min(theirs, key=median), ours), share),
            ", ".join(f"{cosines(each, expected).mean():.4f}" for each in found),
        )

    with setup.gemmd(model, INT8 if dtype == "int8" else "") as (client, _):
        gemmd = over_http(client)
        ours, work_done = gemmd(bulk), operations(client)
        best, notes = zip(*(at_its_best(peers, bulk) for peers in runtimes), strict=True)
        times = time_once_in_turns([partial(each, bulk) for each in (gemmd, *best)], setup.rounds)
        add_row(f"{count} paragraphs", times, [*notes], [ours, *(each(bulk) for each in best)])
        encoders: list[Callable[[Sequence[str]], Vectors]] = [
            gemmd,
            *(peers[1] for peers in runtimes),
        ]
        found = [np.vstack([each([text]) for text in lone]) for each in encoders]
        times = time_in_turns([one_at_a_time(each, lone) for each in encoders], 4 * setup.rounds)
        add_row("1 query", times, [""] * len(runtimes), found)


def race(setup: Setup, models: list[str], dtypes: list[str], count: int, support: Path) -> None:
    peak = fma_peak(support, setup.threads)
    print(
        f"\nThe FMA peak is {peak / 1e9:.0f} GFLOP/s. Brackets: a peer's best networks x batch.\n"
    )
    table = Table(RACE_COLUMNS)
    for model, dtype in itertools.product(models, dtypes):
        if model != "minilm" and not setup.onnx_file(model, "fp32").exists():
            print(f"SKIPPED {model}: exporting it needs micromamba, or EXPORTERS")
        else:
            race_model(table, setup, model, dtype, count, peak)


def compare_formats(setup: Setup, model: str, count: int) -> None:
    """Recall is of fp32's ten nearest paragraphs, with both they and the queries in the format."""
    corpus, questions = paragraphs(16 * count), queries(2 * count)
    print(f"\n{model}: {len(questions)} queries among {len(corpus)} paragraphs\n")
    table = Table(
        {"Options": 38, "Texts/s": 7, "Over fp32": 0, "Cosine": 7, "Least": 7, "Recall@10": 0}
    )
    with ExitStack() as servers:
        encoders = [
            over_http(servers.enter_context(setup.gemmd(model, each))[0]) for each in FORMATS
        ]
        vectors = [encode(corpus) for encode in encoders]
        nearest = [
            np.argsort(-encode(questions) @ rows.T)[:, :10]
            for encode, rows in zip(encoders, vectors, strict=True)
        ]
        times = time_once_in_turns(
            [partial(each, corpus[:count]) for each in encoders], setup.rounds
        )
    for options, rows, found, seconds in zip(FORMATS, vectors, nearest, times, strict=True):
        agreement = cosines(rows, vectors[0])
        recall = (found[:, :, None] == nearest[0][:, None]).any(axis=2).mean()
        table.add(
            *(
                options or "none",
                f"{count / median(seconds):.0f}",
                ratio_cells(times[0], seconds)[0],
            ),
            *(f"{agreement.mean():.5f}", f"{agreement.min():.5f}", f"{recall:.3f}"),
        )
