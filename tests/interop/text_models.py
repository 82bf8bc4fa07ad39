"""Tiny BERT models with random weights, as Hugging Face folders, and what they must compute."""

import json
import math
import string

import numpy as np
from safetensors.numpy import save

WIDTH, HEADS, INNER, LAYERS, LIMIT = 32, 2, 48, 2, 24
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ":", "query"]
WORDS += ["the", "a", "cat", "dog", "sat", "ran", "on", "mat"]
WORDS += [start + letter for start in ("", "##") for letter in string.ascii_lowercase[1:]]
LABELS = ["sad", "calm", "glad"]


def weights(labels=0, layers=LAYERS):
    random = np.random.default_rng(labels)
    tables = {"word": len(WORDS), "position": 2 * LIMIT, "token_type": 2}
    shapes = {
        f"embeddings.{name}_embeddings.weight": (rows, WIDTH) for name, rows in tables.items()
    }
    modules = {"embeddings.LayerNorm": (WIDTH,)}
    for layer in (f"encoder.layer.{number}" for number in range(layers)):
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            modules[f"{layer}.attention.{name}"] = (WIDTH, WIDTH)
        modules[f"{layer}.attention.output.LayerNorm"] = (WIDTH,)
        modules[f"{layer}.intermediate.dense"] = (INNER, WIDTH)
        modules[f"{layer}.output.dense"] = (WIDTH, INNER)
        modules[f"{layer}.output.LayerNorm"] = (WIDTH,)
    if labels:
        modules |= {"pooler.dense": (WIDTH, WIDTH), "classifier": (labels, WIDTH)}
    for name, shape in modules.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return {
        name: np.float32(random.normal("LayerNorm.weight" in name, 0.2, shape))
        for name, shape in shapes.items()
    }


def files(labels=0, **config):
    """A classifier, or without labels an embedder as sentence-transformers saves it."""
    config = {
        "model_type": "bert",
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "vocab_size": len(WORDS),
        "max_position_embeddings": 2 * LIMIT,
        **({"id2label": dict(enumerate(LABELS[:labels]))} if labels else {}),
        **config,
    }
    settings = {"config.json": config, "tokenizer_config.json": {"model_max_length": LIMIT}}
    if not labels:
        settings |= {
            "modules.json": [
                {"path": "", "type": "sentence_transformers.models.Transformer"},
                {"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"},
            ],
            "1_Pooling/config.json": {"pooling_mode_mean_tokens": True},
            "sentence_bert_config.json": {"max_seq_length": LIMIT},
            "config_sentence_transformers.json": {"prompts": {"query": "query: "}},
        }
    return {name: json.dumps(value).encode() for name, value in settings.items()} | {
        "vocab.txt": "\n".join(WORDS).encode(),
        "model.safetensors": save(weights(labels, config["num_hidden_layers"])),
    }


def write(folder, contents):
    """Returns the folder, as text. A file whose contents are None is left out."""
    for name, data in contents.items():
        if data is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
    return str(folder)


def one_of_each_kind(folder):
    """The flags that load the models "embedder", "reranker" and "classifier"."""
    kinds = {"embedder": 0, "reranker": 1, "classifier": len(LABELS)}
    return [f"--model={write(folder / name, files(labels))}" for name, labels in kinds.items()]


def ids_of(text):
    """For a text of whole words."""
    return [WORDS.index(word) for word in text.split()]


def states(text, pair=None, labels=0):
    """The last layer's row for each token, in fp64."""
    w = {name: np.float64(values) for name, values in weights(labels).items()}

    def linear(name, x):
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def norm(name, x):
        x = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return x * w[f"{name}.LayerNorm.weight"] + w[f"{name}.LayerNorm.bias"]

    first, second = ids_of(f"[CLS] {text} [SEP]"), [] if pair is None else ids_of(f"{pair} [SEP]")
    x = w["embeddings.word_embeddings.weight"][first + second]
    x += w["embeddings.token_type_embeddings.weight"][[0] * len(first) + [1] * len(second)]
    x = norm("embeddings", x + w["embeddings.position_embeddings.weight"][: len(x)])
    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        q, k, v = (
            linear(f"{layer}.attention.self.{name}", x).reshape(len(x), HEADS, -1).swapaxes(0, 1)
            for name in ("query", "key", "value")
        )
        attended = (softmax(q @ k.mT / math.sqrt(WIDTH / HEADS)) @ v).swapaxes(0, 1)
        x += linear(f"{layer}.attention.output.dense", attended.reshape(x.shape))
        x = norm(f"{layer}.attention.output", x)
        inner = linear(f"{layer}.intermediate.dense", x)
        inner *= (1 + np.vectorize(math.erf)(inner / math.sqrt(2))) / 2
        x = norm(f"{layer}.output", x + linear(f"{layer}.output.dense", inner))
    return linear("classifier", np.tanh(linear("pooler.dense", x))) if labels else x


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def pooled(*texts):
    return np.array([states(text).mean(0) for text in texts])


def logits(text, pair=None, labels=1):
    return states(text, pair, labels)[0]
