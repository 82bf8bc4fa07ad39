"""The README and docs/ hang together, and list what the program has."""

import re
import subprocess

import pytest

from loadtest import headlines
from tests.interop.manual import PAGES, ROOT, anchors, blocks, links, prose

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@every_page
def test_links_lead_somewhere(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


@every_page
def test_no_example_or_answer_goes_unchecked(page):
    unchecked = [block for block in blocks(page) if not block.kind]
    assert [block.line for block in unchecked if block.language == "json"] == []
    for text in (prose(page), *(block.code for block in unchecked)):
        assert not re.search(r"\bcurl [^`]*(localhost|127\.0\.0\.1|://)", text)


def test_the_readme_links_to_every_page_or_to_the_index_of_benchmarks():
    index = ROOT / "docs/benchmarks/README.md"
    benchmarks = {page for page in PAGES if page.parent == index.parent} - {index}
    assert set(PAGES[1:]) - benchmarks - {path for path, _ in links(PAGES[0])} == set()
    assert benchmarks - {path for path, _ in links(index)} == set()


def test_the_chart_shows_the_headline_figures():
    assert headlines.CHART.read_text(encoding="utf-8") == headlines.chart()


def test_every_flag_is_in_the_table_of_settings(pytestconfig):
    usage = subprocess.check_output([pytestconfig.getoption("binary"), "--help"], text=True)
    cells = re.findall(r"^\| (`--.*?) \| ", prose(ROOT / "docs/operations.md"), re.MULTILINE)
    listed = re.findall(r"`(--[a-z-]+)", " ".join(cells))
    assert sorted(listed) == sorted(re.findall(r"^  (--[a-z-]+)", usage, re.MULTILINE))


def test_every_code_is_in_the_table_of_errors(gemmd):
    metrics = gemmd.send("GET", "/metrics").body.decode()
    listed = re.findall(r"^\| \d+ \| `(\w+)`", prose(ROOT / "docs/errors.md"), re.MULTILINE)
    assert sorted(listed) == sorted(re.findall(r'gemmd_refusals_total\{reason="(\w+)"', metrics))
