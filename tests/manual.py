"""The manual's pages, and ways to take them apart."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
_FILES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]
PAGES = {path: path.read_text(encoding="utf-8") for path in _FILES}
README = PAGES[ROOT / "README.md"]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name.replace("README", path.parent.name))


def manual(name):
    return PAGES[ROOT / "docs" / name]


def block(text, start):
    [found] = [code for _, code in FENCE.findall(text) if code.startswith(start)]
    return found


def rows(text):
    """The rows of the tables in a text, each as a dict from its table's headings to its cells."""
    for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        head, _, *body = ([cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in table.splitlines())
        yield from (dict(zip(head, cells, strict=True)) for cells in body)
