import shutil
import zlib
from pathlib import Path

import polars as pl
import pytest
from crawls import Crawl, daily, day, fetch, random_log, urls
from polars.testing import assert_frame_equal

from recrawl.errors import RecrawlError
from recrawl.runner import Runner
from recrawl.steps import rebuild as repair
from recrawl.steps.forget import forget
from recrawl.store.manifest import FORMAT
from recrawl.store.tables import CHECKPOINT, STATE

KEEP = '[storage]\nkeep_fetches = "4d"\n'
PAGES = urls("a.example", 6)


def rebuild(crawl, **options):
    repair.rebuild(crawl.home, Runner(crawl.home.settings.compute), **options)


def assert_alike(crawl, whole):
    for table in STATE:
        assert_frame_equal(crawl.home.scan(table).collect(), whole.home.scan(table).collect(), check_exact=True)
    oldest = crawl.query("SELECT min(fetched_at) FROM fetches").item()
    for view in ("spend", "host_days", "changes", f"fetches WHERE fetched_at >= '{oldest}'"):
        assert_frame_equal(*(each.query(f"FROM {view} ORDER BY ALL") for each in (crawl, whole)))


def test_a_home_that_lets_rows_go_knows_all_that_one_which_keeps_them_does(tmp_path):
    log = random_log(3, pages=60, rows=1200).sort("fetched_at").with_row_index()
    time, is_late = pl.col("fetched_at"), (pl.col("index") % 5 == 0) & (pl.col("fetched_at") >= day(16))
    crawl, whole = Crawl(tmp_path / "short", KEEP), Crawl(tmp_path / "whole")
    for rows in (time < day(11), time.is_between(day(10), day(20)) & ~is_late, is_late):
        for each in (crawl, whole):
            each.ingest(log.filter(rows).drop("index"))
    assert crawl.query("SELECT min(fetched_at) FROM fetches").item() == day(15)
    assert_alike(crawl, whole)

    again = crawl.ingest(log.drop("index"))
    assert (again.rows - again.repeats, len(again.warnings)) == (0, 1)
    rebuild(crawl)
    rebuild(whole)
    assert_alike(crawl, whole)
    for when, budget in ((17, 20), (21, "1500/month")):
        assert_frame_equal(crawl.plan(when, budget), whole.plan(when, budget), check_exact=True)
    with pytest.raises(RecrawlError, match="keep_fetches"):
        crawl.plan(10, 20)


def test_what_was_learned_outlives_a_polars_with_other_hashes(tmp_path, monkeypatch):
    crawl = Crawl(tmp_path, KEEP)
    crawl.ingest([*daily(PAGES[1:], 12, extractor="v1"), fetch(PAGES[0], 0, content=0), fetch(PAGES[0], 1, 410)])
    told = crawl.query("FROM changes")
    monkeypatch.setattr(pl.Series, "hash", lambda self, plain=pl.Series.hash: plain(self, 7))
    rebuild(crawl)
    crawl.ingest(daily(PAGES[1:], [12], extractor="v1"))
    crawl.plan(13, 5)
    assert_frame_equal(crawl.query("FROM changes"), told)
    assert crawl.query("SELECT DISTINCT outcome FROM fetches").item() == "unchanged"
    stats = crawl.query("SELECT DISTINCT state, fetches, changes FROM url_stats ORDER BY fetches")
    assert stats.select("fetches", "changes").rows() == [(2, 0), (13, 0)]
    assert stats["state"][0] == "gone"


def test_an_old_row_counts_only_if_it_cannot_have_been_counted(tmp_path):
    crawl = Crawl(tmp_path, KEEP)
    crawl.ingest(daily(PAGES, 12))
    intake = crawl.ingest([fetch(PAGES[0], 2, content=0), fetch("https://a.example/other", 2, content=0)])
    assert "1 row" in intake.warnings[0]
    assert crawl.query("SELECT sum(requests) FROM spend").item() == 12 * len(PAGES) + 1


def test_forgetting_reaches_the_past_only_as_a_whole(tmp_path, caplog):
    crawl = Crawl(tmp_path, KEEP)
    crawl.ingest(daily(PAGES, 12))
    for until, days_left in ((3, 12), (9, 3)):
        forget(crawl.home, [], (None, day(until)), None, Runner(crawl.home.settings.compute))
        assert crawl.query("SELECT sum(fetches), sum(requests) FROM days").row(0) == (days_left * len(PAGES), 72)
    assert caplog.text.count("keep_fetches") == 1


def test_a_lost_file_of_the_past_takes_the_rest_along(tmp_path):
    crawl = Crawl(tmp_path, KEEP)
    crawl.ingest(daily(PAGES, 12))
    crawl.home.parts.path(crawl.home.parts.of("checkpoint_versions")[0]).unlink()
    rebuild(crawl, drop_lost=True)
    assert crawl.home.scan("urls").collect()["fetches"].to_list() == [5] * len(PAGES)


def test_the_checkpoint_changes_only_with_the_format():
    """Its columns are the state's. Any change to them needs a migration, and then a new number here."""
    assert (FORMAT, zlib.crc32(str(CHECKPOINT).encode())) == (3, 2028857400)


def test_a_past_and_a_takedown_that_format_2_wrote_still_hold(tmp_path):
    """The archive is a record of twelve days, with four kept and b.example taken down. It is never written again."""
    shutil.unpack_archive(Path(__file__).with_name("retained-2.zip"), tmp_path / "old")
    crawl, whole = Crawl(tmp_path / "old", KEEP), Crawl(tmp_path / "whole")
    rebuild(crawl)
    crawl.ingest(daily(PAGES + urls("b.example", 2), 13, every=3))
    whole.ingest(daily(PAGES, 13, every=3))
    assert_frame_equal(crawl.plan(14, 4), whole.plan(14, 4))
    assert crawl.query("SELECT sum(requests) FROM spend").item() == 13 * 8
    told = "SELECT url, kind, seen_at FROM changes WHERE url LIKE '%a.example%' ORDER BY ALL"
    assert_frame_equal(crawl.query(told), whole.query(told))
