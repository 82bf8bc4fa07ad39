"""Times twelve feed-forward blocks in fp16 on a GPU beside eager PyTorch, from rows on the host to
rows on the host. Then wrk sends single rows, to those blocks and to one stored matrix."""

import argparse
import json
import subprocess
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from loadtest.gpu.timing import Timer, in_turns, seconds_of
from loadtest.service import HOST, JSON_LENGTH, Client, json_body, npy, serving
from loadtest.table import Table, ratio_cells

Halves = NDArray[np.float16]

BLOCKS, WIDTH, INNER, ROWS = 12, 768, 3072, (1, 128, 4096)
CONNECTIONS, WRK_THREADS = 256, 4
WRK_SCRIPT = Path(__file__).parents[1] / "speed/wrk.lua"
TOLERANCE = 5e-3  # of the norm


class Block(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.up, self.down = torch.nn.Linear(WIDTH, INNER), torch.nn.Linear(INNER, WIDTH)
        self.norm = torch.nn.LayerNorm(WIDTH)

    def forward(self, x: Any) -> Any:
        return self.norm(x + self.down(torch.nn.functional.gelu(self.up(x))))


def store(client: Client, name: str, module: Any) -> tuple[dict[str, str], dict[str, str]]:
    """References to the module's weight and bias."""
    for part, values in module.named_parameters():
        client.send("PUT", f"/v1/tensors/{name}.{part}", npy(values.cpu().numpy()))
    return {"ref": f"{name}.weight"}, {"ref": f"{name}.bias"}


def product(client: Client, name: str, linear: Any) -> dict[str, object]:
    weight, bias = store(client, name, linear)
    return {"op": "matmul", "b": weight, "c": bias, "trans_b": True}


def store_blocks(client: Client, blocks: Any) -> None:
    steps: list[dict[str, object]] = []
    for i, block in enumerate(blocks):
        weight, bias = store(client, f"norm{i}", block.norm)
        steps += [
            product(client, f"up{i}", block.up),
            {"op": "gelu"},
            product(client, f"down{i}", block.down),
            {"op": "add", "other": {"var": f"block{i - 1}" if i else "input"}},
            {"op": "layer_norm", "weight": weight, "bias": bias, "as": f"block{i}"},
        ]
    client.send("PUT", "/v1/models/blocks", json_body({"steps": steps, "precision": "fp16"}))


def request_for(model: str, x: Halves) -> tuple[bytes, dict[str, str]]:
    job = json_body({"model": model, "x": {"dtype": "fp16", "shape": x.shape, "offset": 0}})
    return job + x.tobytes(), {JSON_LENGTH: str(len(job))}


def run(client: Client, model: str, x: Halves) -> tuple[Halves, float, float]:
    """The result, and the seconds of computing and of the whole request."""
    body, headers = request_for(model, x)
    answer = client.send("POST", "/v1/run", body, headers=headers)
    length = int(answer.headers[JSON_LENGTH])
    fields = json.loads(answer.body[:length])
    result = np.frombuffer(answer.body, np.float16, x.size, length + fields["result"]["offset"])
    return result.reshape(x.shape), fields["timing"]["compute_us"] / 1e6, answer.seconds


def with_torch(module: Any, x: Halves) -> Any:
    return module(torch.from_numpy(x).cuda()).cpu().numpy()


def checked_rows(client: Client, model: str, module: Any, count: int) -> Halves:
    """Random rows, for which gemmd and PyTorch agree."""
    x = np.random.default_rng(count).standard_normal((count, WIDTH)).astype(np.float16)
    ours, theirs = run(client, model, x)[0], with_torch(module, x).astype(np.float32)
    if not np.linalg.norm(ours - theirs) < TOLERANCE * np.linalg.norm(theirs):
        raise RuntimeError(f"gemmd and PyTorch differ on {count} rows of {model}")
    return x


def compare(client: Client, blocks: Any, rounds: int) -> None:
    columns = ["Rows", "gemmd, µs", "PyTorch, µs", "Speed-up", "Over the rounds", "With HTTP, µs"]
    table = Table(dict.fromkeys(columns, 0))
    for count in ROWS:
        x = checked_rows(client, "blocks", blocks, count)
        send = partial(run, client, "blocks", x)
        timers: list[Timer] = [
            lambda: send()[1],  # noqa: B023
            partial(seconds_of, partial(with_torch, blocks, x)),
            lambda: send()[2],  # noqa: B023
        ]
        times = in_turns(timers, rounds, calls=15)
        cells = [f"{median(each) * 1e6:,.0f}" for each in times]
        table.add(str(count), *cells[:2], *ratio_cells(times[1], times[0]), cells[2])


def crowd(port: int, model: str, x: Halves, seconds: int) -> list[str]:
    """The rate of answers, and their median and 99th percentile."""
    body, headers = request_for(model, x)
    headers |= {"Host": HOST, "Content-Length": str(len(body))}
    lines = ["POST /v1/run HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    with NamedTemporaryFile() as request:
        request.write("\r\n".join([*lines, "", ""]).encode() + body)
        request.flush()
        flags = [f"-t{WRK_THREADS}", f"-c{CONNECTIONS}", f"-d{seconds}", f"-s{WRK_SCRIPT}"]
        output = subprocess.check_output(["wrk", *flags, f"http://{HOST}:{port}", request.name])
    answers, duration_us, p50_us, p99_us, *faults = map(int, output.splitlines()[-1].split())
    if any(faults):
        raise RuntimeError(f"wrk counts {faults} refusals and socket errors")
    return [f"{figure:,.0f}" for figure in (answers / duration_us * 1e6, p50_us, p99_us)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="the gemmd to start")
    parser.add_argument("--rounds", type=int, default=5, help="default: 5")
    parser.add_argument("--seconds", type=int, default=5, help="of each crowd (default: 5)")
    parser.add_argument("--flags", default="", help="more for gemmd")
    options = parser.parse_args()

    torch.manual_seed(0)
    blocks = torch.nn.Sequential(*(Block() for _ in range(BLOCKS))).half().cuda()
    matrix = torch.nn.Linear(WIDTH, WIDTH).half().cuda()
    print(f"\n{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    with (
        torch.no_grad(),
        serving(options.binary, "--device=cuda", *options.flags.split()) as port,
        closing(Client(port)) as client,
    ):
        store_blocks(client, blocks)
        client.send(
            "PUT", "/v1/models/matrix", json_body({"steps": [product(client, "m", matrix)]})
        )
        compare(client, blocks, options.rounds)
        print(f"\n{CONNECTIONS} connections with a row each\n")
        table = Table({"Model": 6, "Answers a second": 0, "Median, µs": 0, "p99, µs": 0})
        for model, module in ("blocks", blocks), ("matrix", matrix):
            x = checked_rows(client, model, module, 1)
            table.add(model, *crowd(port, model, x, options.seconds))


if __name__ == "__main__":
    main()
