"""Tiny tokenisers, trained here, for the families and settings that no downloaded model has."""

import json

from tokenizers import AddedToken, Regex, Tokenizer, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

from tests.models.tokenisers.strings import strings

QWEN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
LLAMA_3 = QWEN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
SPECIAL = ["<unk>", "<s>", "</s>"]
ADDED = [
    AddedToken("<left>", lstrip=True),
    AddedToken("<right>", rstrip=True, normalized=False),
    AddedToken("self", single_word=True),
    AddedToken("Caf\xe9", normalized=True),
]


def train(model, normalisers, splitters, processor=None, byte_fallback=False):
    tokeniser = Tokenizer(model)
    tokeniser.normalizer = norm.Sequence(normalisers)
    # Whole lines would train slowly, and into tokens of whole lines.
    tokeniser.pre_tokenizer = pre.Sequence(splitters or [pre.Metaspace()])
    options = {"vocab_size": 2500, "special_tokens": SPECIAL, "show_progress": False}
    if isinstance(model, models.Unigram):
        trainer = trainers.UnigramTrainer(unk_token="<unk>", **options)
    elif isinstance(model, models.WordPiece):
        trainer = trainers.WordPieceTrainer(**options)
    else:
        is_byte_level = any(isinstance(splitter, pre.ByteLevel) for splitter in splitters)
        alphabet = pre.ByteLevel.alphabet() if is_byte_level else []
        trainer = trainers.BpeTrainer(initial_alphabet=alphabet, limit_alphabet=500, **options)
    tokeniser.train_from_iterator(strings(1500, [], seed=2), trainer)
    tokeniser.pre_tokenizer = pre.Sequence(splitters)
    tokeniser.post_processor = processor
    if byte_fallback:
        tokeniser = with_byte_fallback(tokeniser)
    tokeniser.add_tokens(ADDED)
    return tokeniser


def with_byte_fallback(tokeniser):
    description = json.loads(tokeniser.to_str())
    description["model"]["byte_fallback"] = True
    vocab = description["model"]["vocab"]
    for name in (f"<0x{byte:02X}>" for byte in range(256)):
        if isinstance(vocab, list):
            vocab.append([name, 0.0])
        else:
            vocab.setdefault(name, len(vocab))
    return Tokenizer.from_str(json.dumps(description))


def template(single, pair):
    ids = [("<s>", 1), ("</s>", 2)]
    return processors.TemplateProcessing(single=single, pair=pair, special_tokens=ids)


def byte_level(pattern):
    bytes_only = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    return [pre.Split(Regex(pattern), "isolated"), bytes_only]


def after_byte_level(processor):
    return processors.Sequence([processors.ByteLevel(trim_offsets=False), processor])


def splitting(behaviour, invert):
    split = pre.Split(Regex(r"[aeiou]|\s|\d\w"), behaviour, invert)
    return lambda: train(models.BPE(unk_token="<unk>"), [norm.NFD()], [split])


PIPELINES = {
    "qwen2": lambda: train(
        models.BPE(), [norm.NFC()], byte_level(QWEN), processors.ByteLevel(trim_offsets=False)
    ),
    "qwen3-embedding": lambda: train(
        models.BPE(),
        [norm.NFC()],
        byte_level(QWEN),
        after_byte_level(template("$A </s>", "$A $B </s>")),
    ),
    "llama-3": lambda: train(
        models.BPE(ignore_merges=True),
        [],
        byte_level(LLAMA_3),
        after_byte_level(template("<s> $A", "<s> $A <s>:1 $B:1")),
    ),
    "llama-2": lambda: train(
        models.BPE(unk_token="<unk>", fuse_unk=True),
        [norm.Prepend("\u2581"), norm.Replace(" ", "\u2581")],
        [],
        template("<s> $A", "<s> $A <s>:1 $B:1"),
        byte_fallback=True,
    ),
    "mistral": lambda: train(
        models.BPE(unk_token="<unk>", fuse_unk=True),
        [],
        [pre.Metaspace(prepend_scheme="first", split=False)],
    ),
    "prefixed-bytes": lambda: train(
        models.BPE(),
        [norm.NFKC(), norm.Strip()],
        [pre.Digits(), pre.ByteLevel(add_prefix_space=True)],
        processors.RobertaProcessing(("</s>", 2), ("<s>", 1)),
    ),
    "unigram": lambda: train(
        models.Unigram(),
        [norm.Nmt(), norm.NFKC(), norm.Replace(Regex(" {2,}"), " ")],
        [pre.Metaspace()],
        byte_fallback=True,
    ),
    "wordpiece": lambda: train(
        models.WordPiece(unk_token="<unk>"),
        [norm.Replace("``", '"'), norm.NFKD(), norm.StripAccents(), norm.Lowercase()],
        [pre.CharDelimiterSplit("="), pre.Whitespace(), pre.Punctuation("contiguous")],
        processors.BertProcessing(("</s>", 2), ("<s>", 1)),
    ),
    "split-removed": splitting("removed", True),
    "split-previous": splitting("merged_with_previous", False),
    "split-next": splitting("merged_with_next", True),
}
