"""Seeded strings for the tokenisers: half real text, half made to be awkward."""

import contextlib
import functools
import gettext
import random
import sysconfig
import unicodedata
from pathlib import Path

ODDITIES = [
    *" \t\n\r\v\f\x00\x01\x04\x1f\x7f\x85\xa0\xad\u1680\u180e\u2003\u200b\u200c\u200d\u2028\u202f",
    *"\u3000\ufeff\ufffd\ufe0f\ue000\u0301\u0308\u0323\u0334\u0345\u3099\uff9e\u2581\u0120",
    *"\u0130\u0131\u017f\u212a\u212b\u1e9e\u03a3\u03c2\ufb01\ufdfa\u2460\xb2\xbd\u0663\u2167",
    *["  ", "    ", "\r\n", "\n\n", " \n ", "'s", "'S", "'ll", "'RE", "n't", "##", "...", "``"],
    *["e\u0301", "\u1112\u1161\u11ab", "\uff76\uff9e", "\u0915\u094d\u0937", "1234567", "3.14"],
    *["\U0001f468\u200d\U0001f469\u200d\U0001f467", "\U0001f1eb\U0001f1f7", "1\ufe0f\u20e3"],
    *["\U0001f44d\U0001f3fd", "\U0001f600", "\U0001f979", "\u4e2d\u6587", "\U00020000"],
]


@functools.cache
def real_lines():
    """Lines of Python's library, and the system's translated messages in every language it has."""
    code = Path(sysconfig.get_path("stdlib")).glob("*.py")
    lines = {line for path in code for line in path.read_text(errors="replace").splitlines()}
    messages = set()
    for path in Path("/usr/share/locale").glob("*/LC_MESSAGES/*.mo"):
        with path.open("rb") as file, contextlib.suppress(ValueError, IndexError, OSError):
            messages.update(gettext.GNUTranslations(file)._catalog.values())
    return [sorted(group) for group in (lines, messages) if group]


def real(rng):
    group = rng.choice(real_lines())
    return rng.choice([" ", "\n"]).join(rng.choices(group, k=rng.choice([1, 1, 1, 3])))


def character(code):
    return "?" if 0xD800 <= code < 0xE000 else chr(code)


def neighbours(rng):
    first = rng.randrange(rng.choice([0x250, 0x3400, 0x10000, 0x20000, 0x10FF00]))
    return "".join(character(first + rng.randrange(64)) for _ in range(rng.randint(1, 5)))


def generated(rng, added):
    makers = [
        lambda: rng.choice(ODDITIES),
        lambda: rng.choice(ODDITIES),
        lambda: rng.choice(ODDITIES) * rng.randint(2, 40),
        lambda: " ",
        lambda: neighbours(rng),
        lambda: real(rng)[: rng.randrange(30)],
        lambda: unicodedata.normalize("NFD", real(rng)[:20]).upper(),
        lambda: rng.choice(added)[: rng.choice([3, 99, 99, 99])],
        lambda: rng.choice("ab=0") * rng.choice([2, 3, 5, 17, 100, 101]),
    ]
    return "".join(rng.choice(makers)() for _ in range(rng.randrange(10)))


def strings(count, added, seed=1):
    """`added` are the tokeniser's added tokens, which are strewn in whole and in part."""
    rng = random.Random(seed)
    return [generated(rng, added or ["x"]) if i % 2 else real(rng) for i in range(count)]
