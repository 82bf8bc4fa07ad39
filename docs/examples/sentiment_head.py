"""Serves the head of DistilBERT for SST-2 from its own model.safetensors, uploaded as it is."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from gemmd import agrees, call, compute, send
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
BASE_MODEL = "distilbert/distilbert-base-uncased"  # for the tokenizer, which they share
SENTENCES = [
    "A warm, funny film that I would gladly watch again.",
    "Two dull hours, and a waste of a good premise.",
    "I expected to hate it, but it won me over completely.",
    "The cast is famous, but the script is lifeless.",
    "Not bad at all.",
    "This is not a good movie.",
]

Array = NDArray[Any]

file = Path(hf_hub_download(MODEL, "model.safetensors"))
config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())
tokenizer = Tokenizer.from_file(hf_hub_download(BASE_MODEL, "tokenizer.json")).compile()
weights = load_file(file)


def linear(x: Array, name: str) -> Array:
    return np.asarray(x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"])


def layer_norm(x: Array, name: str) -> Array:
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-12)
    return np.asarray(x * weights[f"{name}.weight"] + weights[f"{name}.bias"])


def attention(x: Array, name: str) -> Array:
    q, k, v = (
        linear(x, f"{name}.{part}_lin").reshape(len(x), config["n_heads"], -1).swapaxes(0, 1)
        for part in "qkv"
    )
    scores = q @ k.swapaxes(1, 2) / math.sqrt(q.shape[-1])
    shares = np.exp(scores - scores.max(-1, keepdims=True))
    mixed = shares / shares.sum(-1, keepdims=True) @ v
    return linear(mixed.swapaxes(0, 1).reshape(x.shape), f"{name}.out_lin")


def encode(sentence: str) -> Array:
    """The encoder, which stays with the client. The head reads its first token's vector."""
    ids = tokenizer.encode(sentence).ids
    x = weights["distilbert.embeddings.word_embeddings.weight"][ids]
    x += weights["distilbert.embeddings.position_embeddings.weight"][: len(ids)]
    x = layer_norm(x, "distilbert.embeddings.LayerNorm")
    for number in range(config["n_layers"]):
        layer = f"distilbert.transformer.layer.{number}"
        x = layer_norm(x + attention(x, f"{layer}.attention"), f"{layer}.sa_layer_norm")
        hidden = linear(x, f"{layer}.ffn.lin1")
        hidden *= (1 + np.vectorize(math.erf)(hidden / math.sqrt(2))) / 2
        x = layer_norm(x + linear(hidden, f"{layer}.ffn.lin2"), f"{layer}.output_layer_norm")
    return np.asarray(x[0])


def linear_step(name: str) -> dict[str, Any]:
    b, c = ({"ref": f"sst2/{name}.{part}"} for part in ("weight", "bias"))
    return {"op": "matmul", "b": b, "trans_b": True, "c": c}


send("PUT", "/v1/tensors/sst2", file.read_bytes())
head = [linear_step("pre_classifier"), {"op": "relu"}, linear_step("classifier")]
call("PUT", "/v1/models/sentiment", steps=head)

features = np.array([encode(sentence) for sentence in SENTENCES])
chances = compute("run", model="sentiment", x=features, steps=[{"op": "softmax"}])["data"]
for sentence, row in zip(SENTENCES, chances, strict=True):
    print(config["id2label"][str(np.argmax(row))], f"{max(row):.4f}", sentence)

expected = linear(linear(features.astype(np.float64), "pre_classifier").clip(0), "classifier")
logits = compute("run", model="sentiment", x=features)
print("logits agree with numpy:", agrees(logits, expected, 1e-5))

call("DELETE", "/v1/models/sentiment")
call("DELETE", "/v1/tensors/sst2")
