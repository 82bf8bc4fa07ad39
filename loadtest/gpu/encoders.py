"""Times text encoders in fp16 on a GPU: beside PyTorch as a CUDA graph, and then from text to
vectors beside sentence-transformers. The peers run in this process."""

import argparse
import base64
import random
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sentence_transformers import SentenceTransformer
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer, BertConfig, BertModel

from loadtest.gpu.timing import Timer, in_turns, seconds_of
from loadtest.service import Answer, Client, json_body, serving
from loadtest.table import Table, ratio_cells

Vectors = NDArray[np.float32]

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SIZES = [(1, 16), (1, 128), (32, 128), (128, 256)]
LEAST_COSINE = 0.9995
TEXTS, TEXTS_IN_A_REQUEST, CONNECTIONS = 8192, 256, (1, 4)
PEER_BATCHES = (32, 128, 512)


def ask(client: Client, inputs: list[Any]) -> Answer:
    request = json_body({"input": inputs, "encoding_format": "base64"})
    return client.send("POST", "/v1/embeddings", request)


def vectors_of(answer: Answer) -> Vectors:
    rows = [base64.b64decode(entry["embedding"]) for entry in answer.json()["data"]]
    return np.frombuffer(b"".join(rows), np.float32).reshape(len(rows), -1)


def least_cosine(ours: Vectors, theirs: Vectors) -> str:
    ours, theirs = ours.astype(np.float32), theirs.astype(np.float32)
    norms = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
    least = ((ours * theirs).sum(axis=1) / norms).min()
    if not least > LEAST_COSINE:
        raise RuntimeError(f"two vectors have a cosine of only {least}")
    return f"{least:.6f}"


def compute_seconds(client: Client, ids: list[Any]) -> float:
    (milliseconds,) = re.findall(r"compute;dur=([\d.]+)", ask(client, ids).headers["Server-Timing"])
    return float(milliseconds) / 1e3


class LeanBert:
    """The model's layers with one product for Q, K and V, and no mask. Under capture, transformers
    makes a mask that keeps PyTorch from its flash attention, and takes 2 to 5 times as long."""

    def __init__(self, model: Any) -> None:
        self._model = model
        heads = [layer.attention.self for layer in model.encoder.layer]
        self._joined = [
            [
                torch.cat([getattr(module, part) for module in (each.query, each.key, each.value)])
                for part in ("weight", "bias")
            ]
            for each in heads
        ]

    def __call__(self, ids: Any) -> Any:
        """The mean of each text's tokens."""
        x = self._model.embeddings(ids)
        for layer, (weight, bias) in zip(self._model.encoder.layer, self._joined, strict=True):
            split = (*ids.shape, 3, self._model.config.num_attention_heads, -1)
            q, k, v = functional.linear(x, weight, bias).view(split).permute(2, 0, 3, 1, 4)
            attended = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2)
            x = layer.attention.output(attended.reshape(x.shape), x)
            x = layer.output(layer.intermediate(x), x)
        return x.mean(dim=1)


def record(model: Any, ids: Any) -> tuple[Callable[[], None], Any]:
    """A replay of the model's CUDA graph, and where that leaves its result."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        for _ in range(3):
            model(ids)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        means = model(ids)

    def replay() -> None:
        graph.replay()
        torch.cuda.synchronize()

    return replay, means


def compare_with_graphs(table: Table, folder: Path, options: argparse.Namespace) -> None:
    model = AutoModel.from_pretrained(folder, dtype=torch.float16, add_pooling_layer=False)
    model = LeanBert(model.cuda())
    flags = ["--device=cuda", f"--model={folder}?token_input=true", *options.flags.split()]
    with serving(options.binary, *flags) as port, closing(Client(port)) as client:
        for size in SIZES:
            ids = torch.randint(1000, 30000, size).cuda()
            replay, means = record(model, ids)
            timers: list[Timer] = [
                partial(compute_seconds, client, ids.tolist()),
                partial(seconds_of, replay),
            ]
            ours, theirs = in_turns(timers, options.rounds, calls=9)
            table.add(
                folder.name,
                f"{size[0]} x {size[1]}",
                *(f"{median(times) * 1e6:,.0f}" for times in (ours, theirs)),
                *ratio_cells(theirs, ours),
                least_cosine(vectors_of(ask(client, ids.tolist())), means.cpu().numpy()),
            )


def mixed_texts() -> list[str]:
    """The manual's paragraphs and their sentences."""
    pages = sorted((Path(__file__).parents[2] / "docs").glob("*.md"))
    paragraphs = [text for page in pages for text in page.read_text().split("\n\n") if text.strip()]
    sentences = [text for paragraph in paragraphs for text in paragraph.split(". ") if text.strip()]
    return random.Random(0).choices(paragraphs + sentences, k=TEXTS)


def embed(port: int, connections: int, texts: list[str]) -> Vectors:
    def send(first: int) -> Vectors:
        with closing(Client(port)) as client:
            return vectors_of(ask(client, texts[first : first + TEXTS_IN_A_REQUEST]))

    with ThreadPoolExecutor(connections) as clients:
        return np.concatenate(list(clients.map(send, range(0, len(texts), TEXTS_IN_A_REQUEST))))


def compare_from_text(folder: Path, options: argparse.Namespace) -> None:
    peer, texts = SentenceTransformer(str(folder), device="cuda").half(), mixed_texts()
    encoders = [partial(peer.encode, texts, batch_size=size) for size in PEER_BATCHES]
    encoders[-1]()
    fastest = min(encoders, key=seconds_of)
    with serving(options.binary, "--device=cpu", f"--model={folder}") as port:
        on_cpu = embed(port, 1, texts[:1024])
    flags = ["--device=cuda", f"--model={folder}", *options.flags.split()]
    with serving(options.binary, *flags) as port, closing(Client(port)) as client:
        tokens = ask(client, texts[:2048]).json()["usage"]["prompt_tokens"] / 2048
        batch = fastest.keywords["batch_size"]
        print(f"\n{TEXTS} texts of {tokens:.0f} tokens on average; the peer's batch is {batch}\n")
        columns = ["Connections", "gemmd, texts/s", "Peer, texts/s", "Speed-up", "Over the rounds"]
        table = Table(dict.fromkeys([*columns, "Cosine with the CPU"], 0))
        for connections in CONNECTIONS:
            run = partial(embed, port, connections, texts)
            cosine = least_cosine(run()[: len(on_cpu)], on_cpu)
            ours, theirs = in_turns(
                [partial(seconds_of, run), partial(seconds_of, fastest)], options.rounds, calls=1
            )
            rates = (f"{TEXTS / median(times):,.0f}" for times in (ours, theirs))
            table.add(str(connections), *rates, *ratio_cells(theirs, ours), cosine)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="the gemmd to start")
    parser.add_argument("--minilm", default=MINILM, help="its folder (default: from the hub)")
    parser.add_argument("--rounds", type=int, default=5, help="default: 5")
    parser.add_argument("--flags", default="", help="more for gemmd")
    options = parser.parse_args()

    torch.manual_seed(0)
    print(f"\n{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    with TemporaryDirectory() as scratch, torch.no_grad():
        bert, minilm = Path(scratch, "BERT-base"), Path(scratch, "MiniLM")
        SentenceTransformer(options.minilm, device="cpu").half().save(str(minilm))
        BertModel(BertConfig()).half().save_pretrained(bert)
        AutoTokenizer.from_pretrained(options.minilm).save_pretrained(bert)
        columns = {"Model": 9, "Texts x tokens": 0, "gemmd, µs": 0, "PyTorch, µs": 0}
        table = Table(columns | {"Speed-up": 0, "Over the rounds": 0, "Cosine": 8})
        for folder in (bert, minilm):
            compare_with_graphs(table, folder, options)
        compare_from_text(minilm, options)


if __name__ == "__main__":
    main()
