"""Every path that the docs put in backticks exists. test_manual.py follows their links."""

import re

import pytest

from tests.interop.manual import PAGES, ROOT, prose

FOLDERS = "compute|proto|server|deploy|tests|loadtest|docs|\\.ci"
# A word in capitals stands for any name.
PLACEHOLDER = re.compile(r"(?<=/)[A-Z]+\b")


def named_paths(page):
    for span in re.findall(r"`([^`]+)`", prose(page)):
        yield from re.findall(rf"(?<![\w./-])(?:{FOLDERS})/[\w./*-]*", span)


def exists(path):
    return (ROOT / path).exists() or any(ROOT.glob(PLACEHOLDER.sub("*", path)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_named_paths_exist(page):
    assert [path for path in named_paths(page) if not exists(path)] == []


def test_the_architecture_names_every_folder_of_the_product():
    sources = [
        path for top in ("compute", "proto", "server") for path in ROOT.glob(f"{top}/**/*.*")
    ]
    folders = {f"{path.parent.relative_to(ROOT)}/" for path in sources}
    assert folders - set(named_paths(ROOT / "docs/architecture.md")) == set()
