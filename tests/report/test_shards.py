"""The report is summed a shard at a time, and says what a look at all URLs at once would."""

import numpy as np
import pytest
from crawls import Crawl, daily, fetch, random_log, urls
from polars.testing import assert_frame_equal

from recrawl.report import breakdowns, news
from recrawl.report.advice import advise
from recrawl.report.snapshot import Snapshot


def in_shards(home, count):
    """As if the home had so many. Its files serve any number."""
    snapshot = Snapshot.of(home)
    snapshot.manifest.shards = count
    return snapshot


@pytest.mark.parametrize("planned", [False, True])
def test_the_waste_is_that_of_the_views(tmp_path, planned):
    crawl = Crawl(tmp_path)
    crawl.ingest(random_log(1, pages=60, hosts=5))
    if planned:
        crawl.plan(21, 10)
    marts = in_shards(crawl.home, 8).marts
    for view in ("waste_by_host", "waste_by_page_type"):
        assert_frame_equal(getattr(marts, view), crawl.query(f"FROM {view}"), check_row_order=False)


def test_advice_and_distributions_do_not_depend_on_the_shards(demo):
    one, many = (in_shards(demo, count) for count in (1, 8))
    assert advise(one) == advise(many) != []
    for each in zip(breakdowns.distributions(one), breakdowns.distributions(many), strict=True):
        assert_frame_equal(*each)


@pytest.mark.parametrize("changing", [0, 3, 200])
def test_the_latest_changes_may_lie_in_older_files(tmp_path, changing):
    crawl, pages = Crawl(tmp_path), urls("a.example", 200)
    crawl.ingest([fetch(url, when + n / 1000, content=when) for when in range(2) for n, url in enumerate(pages)])
    last = [fetch(url, 2 + n / 1000, content=1 + (n < changing)) for n, url in enumerate(pages)]
    crawl.ingest(last + daily(urls("new.example", 50), [2]))
    expected = crawl.query("SELECT url FROM changes WHERE kind = 'changed' ORDER BY seen_at DESC LIMIT 10")
    for count in (1, 4):
        assert_frame_equal(news.latest(in_shards(crawl.home, count)).rows.select("url"), expected)


@pytest.mark.parametrize("pages", [59, 60])
def test_a_host_is_as_late_as_its_median_page(tmp_path, pages):
    crawl, rng, log = Crawl(tmp_path), np.random.default_rng(pages), []
    for url in urls("a.example", pages):
        changes, times = (np.arange(21) + 14 / 24)[rng.random(21) < 0.3], rng.uniform(5, 40, 40).cumsum() / 24
        log += [fetch(url, when, content=np.searchsorted(changes, when)) for when in times[times < 21]]
    crawl.ingest(log)
    crawl.plan(21, 10)
    hour, late = crawl.query(
        "SELECT best_hour, median((24 + hour(last_fetched_at) - best_hour) % 24)"
        " FROM url_stats JOIN host_stats USING (host) GROUP BY ALL"
    ).row(0)
    examples = [example for each in advise(in_shards(crawl.home, 8)) for example in each.examples]
    assert ("a.example", f"fetch at {hour:02}:00 UTC, about {late:.0f} h sooner than now") in examples
