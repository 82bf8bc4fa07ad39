"""Reads the README and docs/: their code blocks, links and headings."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^ *(```+|~~~+)(\w*)[^\n]*\n(.*?)^ *\1 *$", re.MULTILINE | re.DOTALL)


@dataclass
class Block:
    line: int
    language: str
    code: str
    answer: "Block | None" = None

    @property
    def kind(self):
        """What a test does with it: docs/development.md has the rules."""
        if self.language in ("python", "py"):
            return "python"
        if re.search(r"\bcurl +\S", self.code) and self.language not in ("text", "mermaid"):
            return "curl"
        if self.language == "sh" and re.search(r"^gemmd .*\n\Z", self.code, re.MULTILINE):
            return "server"
        return None


def blocks(page):
    """The page's blocks, with each answer inside the example that it follows."""
    text, found, end = page.read_text(), [], 0
    for fence in FENCE.finditer(text):
        block = Block(text.count("\n", 0, fence.start()) + 1, fence[2], textwrap.dedent(fence[3]))
        follows = found and found[-1].kind and not text[end : fence.start()].strip()
        if follows and block.language in ("json", "text"):
            found[-1].answer = block
        else:
            found.append(block)
        end = fence.end()
    return found


def prose(page):
    return FENCE.sub("", page.read_text())


def links(page):
    """The file and the anchor of each relative link. The anchor may be empty."""
    for target in re.findall(r"\]\(([^)\s]+)", re.sub(r"`[^`]*`", "", prose(page))):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub derives them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
