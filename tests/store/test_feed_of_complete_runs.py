"""Where the user says that each run is complete, the feed tells of the pages that drop out."""

import polars as pl
import pytest
from crawls import Crawl, day, urls

from recrawl.runner import Runner
from recrawl.steps.rebuild import rebuild

AD, *OTHERS = urls("a.example", 10)
PRICES = '[ingest]\nhash_columns = ["price"]\n'
COMPLETE = PRICES + '[hosts."a.example"]\ncomplete_runs = true\n'


def run(when, pages, price=10):
    return pl.DataFrame({"url": pages, "fetched_at": day(when), "status": 200, "price": price})


def news(crawl):
    columns = "url, kind, state, since, seen_at, old.price::INT, new.price::INT"
    return crawl.query(f"SELECT {columns} FROM changes WHERE kind != 'new' ORDER BY seq").rows()


def lacking_the_ad(root, settings=COMPLETE, runs=(2, 3)):
    crawl = Crawl(root, settings)
    crawl.ingest(pl.concat(run(when, [AD, *OTHERS, "https://b.example/"]) for when in (0, 1)))
    for when in runs:
        crawl.ingest(run(when, OTHERS))
    return crawl


GONE = (AD, "gone", "gone", day(1), day(3), 10, None)


def test_a_page_that_two_runs_lack_is_gone_once_in_the_feed_as_in_the_plan(tmp_path):
    crawl = lacking_the_ad(tmp_path, runs=[2])
    assert news(crawl) == []
    for when in (3, 4, 5):
        crawl.ingest(run(when, OTHERS))
    rebuild(crawl.home, Runner(crawl.home.settings.compute))
    assert news(crawl) == [GONE]
    crawl.plan(6, 5)
    assert crawl.query("SELECT url FROM url_stats WHERE state = 'gone'").rows() == [(AD,)]


@pytest.mark.parametrize(("price", "more"), [(10, []), (8, [(AD, "changed", "live", day(1), day(4), 10, 8)])])
def test_it_is_back_when_a_run_shows_it_again(tmp_path, price, more):
    crawl = lacking_the_ad(tmp_path)
    for when in (4, 5):
        crawl.ingest(pl.concat([run(when, OTHERS), run(when, [AD], price)]))
    rebuild(crawl.home, Runner(crawl.home.settings.compute))
    assert news(crawl) == [GONE, (AD, "back", "live", day(3), day(4), 10, 10), *more]


def test_a_late_file_that_has_it_takes_the_row_back(tmp_path):
    crawl = lacking_the_ad(tmp_path)
    crawl.ingest(run(3, [AD]))
    assert news(crawl) == [GONE, (AD, "correction", "live", day(1), day(3), None, 10)]


def test_the_feed_follows_the_setting_with_no_new_fetch(tmp_path):
    assert news(lacking_the_ad(tmp_path, PRICES)) == []
    for settings, kinds in ((COMPLETE, ["gone"]), (PRICES, ["gone", "correction"])):
        crawl = Crawl(tmp_path, settings)
        crawl.plan(4, 5)
        assert [row[1] for row in news(crawl)] == kinds


def test_the_first_part_of_a_run_after_some_nights_with_none_drops_nothing(tmp_path):
    crawl = lacking_the_ad(tmp_path, runs=[])
    crawl.ingest(run(5, OTHERS[:3]))
    crawl.plan(5.1, 5)
    assert news(crawl) == []
    assert crawl.query("SELECT DISTINCT state FROM url_stats").item() == "live"
