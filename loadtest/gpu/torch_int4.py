"""Times PyTorch's 4-bit kernel as harness.cuh times ours: CUDA events, random data, a cold L2."""

import statistics
from collections.abc import Callable
from functools import partial

import torch

from loadtest.table import Table

SIZE = 8192
BLOCK = 128
ROW_COUNTS = (1, 16)
INNER_TILES = (2, 4, 8)  # every layout that the kernel offers; the fastest counts
EVICTED_BYTES = 512 << 20
WARM_UP_ROUNDS = 2
ROUNDS = 31


def median_microseconds(run: Callable[[], object]) -> float:
    evicted = torch.ones(EVICTED_BYTES // 4, device="cuda")
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    times: list[float] = []
    for _ in range(WARM_UP_ROUNDS + ROUNDS):
        evicted.sum()
        start.record()
        run()
        stop.record()
        stop.synchronize()
        times.append(start.elapsed_time(stop) * 1e3)
    return statistics.median(times[WARM_UP_ROUNDS:])


def main() -> None:
    codes = torch.randint(256, (SIZE, SIZE // 2), dtype=torch.uint8, device="cuda")
    layouts = [torch._convert_weight_to_int4pack(codes, tiles) for tiles in INNER_TILES]
    # The kernel takes bf16 only.
    scales_and_zeros = torch.rand(SIZE // BLOCK, SIZE, 2, dtype=torch.bfloat16, device="cuda")
    print(f"\n{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    table = Table({"M x N x K": 16, "PyTorch int4, µs": 0})
    for rows in ROW_COUNTS:
        x = torch.randn(rows, SIZE, dtype=torch.bfloat16, device="cuda")
        runs = (partial(torch._weight_int4pack_mm, x, w, BLOCK, scales_and_zeros) for w in layouts)
        table.add(f"{rows} x {SIZE} x {SIZE}", f"{min(map(median_microseconds, runs)):.1f}")


if __name__ == "__main__":
    main()
