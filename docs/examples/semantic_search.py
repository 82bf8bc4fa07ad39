"""Searches the docstrings of Python's standard library by meaning, at 16, 8, 4 and 2 bits."""

import ast
import hashlib
import io
import os
import sysconfig
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
from gemmd import call, send
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Padding, Tokenizer, Truncation

ENCODER = "Xenova/all-MiniLM-L6-v2"  # sentence-transformers/all-MiniLM-L6-v2 as ONNX
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gemmd-examples"
QUESTIONS = ["delete a directory and everything in it", "the middle value of some numbers"]
FORMATS = {
    "fp16": "to=fp16",
    "int8": "quantize=int8",
    "uint4": "quantize=uint4&block=1,32",
    "uint2": "quantize=uint2&block=1,32",
}


def docstrings() -> dict[str, str]:
    """The first paragraph of each public docstring, with the name that it belongs to."""
    names: dict[str, str] = {}
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py")):
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(path.read_bytes())
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name[0] != "_":
                words = (ast.get_docstring(node) or "").split("\n\n")[0].split()
                if len(words) >= 4:
                    names.setdefault(" ".join(words), f"{path.stem}.{node.name}")
    return names


def embed(texts: list[str]) -> NDArray[np.float32]:
    """The mean of each text's token vectors. Kept on disk, as this is the slow part."""
    kept = CACHE / f"{hashlib.sha256(repr([ENCODER, texts]).encode()).hexdigest()}.npy"
    if kept.exists():
        return np.asarray(np.load(kept))
    tokenizer = Tokenizer.from_file(hf_hub_download(ENCODER, "tokenizer.json")).compile()
    session = onnxruntime.InferenceSession(hf_hub_download(ENCODER, "onnx/model.onnx"))
    vectors = np.empty((len(texts), 384), np.float32)
    by_length = np.argsort([len(text) for text in texts])  # so that batches need little padding
    for rows in np.array_split(by_length, len(texts) // 32 + 1):
        batch = tokenizer.encode_batch(
            [texts[row] for row in rows], padding=Padding(), truncation=Truncation(256)
        )
        ids = np.array([text.ids for text in batch])
        mask = np.array([text.attention_mask for text in batch])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        vectors[rows] = session.run(None, inputs)[0].mean(axis=1, where=mask[..., None] == 1)
    CACHE.mkdir(parents=True, exist_ok=True)
    draft = kept.with_suffix(f".{os.getpid()}.npy")
    np.save(draft, vectors)
    draft.rename(kept)
    return vectors


def store(vectors: NDArray[np.float32], conversion: str) -> int:
    """Uploads the vectors as a .npy file, and returns their stored bytes, scales aside."""
    file = io.BytesIO()
    np.save(file, vectors)
    path = f"/v1/tensors/docstrings?normalize=l2&{conversion}"
    return int(send("PUT", path, file.getvalue())["bytes"])


def search(queries: NDArray[np.float32], k: int) -> list[list[int]]:
    answer = call("POST", "/v1/run", model="search", x=queries, top_k={"k": k}, encoding="json")
    return list(answer["indices"]["data"])


names = docstrings()
texts = list(names)
vectors = embed(texts)

store(vectors, FORMATS["fp16"])
steps = [
    {"op": "l2_normalize"},
    {"op": "matmul", "b": {"ref": "docstrings"}, "trans_b": True},
    {"op": "top_k", "k": 10},
]
call("PUT", "/v1/models/search", steps=steps)
for question, rows in zip(QUESTIONS, search(embed(QUESTIONS), k=3), strict=True):
    print(question)
    for row in rows:
        print(f"  {names[texts[row]]}: {texts[row][:70]}")

# Every tenth docstring becomes a query for the others. The model follows its tensor.
queries, corpus = vectors[::10], np.delete(vectors, np.s_[::10], axis=0)
cosines = queries.astype(np.float64) @ (corpus / np.linalg.norm(corpus, axis=1, keepdims=True)).T
nearest = np.argsort(-cosines)[:, :10]
print(f"\n{len(queries)} queries against {len(corpus)} docstrings")
for dtype, conversion in FORMATS.items():
    size = store(corpus, conversion) / len(corpus)
    recall = np.mean([*map(np.isin, nearest, search(queries, k=10))])
    print(f"{dtype:5} {size:3.0f} bytes a row, recall@10 {recall:.3f}")

call("DELETE", "/v1/models/search")
call("DELETE", "/v1/tensors/docstrings")
