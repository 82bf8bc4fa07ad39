"""Saves tiny text models with random weights, and what they and some real ones answer.

FOLDER/NAME.json is a case: gemmd's source, the inputs, and what transformers or
sentence-transformers gives for each of them.
"""

import json
import logging
import sys
import unicodedata
from pathlib import Path
from typing import Any

import torch
import transformers
from sentence_transformers import SentenceTransformer, models
from tokenizers import ByteLevelBPETokenizer, processors
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, AutoTokenizer

FOLDER = Path(sys.argv[1]).resolve()
TEXTS = [
    "A cat sleeps on the sofa.",
    "Interest rates rose by 0.25% on 2024-03-01, didn't they?",
    "def f(x):\n\treturn x**2  # <s> [SEP] <pad> <mask>",
    "Съешь ещё этих мягких булок. ΟΔΥΣΣΕΥΣ İstanbul Straße",
    "東京は日本の首都です。 한국어 문장입니다. ภาษาไทย",
    "مرحبا بالعالم שלום עולם नमस्ते दुनिया",
    "Great \U0001f44d\U0001f3fd \U0001f468\u200d\U0001f469\u200d\U0001f467 \U0001f1eb\U0001f1f7",
    unicodedata.normalize("NFD", "Crème brûlée à Hà Nội, Ångström"),
    " \t odd\u00a0blanks\u2003and\u200bbreaks\r\n\u3000\x00here \n",
    "",
    " ",
    "x" * 120,
    "It was a long night, and the ferry would not leave before the fog had lifted. " * 40,
]
PAIRS = [["Where does the cat sleep?", text] for text in TEXTS] + [[TEXTS[-1], TEXTS[0]]]

LIBRARY_MODELS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "intfloat/e5-small-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
]
# The last two could take 8,192 tokens, which would cost minutes.
BARE_MODELS = {
    "FacebookAI/roberta-base": "",
    "answerdotai/ModernBERT-base": "?max_tokens=300",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "?max_tokens=300&pooling=last",
}
CLASSIFIERS = {
    "cross-encoder/ms-marco-MiniLM-L6-v2": PAIRS,
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": TEXTS,
}

LIMIT = 150  # beyond MPNet's last bucket of distances
SIZES = {"hidden_size": 48, "num_hidden_layers": 3, "num_attention_heads": 4}
SIZES |= {"intermediate_size": 72, "max_position_embeddings": LIMIT + 2}
SIZES |= {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
GROUPED = {"num_key_value_heads": 2}
WINDOWED = {"use_sliding_window": True, "sliding_window": 7, "max_window_layers": 1}
LLAMA_3 = {"rope_type": "llama3", "factor": 8.0, "original_max_position_embeddings": 32}
LLAMA_3 |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
BIASES = {"attention_bias": True, "mlp_bias": True}
# By family, and after a "+" by what is unusual.
ARCHITECTURES: dict[str, dict[str, Any]] = {
    "bert": {},
    "bert+relu": {"hidden_act": "relu", "layer_norm_eps": 0.01},
    "bert+untyped": {},
    "distilbert": {"hidden_dim": 72},
    "roberta": {},
    "xlm-roberta": {"hidden_act": "gelu_new"},
    "mpnet": {},
    "modernbert": {"local_attention": 8},
    "modernbert+biases": BIASES
    | {"norm_bias": True, "classifier_bias": True, "classifier_pooling": "mean"},
    "llama": GROUPED | {"rope_scaling": LLAMA_3},
    "llama+biases": BIASES | {"rope_scaling": {"rope_type": "linear", "factor": 2.0}},
    "qwen2": GROUPED | WINDOWED,
    "qwen3": GROUPED | {"head_dim": 20, "rope_theta": 1e6},
}
POOLINGS = ["mean", "cls", "lasttoken", "max", "mean_sqrt_len_tokens", "weightedmean"]


def record(name: str, source: object, inputs: list[Any], rows: Any, task: str) -> None:
    case = {"source": str(source), "task": task, "inputs": inputs, "rows": [*map(list_of, rows)]}
    (FOLDER / f"{name.replace('+', '-')}.json").write_text(json.dumps(case))


def list_of(row: Any) -> Any:
    return row.tolist()


def outputs(model: Any, source: object, inputs: list[Any], limit: int | None) -> list[Any]:
    """One at a time, so that padding has no part in them. A text without tokens gets zeros."""
    tokenizer = AutoTokenizer.from_pretrained(source)
    names = (
        {"input_ids", "token_type_ids"}
        if hasattr(model.config, "type_vocab_size")
        else {"input_ids"}
    )

    def run(texts: str | list[str]) -> Any:
        columns = [[text] for text in ([texts] if isinstance(texts, str) else texts)]
        tokens = tokenizer(*columns, truncation=True, max_length=limit, return_tensors="pt")
        if tokens.input_ids.numel() == 0:
            return torch.zeros(1, model.config.hidden_size)
        return model(**{name: tokens[name] for name in names & tokens.keys()})[0][0]

    return [run(texts) for texts in inputs]


def record_bare(name: str, source: object, options: str) -> None:
    model = AutoModel.from_pretrained(source, dtype=torch.float32)
    states = outputs(model, source, TEXTS, 300 if "max_tokens=300" in options else None)
    rows = [each[-1] if "pooling=last" in options else each.mean(0) for each in states]
    record(name, f"{source}{options}", TEXTS, rows, "embed")


def record_classifier(name: str, source: object, inputs: list[Any]) -> None:
    model = AutoModelForSequenceClassification.from_pretrained(source, dtype=torch.float32)
    record(name, source, inputs, outputs(model, source, inputs, None), "classify")


def record_library(name: str, source: object) -> None:
    rows = SentenceTransformer(str(source), device="cpu").encode(TEXTS, batch_size=1)
    record(name, source, TEXTS, rows, "embed")


def small_tokenizer(**settings: Any) -> Any:
    special = ["<s>", "<pad>", "</s>"]
    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator(TEXTS, 300, show_progress=False, special_tokens=special)
    trained.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", "<s> $A </s> $B:1 </s>:1", [("<s>", 0), ("</s>", 2)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=trained._tokenizer,
        model_max_length=LIMIT,
        **dict(zip(("bos_token", "pad_token", "eos_token"), special, strict=True)),
        **settings,
    )


def save_tiny(name: str, kind: Any, architecture: str, **saving: Any) -> Path:
    untyped = {"model_input_names": ["input_ids", "attention_mask"]}
    tokenizer = small_tokenizer(**(untyped if "untyped" in architecture else {}))
    settings = SIZES | ARCHITECTURES[architecture] | {"vocab_size": len(tokenizer), "num_labels": 3}
    model = kind.from_config(AutoConfig.for_model(architecture.partition("+")[0], **settings))
    # The usual start, with biases of 0 and small weights, would hide most mistakes.
    for path, values in model.named_parameters():
        values.normal_("norm" in path.lower() and path.endswith("weight"), 0.15)
    folder = FOLDER / name.replace("+", "-")
    model.to(saving.pop("dtype", torch.float32)).save_pretrained(folder, **saving)
    tokenizer.save_pretrained(folder)
    return folder


def record_tiny() -> None:
    for architecture in ARCHITECTURES:
        name = f"tiny-{architecture}"
        options = "?pooling=last" if architecture.startswith("qwen") else ""
        record_bare(name, save_tiny(name, AutoModel, architecture), options)
        folder = save_tiny(f"{name}-head", AutoModelForSequenceClassification, architecture)
        record_classifier(f"{name}-head", folder, PAIRS)
    for dtype in ("bfloat16", "float16"):
        name, saving = f"tiny-{dtype}-shards", {"dtype": getattr(torch, dtype)}
        kind = transformers.AutoModelForCausalLM
        record_bare(name, save_tiny(name, kind, "qwen3", max_shard_size="40KB", **saving), "")


def record_modules() -> None:
    def save(name: str, *modules: Any, lowers: bool = False, **settings: Any) -> None:
        body = models.Transformer(str(FOLDER / "tiny-bert"), 40, do_lower_case=lowers)
        SentenceTransformer(modules=[body, *modules], **settings).save(
            str(FOLDER / name), create_model_card=False
        )
        record_library(name, FOLDER / name)

    width = SIZES["hidden_size"]
    for pooling in POOLINGS:
        save(f"tiny-{pooling}", models.Pooling(width, pooling))
    plain = models.Dense(20, 8, bias=False, activation_function=torch.nn.Identity())
    later = [models.Dense(width, 20), plain, models.Normalize()]
    save("tiny-dense", models.Pooling(width), *later, lowers=True)
    prompts = {"prompts": {"query": "Find this: "}, "default_prompt_name": "query"}
    save("tiny-prompt", models.Pooling(width), **prompts)
    save("tiny-unpooled-prompt", models.Pooling(width, include_prompt=False), **prompts)


def record_real() -> None:
    for source in LIBRARY_MODELS:
        record_library(Path(source).name, source)
    for source, options in BARE_MODELS.items():
        record_bare(Path(source).name, source, options)
    for source, inputs in CLASSIFIERS.items():
        record_classifier(Path(source).name, source, inputs)


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    transformers.logging.disable_progress_bar()
    logging.disable(logging.WARNING)
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    record_tiny()
    record_modules()
    record_real()
