"""A site's text steers no terminal, wherever it is shown."""

import json
import re

import pytest
from crawls import Crawl, daily, urls

from recrawl.cli.inspecting import query
from recrawl.report.page import write_report

HOSTILE = "=a\x1b[2J\x9b\x7f\x07\u202eb"
RAW = re.compile("[\x1b\x9b\x7f\x07\u202e]")


@pytest.fixture(scope="module")
def crawl(tmp_path_factory):
    crawl = Crawl(tmp_path_factory.mktemp("hostile"))
    crawl.ingest(daily(urls("a.example", 2), 1, page_type=HOSTILE))
    return crawl


def test_the_report_spells_them_out(crawl):
    page = write_report(crawl.home).read_text(encoding="utf-8")
    assert r"a\x1b[2J\x9b" in page and not RAW.search(page)


@pytest.mark.parametrize("format", ["table", "csv", "json"])
def test_queries_in_cells_lists_and_names(crawl, capsys, format):
    query(f'SELECT page_type AS "{HOSTILE}", [page_type] AS list FROM waste', format=format, home=crawl.root)
    printed = capsys.readouterr().out
    assert "[2J" in printed and not RAW.search(printed)
    if format == "json":
        assert json.loads(printed) == [{HOSTILE: HOSTILE, "list": [HOSTILE]}]
    if format == "csv":
        assert [line[:2] for line in printed.splitlines()] == ["'=", "'="]
