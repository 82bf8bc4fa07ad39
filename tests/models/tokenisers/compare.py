"""gemmd's tokenisers give the ids, types and offsets of `tokenizers`."""

import functools
import os
import random
import struct
import subprocess
import unicodedata
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from tokenizers import BertWordPieceTokenizer, Tokenizer

from tests.models.tokenisers.pipelines import PIPELINES
from tests.models.tokenisers.strings import strings

COUNT = int(os.environ["STRINGS"])
MODELS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "intfloat/e5-small-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "FacebookAI/roberta-base",
    "answerdotai/ModernBERT-base",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
]
FILES = ["tokenizer.json", "vocab.txt", "tokenizer_config.json", "special_tokens_map.json"]


class Pair:
    """The same tokeniser in gemmd and in `tokenizers`. Each gives (id, type, start, stop) lists."""

    def __init__(self, folder, process):
        self.process = process
        if (folder / "tokenizer.json").exists():
            self.reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
        else:
            self.reference = Tokenizer.from_str(
                BertWordPieceTokenizer(str(folder / "vocab.txt")).to_str()
            )
        self.reference.no_padding()
        self.added = [token.content for token in self.reference.get_added_tokens_decoder().values()]
        self.added.sort()
        self.differs_alone = functools.cache(self.differs_alone)

    def ours(self, text, pair=None, limit=0, left=False, bare=False):
        first, second = text.encode(), (pair or "").encode()
        sizes = len(first), 0xFFFFFFFF if pair is None else len(second)
        self.process.stdin.write(struct.pack("4I", limit, left + 2 * bare, *sizes) + first + second)
        self.process.stdin.flush()
        count, self.was_cut = struct.unpack("2I", self.process.stdout.read(8))
        return list(struct.iter_unpack("4I", self.process.stdout.read(16 * count)))

    def theirs(self, text, pair=None, limit=0, left=False, bare=False):
        self.reference.no_truncation()
        if limit:
            self.reference.enable_truncation(limit, direction="left" if left else "right")
        found = self.reference.encode(text, pair, add_special_tokens=not bare)
        places = [byte_places(text), byte_places(pair or "")]
        rows = zip(found.ids, found.type_ids, found.offsets, found.sequence_ids, strict=True)
        return [
            (i, kind, *(places[which or 0][at] for at in span)) for i, kind, span, which in rows
        ]

    def differs_alone(self, char):
        """Whether a character shows a difference in Unicode version, beside plain neighbours."""
        old = unicodedata.ucd_3_2_0.category(char)
        if old != "Cn" and old == unicodedata.category(char):
            return False
        probe = (
            f"a{char}b {char}{char}'s 1{char}2 .{char}. a\u0345{char}\u0334 self{char} \xaa{char}"
        )
        return self.ours(probe) != self.theirs(probe)

    def without_new_characters(self, text):
        return "".join(char for char in text if not self.differs_alone(char))


def byte_places(text):
    places = [0]
    for char in text:
        places.append(places[-1] + len(char.encode()))
    return places


def ids(tokens):
    return [token[:2] for token in tokens]


@pytest.fixture(scope="module", params=[*MODELS, *PIPELINES])
def both(request, tmp_path_factory):
    if request.param in PIPELINES:
        folder = tmp_path_factory.mktemp("tokeniser")
        PIPELINES[request.param]().save(str(folder / "tokenizer.json"))
    else:
        folder = Path(snapshot_download(request.param, allow_patterns=FILES))
    command = [os.environ["TOKENISE"], folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Pair(folder, process)
    assert process.returncode == 0


def loses_characters(both, text):
    """`tokenizers` shifts the offsets after a character that BPE or SentencePiece's table drops."""
    normaliser = both.reference.normalizer
    if type(normaliser).__name__ == "Precompiled":
        return not all(normaliser.normalize_str(char) for char in text)
    decoder = both.reference.decoder
    return type(decoder).__name__ == "ByteLevel" and not all(
        both.reference.decode(both.reference.encode(char).ids) == char
        or (normaliser and normaliser.normalize_str(char) != char)
        for char in set(text)
    )


def test_whole_texts(both, request):
    by_version = 0
    for text in strings(COUNT, both.added):
        ours, theirs = both.ours(text), both.theirs(text)
        if ours == theirs:
            continue
        by_version += ids(ours) != ids(theirs)
        text = both.without_new_characters(text)
        ours, theirs = both.ours(text), both.theirs(text)
        assert ids(ours) == ids(theirs), ascii(text)
        assert ours == theirs or loses_characters(both, text), ascii(text)
    print(f"\n{request.node.name}: {by_version} of {COUNT} differ by Unicode version")
    assert by_version <= COUNT / 100


def test_cut_texts_and_pairs(both):
    rng = random.Random(3)
    pool = [both.without_new_characters(text) for text in strings(600, both.added, seed=4)]

    def make():
        return "".join(rng.choices(pool, k=rng.choice([0, 1, 2, 30, 80])))

    for _ in range(COUNT // 40):
        case = make(), rng.choice([None, make()]), rng.randint(5, 200)
        options = {"left": rng.random() < 0.5, "bare": rng.random() < 0.2}
        whole = both.ours(*case[:2], bare=options["bare"])
        ours, theirs = both.ours(*case, **options), both.theirs(*case, **options)
        assert both.was_cut == (len(ours) < len(whole))
        assert ids(ours) == ids(theirs), ascii((case, options))
        assert ours == theirs or loses_characters(both, case[0] + (case[1] or ""))
