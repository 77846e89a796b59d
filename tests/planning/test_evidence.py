"""What a fetch proves where there is no hash, and what does not depend on how a crawl was logged."""

import numpy as np
import polars as pl
import pytest
from crawls import NO_RESERVES, PAGE, Crawl, by_host, daily, day, fetch, in_shards, planner, row_of, urls
from hypothesis import given, settings
from hypothesis import strategies as st

import recrawl

DATE = "Mon, 02 Mar 2026 10:00:00 GMT"
PAGES, DAYS, SITEMAP = urls("a.example", 150), 30, "https://a.example/sitemap.xml"
OTHERS = daily(urls("b.example", 20), 10, every=3)


class Site:
    """Pages that change at random, a third of them often."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.rates = np.resize([0.02, 0.1, 0.6], len(PAGES))
        self.changes = [np.r_[-50, self.rng.exponential(1 / rate, 80).cumsum()] for rate in self.rates]

    def at(self, hour, days=DAYS):
        """Each page's version on each day, and when that began."""
        times = np.arange(days) + hour / 24
        rows = [
            (url, day(time), version, day(changes[version]))
            for url, changes in zip(PAGES, self.changes, strict=True)
            for time, version in zip(times, np.searchsorted(changes, times) - 1, strict=True)
        ]
        return pl.DataFrame(rows, ["url", "at", "version", "lastmod"], orient="row")

    def log(self, hour=0.1):
        return self.at(hour).select(
            "url", fetched_at="at", status=200, content_hash=pl.format("{}:{}", "url", "version")
        )

    def sitemap(self):
        return self.at(0, DAYS + 1).select("url", "lastmod", seen_at="at", source=pl.lit(SITEMAP))


def observing(log, signals=None):
    made = recrawl.Planner()
    made.observe(log, signals=signals)
    return made


def rates(made, hour=0.1):
    """The mean rate of the slow, the middling and the fast pages."""
    stats = made.stats(day(DAYS + hour / 24)).select(
        "change_rate", kind=pl.col("url").str.extract(r"(\d+)$").cast(int) % 3
    )
    return stats.group_by("kind").mean().sort("kind")["change_rate"].to_list()


def as_statuses(log):
    same = pl.col("content_hash") == pl.col("content_hash").shift().over("url")
    return log.select(
        "url", "fetched_at", status=pl.when(same).then(304).otherwise(200), conditional=same.is_not_null()
    )


@settings(max_examples=3)
@given(st.integers(0, 1000), st.integers(1, 23))
def test_estimates_do_not_depend_on_how_the_crawl_was_logged(seed, hour):
    site = Site(seed)
    log, noise = site.log(), Site(seed + 1).sitemap()
    expected = rates(observing(log))
    assert expected == pytest.approx(site.rates[:3], rel=0.3, abs=0.03)
    assert rates(in_shards(observing(log), 5)) == expected
    for other in (as_statuses(log), as_statuses(log).drop("conditional"), log.rename({"content_hash": "etag"})):
        assert rates(observing(other)) == pytest.approx(expected, rel=0.01)
    assert rates(observing(site.log(hour)), hour) == pytest.approx(expected, rel=0.15, abs=0.01)
    shuffled = noise.with_columns(pl.col("url").replace(PAGES, list(site.rng.permutation(PAGES))))
    assert rates(observing(log, shuffled)) == pytest.approx(expected, rel=0.2, abs=0.02)


@pytest.mark.parametrize("hour", [0.1, 12, 20])
@pytest.mark.parametrize("kind", ["lastmod", "listing", "wrong zone"])
def test_an_honest_source_is_honest_at_any_hour_of_the_crawl(hour, kind):
    site = Site(1)
    signals = site.sitemap()
    if kind == "listing":
        signals = signals.with_columns(summary_hash=pl.col("lastmod").cast(str)).drop("lastmod")
    if kind == "wrong zone":
        signals = signals.with_columns(pl.col("lastmod") + pl.duration(hours=9))
    made = observing(site.log(hour), signals)
    [source] = made._fit(day(DAYS))[1].model.sources.to_dicts()
    assert source["verdict"] == "honest"
    assert source["precision"] > 0.85
    held, now = (rows.group_by("url").last().sort("url")["version"] for rows in (site.at(hour), site.at(0, DAYS + 1)))
    chance, slow = (
        made.stats(day(DAYS))["p_changed"],
        pl.Series([int(url.rsplit("/")[-1]) % 3 < 2 for url in sorted(PAGES)]),
    )
    assert chance.filter(slow & (held == now)).mean() < 0.03
    assert chance.sum() == pytest.approx((held != now).sum(), abs=2 * chance.sum() ** 0.5)
    assert kind != "lastmod" or chance.filter(held != now).mean() > 0.8


def moved_today(site, lastmod, *visits):
    """The chance that a quiet page is stale once the sitemap has moved it, and fetches have found it the same."""
    signals = site.sitemap().filter((pl.col("url") != PAGE) | (pl.col("seen_at") < day(DAYS)))
    own = {"url": PAGE, "lastmod": [day(-50), day(lastmod)], "seen_at": [day(0), day(DAYS)], "source": SITEMAP}
    made = observing(site.log(), pl.concat([signals, pl.DataFrame(own)]))
    made.observe(pl.DataFrame([fetch(PAGE, when, content=0) for when in (*range(DAYS), *visits)]))
    return row_of(made.stats(day(DAYS + 0.9)))["p_changed"]


def test_a_fetch_that_finds_nothing_just_after_a_move_may_have_met_a_cache():
    assert moved_today(Site(1), DAYS - 0.001, DAYS + 0.001) > 0.5
    assert moved_today(Site(1), DAYS - 0.001, DAYS + 0.001, DAYS + 0.6) < 0.1


def test_a_fetch_well_after_a_punctual_lastmod_has_seen_its_change():
    assert moved_today(Site(1), DAYS - 0.9, DAYS - 0.4) < 0.2


def test_a_lastmod_from_weeks_before_the_deploy_is_still_a_move():
    assert moved_today(Site(1), DAYS - 20) > 0.9


@pytest.mark.parametrize(("status", "low", "high"), [(404, 0.8, 1), (304, 0, 0.15)])
def test_leaving_a_source_is_worth_what_it_has_meant_before(status, low, high):
    left = {url: 5 + number % 20 for number, url in enumerate(PAGES[:60])} | {PAGES[-1]: DAYS}
    log = [fetch(url, n + 0.01, status if n >= left.get(url, DAYS) else 200, 0) for url in PAGES for n in range(DAYS)]
    signals = [
        {"url": url, "seen_at": day(n), "source": SITEMAP, "present": n < left.get(url, 99)}
        for url in PAGES
        for n in range(DAYS + 1)
    ]
    made = observing(pl.DataFrame(log), pl.DataFrame(signals))
    assert low <= row_of(made.stats(day(DAYS)), PAGES[-1])["p_changed"] <= high


def test_a_source_that_stamps_yesterday_on_still_pages_buys_them_no_visits():
    signals = [
        {"url": url, "seen_at": day(n), "source": SITEMAP, "lastmod": day(n - 1)} for url in PAGES for n in range(11)
    ]
    made = planner(daily(PAGES, 10) + OTHERS, reserves=NO_RESERVES)
    made.observe(signals=pl.DataFrame(signals))
    assert by_host(made.plan(day(10), 20)) == {"b.example": 20}


@pytest.mark.parametrize("shards", [1, 4])
def test_a_signal_about_a_url_that_redirects_is_about_its_target(shards):
    old = [url.replace("https", "http") for url in PAGES]
    made = planner(daily(PAGES, 10) + [fetch(url, 0, 301, location=new) for url, new in zip(old, PAGES, strict=True)])
    for when, lastmods in ((1, [day(-9)] * 150), (10, [day(9.5)] * 3 + [day(-9)] * 147)):
        made.observe(signals=pl.DataFrame({"url": old, "seen_at": day(when), "source": SITEMAP, "lastmod": lastmods}))
    assert set(in_shards(made, shards).plan(day(10), 3)["url"]) == set(PAGES[:3])


def test_an_item_that_shifts_between_pages_of_a_listing_has_not_changed():
    made = planner(daily(PAGES[:6], 10))
    for when, border in ((9, 3), (10, 2)):
        pages = [f"https://a.example/c?page={1 + (number >= border)}" for number in range(6)]
        made.observe(
            signals=pl.DataFrame({"url": PAGES[:6], "seen_at": day(when), "source": pages, "summary_hash": "x"})
        )
    assert made.stats(day(10))["p_changed"].max() < 0.1


def test_the_views_and_explain_share_the_models_judgement(tmp_path, cli):
    crawl, log = Crawl(tmp_path), Site(1).log()
    crawl.ingest(as_statuses(log))
    crawl.plan(DAYS, 10)
    changes = log["content_hash"].n_unique() - len(PAGES)
    assert [crawl.query(f"SELECT sum(changes) FROM {view}").item() for view in ("days", "url_stats")] == [changes] * 2
    assert " changed" in cli("explain", PAGES[2]).stdout.partition("Latest fetches")[2]


@pytest.mark.parametrize("dated", [False, True])
def test_an_etag_that_never_holds_proves_nothing(dated):
    log = Site(1).log()
    churning = log.select("url", "fetched_at", "status", etag=pl.int_range(pl.len()).cast(str))
    if dated:
        churning = churning.with_columns(last_modified=log["content_hash"])
    stats = observing(churning).stats(day(DAYS))
    assert stats["changes"].sum() == dated * (log["content_hash"].n_unique() - len(PAGES))


def test_a_304_that_nobody_asked_for_leaves_no_copy():
    made = planner([fetch(PAGE, 0, 304, etag='"v"', conditional=False), *OTHERS])
    assert [row_of(made.plan(day(10), 21))[name] for name in ("lane", "if_none_match")] == ["discovery", None]


@pytest.mark.parametrize("matches", ["if_none_match", "if_modified_since"])
def test_the_validator_that_a_server_matches_is_found_and_kept(matches):
    stamps = {"etag": '"a-gzip"', "last_modified": DATE}
    made = planner(daily(PAGES, 1, **stamps), reserves=NO_RESERVES)
    for when in range(1, 6):
        plan = made.plan(day(when), 150)
        hit = plan["if_none_match"].is_null() == (matches == "if_modified_since")
        rows = [
            fetch(url, when, *(304,) * ok or (200, 0), conditional=True, **stamps)
            for url, ok in zip(plan["url"], hit, strict=True)
        ]
        made.observe(pl.DataFrame(rows, infer_schema_length=None))
        assert when < 3 or hit.mean() > 0.95


@pytest.mark.parametrize("etags", [False, True])
def test_a_log_that_stops_carrying_hashes_has_not_been_blocked(etags, caplog):
    log = Site(1).log().with_columns(etag=pl.when(etags).then("content_hash"))
    stats = observing(log).stats(day(DAYS))
    made = observing(log.with_columns(pl.when(pl.col("fetched_at") < day(24)).then("content_hash")))
    assert made.plan(day(DAYS), 150).height == 150
    assert made.stats(day(DAYS))["p_changed"].mean() == pytest.approx(stats["p_changed"].mean(), rel=0.3)
    assert "unwell" not in caplog.text
    assert "has a content_hash, as earlier ones had" in caplog.text


def test_a_page_first_fetched_late_in_a_discovery_was_not_born_that_day():
    made = planner([fetch(url, number // 10, content=0) for number, url in enumerate(PAGES)])
    last = made.stats(day(15)).filter(pl.col("url").is_in(PAGES[-10:]))
    usual = planner(daily(PAGES, [14])).stats(day(15))
    assert last["p_changed"].mean() == pytest.approx(usual["p_changed"].mean())


def builds(times):
    rows = [(url, day(when), day(when)) for when in times for url in PAGES]
    return pl.DataFrame(rows, ["url", "seen_at", "lastmod"], orient="row").with_columns(source=pl.lit(SITEMAP + "?all"))


def staleness(made):
    return made.stats(day(DAYS + 0.01))["p_changed"]


def test_a_source_that_stamps_every_build_is_no_reason_and_a_second_build_no_news():
    once = observing(Site(0).log(), builds(range(DAYS + 1)))
    assert not once.plan(day(DAYS + 0.01), 50)["reason"].str.contains("source").any()
    twice = observing(Site(0).log(), builds([*range(DAYS + 1), DAYS + 0.001]))
    assert staleness(twice).mean() == pytest.approx(staleness(once).mean(), rel=0.05)


def test_it_does_not_overrule_the_silence_of_an_honest_source():
    site = Site(0)
    honest = staleness(observing(site.log(), site.sitemap()))
    both = staleness(observing(site.log(), pl.concat([site.sitemap(), builds(range(DAYS + 1))], how="diagonal")))
    assert both.filter(honest < 0.05).max() < 0.1
