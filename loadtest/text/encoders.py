"""Ways from texts to vectors: gemmd over HTTP, and its peers in this process."""

import base64
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np
import openvino
import orjson
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from loadtest.networks import MINILM, MINILM_FILES, Arrays, open_onnx_runtime, open_openvino
from loadtest.service import Client, running_gemmd

Vectors = NDArray[np.float32]
Encode = Callable[[Sequence[str]], Vectors]
Network = Callable[[Arrays], Any]  # gives a row for each token

INT8 = "quantize=int8&precision=int8"


@dataclass(frozen=True)
class Model:
    source: str
    max_tokens: int
    inputs: tuple[str, ...]


MODELS = {
    "minilm": Model(
        "sentence-transformers/all-MiniLM-L6-v2",
        256,
        ("input_ids", "attention_mask", "token_type_ids"),
    ),
    "mpnet": Model("sentence-transformers/all-mpnet-base-v2", 384, ("input_ids", "attention_mask")),
}


def embeddings_request(texts: Sequence[str]) -> bytes:
    """As the openai client sends it."""
    return bytes(orjson.dumps({"model": "m", "input": texts, "encoding_format": "base64"}))


def over_http(client: Client, path: str = "/v1/embeddings") -> Encode:
    def encode(texts: Sequence[str]) -> Vectors:
        headers = {"Content-Type": "application/json"}
        answer = client.send("POST", path, embeddings_request(texts), headers=headers)
        rows = [base64.b64decode(each["embedding"]) for each in orjson.loads(answer.body)["data"]]
        return np.frombuffer(b"".join(rows), np.float32).reshape(len(texts), -1)

    return encode


@dataclass(frozen=True)
class Setup:
    """What all parts of the benchmark are told."""

    binary: Path
    flags: list[str]
    exports: Path
    threads: int
    rounds: int

    @contextmanager
    def gemmd(self, model: str, options: str = "") -> Iterator[tuple[Client, int]]:
        """A client of a new server, and that server's process id."""
        flags = [
            f"--model=m={MODELS[model].source}?{options}",
            f"--threads={self.threads}",
            "--idle-timeout-s=3600",  # its one connection waits while the others take their turns
        ]
        with (
            running_gemmd(self.binary, *flags, "--device=cpu", *self.flags) as (port, pid),
            closing(Client(port)) as client,
        ):
            yield client, pid

    def onnx_file(self, model: str, dtype: str) -> Path:
        """MiniLM's are the published ones. Another's int8 file is made in the same way."""
        if model == "minilm":
            return Path(hf_hub_download(MINILM, MINILM_FILES[model + "-int8" * (dtype == "int8")]))
        plain, narrow = self.exports / f"{model}.onnx", self.exports / f"{model}-int8.onnx"
        if dtype == "int8" and not narrow.exists():
            from onnxruntime.quantization import quantize_dynamic

            quantize_dynamic(plain, narrow, per_channel=True, reduce_range=True)
        return narrow if dtype == "int8" else plain


def on_onnx_runtime(file: Path, threads: int) -> Network:
    session = open_onnx_runtime(file, threads)
    return lambda inputs: session.run(None, inputs)[0]


def on_openvino(file: Path, threads: int) -> Network:
    request = open_openvino(openvino.Core().read_model(file), threads)
    return lambda inputs: request.infer(inputs, share_inputs=True, share_outputs=True)[0]


RUNTIMES = {"ORT": on_onnx_runtime, "OpenVINO": on_openvino}


class Peer:
    """Sorts texts by length, and deals their batches to its networks, which run side by side."""

    def __init__(self, model: Model, networks: list[Network]) -> None:
        self.batch_size = 1
        self._model = model
        self._tokenizer = Tokenizer.from_file(
            hf_hub_download(model.source, "tokenizer.json")
        ).compile()
        self._map = ThreadPoolExecutor(len(networks)).map if len(networks) > 1 else map
        self._idle: SimpleQueue[Network] = SimpleQueue()
        for network in networks:
            self._idle.put(network)

    def _run(self, rows: list[list[int]]) -> Vectors:
        ids, mask = np.zeros((2, len(rows), len(rows[0])), np.int64)
        for index, row in enumerate(rows):
            ids[index, : len(row)], mask[index, : len(row)] = row, 1
        inputs = dict(zip(self._model.inputs, (ids, mask, 0 * ids), strict=False))
        network = self._idle.get()
        sums = (mask[:, None].astype(np.float32) @ network(inputs))[:, 0]
        self._idle.put(network)
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))

    def __call__(self, texts: Sequence[str]) -> Vectors:
        cut = Truncation(self._model.max_tokens)
        rows = [
            each.ids for each in self._tokenizer.encode_batch(texts, padding=None, truncation=cut)
        ]
        order = sorted(range(len(rows)), key=lambda index: -len(rows[index]))
        batches = [
            [rows[index] for index in order[at : at + self.batch_size]]
            for at in range(0, len(rows), self.batch_size)
        ]
        return np.concatenate(list(self._map(self._run, batches)))[np.argsort(order)]


def cosines(found: Vectors, expected: Vectors) -> Vectors:
    return np.asarray((found * expected).sum(axis=1))
