"""What sitemaps and listings do to a plan, with the faults that real ones have."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from loopback import HTTP_TOML, Page
from source_files import SHOP, listing, urlset
from source_homes import names

PAGES, DAYS = 200, 40
URLS = [f"https://shop.example/p/{number}" for number in range(PAGES)]
DAY, HOUR = timedelta(days=1), timedelta(hours=1)
NO_RESERVES = f"{HTTP_TOML}[reserves]\ndiscovery = 0\nreestimate = 0\naudit = 0\n"


class Shop:
    """Pages that change now and then. Each day its source was read, and an hour later every page was fetched."""

    def __init__(self, site, crawl, now=None):
        self.site, self.crawl, self.source = site, crawl, site.url("/source")
        self.now = now or datetime.now(UTC).replace(microsecond=0)
        self.days = [self.now - (DAYS - day) * DAY for day in range(DAYS)]
        changed = np.random.default_rng(1).random((DAYS, PAGES)) < 0.05
        self.edited_on = np.maximum.accumulate(changed * np.arange(DAYS)[:, None])
        crawl.use(self.source, more=NO_RESERVES)

    def honest(self, day, page):
        return self.days[self.edited_on[day, page]] - HOUR

    def live(self, lastmod):
        """Put the past into the home, with the lastmods that a function of day and page gives."""
        past = [(day, page) for day in range(DAYS) for page in range(PAGES)]
        rows = pl.DataFrame({"url": URLS * DAYS, "at": [self.days[day] for day, _ in past]})
        hashes = pl.Series(self.edited_on.ravel()).cast(pl.String)
        self.crawl.ingest(rows.select("url", fetched_at=pl.col("at") + HOUR, status=200, content_hash=hashes))
        lastmods = pl.Series([lastmod(*each) for each in past])
        self.crawl.ingest(rows.select("url", seen_at="at", source=pl.lit(self.source), lastmod=lastmods), "signals")
        self.lastmods = dict(zip(URLS, lastmods[-PAGES:], strict=True))

    def poll(self, moved=(), left=(), to=None, spell=datetime.isoformat):
        self.lastmods |= {URLS[page]: to or self.now - HOUR for page in moved}
        gone = {URLS[page] for page in left}
        self.site["/source"] = urlset({url: spell(time) for url, time in self.lastmods.items() if url not in gone})
        return self.crawl.poll()

    def best(self, count, as_of=None):
        """The first visits of a plan that can afford the poll too."""
        return self.crawl.plan(count + 10, as_of).head(count)

    def p_changed(self, as_of=None):
        return self.crawl.plan(2 * PAGES, as_of)["p_changed"]


@pytest.fixture
def shop(site, crawl):
    return Shop(site, crawl)


def test_an_honest_move_leads_the_plan_and_the_poll_is_charged(shop):
    shop.live(shop.honest)
    read = shop.poll(moved=[7, 8])
    assert names(shop.best(2)) == ["7", "8"]
    assert all("lastmod" in reason for reason in shop.best(2)["reason"])
    assert len(shop.crawl.plan(20)) == 20 - read["requests"]


def test_leaving_a_sitemap_prompts_a_visit(shop):
    shop.live(shop.honest)
    shop.poll(left=[7])
    assert names(shop.best(1)) == ["7"]


def test_a_build_stamp_is_discounted_the_first_time(shop):
    shop.live(shop.honest)
    shop.poll(moved=range(PAGES))
    assert shop.p_changed().median() < 0.3


def test_a_stamp_that_always_moves_is_useless_and_rests(shop):
    shop.live(lambda day, page: shop.days[day])
    shop.poll(moved=range(PAGES))
    assert shop.p_changed().median() < 0.15
    assert shop.crawl.poll() is None


def test_pages_whose_lastmod_was_set_once_are_still_visited(shop):
    shop.live(lambda day, page: shop.days[0] - DAY)
    shop.poll()
    assert shop.p_changed().median() == pytest.approx(0.05, abs=0.025)


@pytest.mark.parametrize("hours", [-11, 13])
def test_local_time_with_no_zone_is_compared_with_its_last_value(shop, hours):
    shop.live(lambda day, page: shop.honest(day, page) + hours * HOUR)
    just_after_a_visit = shop.days[-1] + (2 + hours) * HOUR
    shop.poll(moved=[7], to=just_after_a_visit, spell=lambda time: f"{time:%Y-%m-%dT%H:%M:%S}")
    assert (shop.crawl.moved, names(shop.best(1))) == (["7"], ["7"])


def test_a_broken_source_stops_vouching(shop):
    shop.live(shop.honest)
    shop.poll()
    later = datetime.now(UTC) + 3 * DAY
    vouched = shop.p_changed().median()
    shop.site["/source"] = Page(status=500)
    assert not shop.crawl.poll()["complete"]
    assert shop.p_changed(later).median() > max(0.08, 5 * vouched)


def test_new_urls_are_discovered_only_on_crawled_hosts(shop):
    shop.live(shop.honest)
    shop.lastmods |= {"https://shop.example/p/new": shop.now, "https://elsewhere.example/p/other": shop.now}
    shop.poll()
    assert names(shop.crawl.plan(2 * PAGES).filter(lane="discovery")) == ["new"]


def test_a_listing_s_first_move_leads_the_plan(site, crawl):
    crawl.use({"url": site.url("/c"), **SHOP}, more=NO_RESERVES)
    prices = dict.fromkeys(URLS[:20], 1)
    site["/c"] = listing(prices)
    crawl.poll()
    crawl.ingest({"url": URLS[:20], "fetched_at": datetime.now(UTC), "status": 200, "content_hash": "1"})
    site["/c"] = listing(prices | {URLS[7]: 2})
    crawl.poll()
    assert names(crawl.plan(10, datetime.now(UTC) + HOUR).head(1)) == ["7"]


def test_a_source_may_be_left_to_the_user_s_fetcher(shop):
    shop.live(shop.honest)
    shop.crawl.use({"url": shop.source, "in_plan": True})
    assert shop.crawl.poll() is None
    assert shop.crawl.plan(10).select("url", "lane").row(0) == (shop.source, "source")
    assert shop.site.requests == []
