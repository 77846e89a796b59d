"""Each `format-N.zip` is a home as a release wrote it. They are never written again: add one for each new format."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from crawls import Crawl, daily, day, fetch, frame, urls
from polars.testing import assert_frame_equal

import recrawl
from recrawl.runner import Runner
from recrawl.state import compaction
from recrawl.steps.forget import forget
from recrawl.store.manifest import FORMAT

HOMES = sorted(Path(__file__).parent.glob("format-*.zip"))
SETTINGS = 'budget = 8\n\n[tiers.top]\nvalue = 3\nmax_age = "4d"\n'
DOCS, SHOP = urls("docs.example", 10), urls("shop.example", 10)


def make_home(root):
    """A home with something in every table of the record, filled as the released ones were."""
    crawl = Crawl(root, SETTINGS)
    crawl.ingest(daily(DOCS, 8, every=5, bytes=9_000, etag='"x"') + daily(SHOP, 8, every=2, bytes=30_000))
    crawl.ingest([fetch(SHOP[0], 8, 410), fetch(SHOP[1], 8, 301, location=SHOP[2]), fetch("not a URL", 8)])
    crawl.ingest(pl.DataFrame({"url": [DOCS[0], "https://docs.example/new"], "tier": "top", "id": ["a", "b"]}), "pages")
    signals = [{"url": url, "seen_at": day(when), "lastmod": day(when - 1)} for url in DOCS[:3] for when in (4, 8)]
    crawl.ingest(pl.DataFrame(signals).with_columns(source=pl.lit("https://docs.example/sitemap.xml")), "signals")
    forget(crawl.home, [], (day(2), day(3)), None, Runner(crawl.home.settings.compute))
    crawl.plan(9, 8)
    return crawl


@pytest.fixture(params=HOMES, ids=lambda path: path.stem)
def released(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path / "released")
    return tmp_path / "released"


def test_there_is_a_home_of_each_format():
    assert [path.stem for path in HOMES] == [f"format-{number}" for number in range(1, FORMAT + 1)]


def test_it_can_be_read_as_it_is(released, cli):
    counts = {"fetches": 142, "pages": 2, "signals": 6, "rejects": 1, "plan": 8, "url_stats": 21, "plan_stats": 1}
    columns = ", ".join(f"(SELECT count(*) FROM {view}) AS {view}" for view in counts)
    assert json.loads(cli("query", f"SELECT {columns}", "--format", "json", "--home", released).stdout) == [counts]
    assert "change rate" in cli("explain", DOCS[0], "--home", released).stdout
    assert cli("export", "--format", "urls", "--home", released).stdout.count("https://") == 8
    assert "expect" in cli("report", "--home", released).stdout
    assert "What another budget would buy" in (released / "report.html").read_text(encoding="utf-8")


def test_its_plans_are_accounted_for(released):
    written_as = json.loads((released / "record/manifest.json").read_text())["format"]
    home = recrawl.Home(released)
    visits = home.query("SELECT url FROM plans WHERE fate = 'in_flight'")["url"]
    assert set(visits) == set(home.query("FROM plan")["url"])
    # The rejected row is a finding, and format 1 kept none.
    assert home.check().filter(pl.col("name") != "stopped").height == (written_as > 1)
    home.ingest(frame([fetch(url, 9.5, 304) for url in visits[:5]]))
    home.plan(day(10))
    assert home.query("SELECT planned, reported FROM audits").rows() == [(8, 5)]


def test_it_goes_on_as_a_new_home_would(released, tmp_path):
    old, new = Crawl(released, (released / "recrawl.toml").read_text()), make_home(tmp_path / "new")
    for crawl in (old, new):
        crawl.ingest(daily(DOCS + SHOP[2:], [9.5], every=3), name="next.parquet")
    assert_frame_equal(old.plan(10, 8), new.plan(10, 8))
    for view in ("fetches", "pages", "signals", "url_stats"):
        assert_frame_equal(old.query(f"FROM {view} ORDER BY ALL"), new.query(f"FROM {view} ORDER BY ALL"))


def test_its_parts_mix_with_those_that_have_more_columns(released, monkeypatch):
    crawl = Crawl(released, (released / "recrawl.toml").read_text())
    billed = "SELECT count(*), count(credits), sum(credits) FROM fetches"
    assert crawl.query(billed).row(0) == (142, 0, None)
    for when, tolerated_parts, parts in ((9, 16, 3), (10, 1, 1)):
        monkeypatch.setattr(compaction, "TOLERATED_PARTS", tolerated_parts)
        crawl.ingest([fetch(DOCS[0], when, credits=2.5)], name=f"{when}.parquet")
        assert (crawl.home.manifest.format, len(crawl.home.parts.of("fetches"))) == (FORMAT, parts)
        assert crawl.query(billed).row(0) == (134 + when, when - 8, 2.5 * (when - 8))
        assert crawl.home.scan("fetches").collect()["credits"].sum() == 2.5 * (when - 8)


def test_rows_of_format_1_become_what_ingest_now_makes_of_them(tmp_path):
    """The home has 30 fetches with `last_modified` as ISO text, one of `a;b.example`, and a redirect to such a host."""
    shutil.unpack_archive(Path(__file__).parent / "unclean-1.zip", tmp_path)
    crawl, date = Crawl(tmp_path), "Sun, 01 Mar 2026 10:00:00 GMT"
    crawl.ingest([fetch(DOCS[0], 4, last_modified=date)])
    plan = crawl.plan(9, 20)
    assert set(plan["if_modified_since"]) - {None} == {date}
    assert crawl.query("SELECT sum(changes), count(*) FILTER (';' IN url) FROM url_stats").row(0) == (0, 0)
    assert crawl.query("SELECT count(*) FROM fetches").item() == 32
    assert "https://a;b.example/" in crawl.query("SELECT content FROM rejects").item()
