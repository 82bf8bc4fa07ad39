"""Real English that every Python has: its language reference, and its library's docstrings."""

import ast
import random
import re
import sysconfig
import warnings
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics


@cache
def _docstrings() -> list[str]:
    found = []
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py")):
        with warnings.catch_warnings(action="ignore"):
            nodes = ast.walk(ast.parse(path.read_bytes()))
        documented = (node for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef))
        found += [ast.get_docstring(node) or "" for node in documented]
    return found


def _sample(texts: list[str], least_words: int, most_words: int, count: int) -> list[str]:
    """Prose only, which ends in a full stop. A smaller sample is the start of a larger one."""
    prose = {" ".join(text.split()) for text in texts if re.match(r"[A-Z].*\.$", text, re.DOTALL)}
    fitting = sorted(text for text in prose if least_words <= len(text.split()) <= most_words)
    random.Random(0).shuffle(fitting)
    return [fitting[index % len(fitting)] for index in range(count)]


def paragraphs(count: int) -> list[str]:
    pages = [*topics.values(), *_docstrings()]
    return _sample([part for page in pages for part in page.split("\n\n")], 16, 1000, count)


def queries(count: int) -> list[str]:
    return _sample([text.partition("\n")[0] for text in _docstrings()], 6, 15, count)
