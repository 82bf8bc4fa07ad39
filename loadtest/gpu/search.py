"""Times exact search on a GPU: gemmd over HTTP, and PyTorch's matmul and topk in this process.

Usage: python3 -m loadtest.gpu.search build/gemmd
"""

import io
import statistics
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

from loadtest.service import Client, json_body, json_tensor, serving
from loadtest.table import Table

ROWS, DEPTH, BEST, ROUNDS = 5_000_000, 384, 10, 101


def compare(client: Client, index: torch.Tensor, count: int) -> list[str]:
    """A row of the table. Both sides start from queries on the host, and end with answers there."""
    queries = torch.randn(count, DEPTH, dtype=torch.float16)
    steps = [{"op": "matmul", "b": {"ref": "index"}, "trans_b": True}, {"op": "top_k", "k": BEST}]
    body = json_body({"x": json_tensor(queries.numpy()), "steps": steps, "encoding": "json"})
    ours, computing, theirs = [], [], []
    for _ in range(ROUNDS):
        answer = client.send("POST", "/v1/run", body)
        ours.append(answer.seconds * 1e6)
        computing.append(answer.json()["timing"]["compute_us"])
        start = time.perf_counter()
        scores, _ = (part.cpu() for part in (queries.cuda() @ index.T).topk(BEST))
        theirs.append((time.perf_counter() - start) * 1e6)
        found = np.reshape(answer.json()["result"]["data"], scores.shape)
        np.testing.assert_allclose(found, scores.numpy(), rtol=2e-3)
    whole, inner, peer = map(statistics.median, (ours, computing, theirs))
    return [str(count), f"{whole:.0f}", f"{inner:.0f}", f"{peer:.0f}", f"{peer / whole:.2f}x"]


def main() -> None:
    index = torch.randn(ROWS, DEPTH, dtype=torch.float16, device="cuda")
    file = io.BytesIO()
    np.save(file, index.cpu().numpy())
    flags = "--device", "cuda", "--max-body", "8G"
    with serving(Path(sys.argv[1]), *flags) as port, closing(Client(port)) as client:
        client.send("PUT", "/v1/tensors/index", file.getvalue())
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
        titles = "Queries", "gemmd, µs", "Of which computing", "PyTorch, µs", "Speed-up"
        table = Table(dict.fromkeys(titles, 0))
        for count in 1, 32:
            table.add(*compare(client, index, count))


if __name__ == "__main__":
    main()
