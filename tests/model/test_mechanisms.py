"""What a page's siblings, weekday and age add to its own record."""

import numpy as np
import polars as pl
import pytest
from crawls import NO_RESERVES, Crawl, day, fetch, planner, urls

PAGES = urls("a.example", 200)


def crawl_of(pages, days, chance, seed=0, **more):
    """Daily fetches. `chance(day)` is that of a change since the day before, for all pages or for each."""
    rng, versions, log = np.random.default_rng(seed), np.zeros(len(pages), dtype=int), []
    for when in days:
        versions += rng.random(len(pages)) < chance(when)
        log += [fetch(url, when, content=version, **more) for url, version in zip(pages, versions, strict=True)]
    return log


def mean_of(column, log, when, pages):
    return planner(log).stats(day(when)).filter(pl.col("url").is_in(pages))[column].mean()


def until(log, when, but=()):
    return [row for row in log if row["fetched_at"] <= day(when) or row["url"] in but]


def releases(*days):
    return lambda when: 0.9 if when in days else 0.005


def test_when_siblings_are_found_changed_the_rest_are_stale_too():
    scouts, rest = set(PAGES[:20]), PAGES[20:]
    released, quiet = (
        mean_of("p_changed", until(crawl_of(PAGES, range(61), releases(11, 23, 42, *last)), 55, scouts), 60.1, rest)
        for last in ([59], [])
    )
    assert released > 0.5
    assert quiet < 0.1


def test_a_release_in_one_section_leaves_the_others_alone():
    guides, api = urls("a.example", 100, "guides"), urls("a.example", 100, "api")
    log = crawl_of(guides, range(61), releases(11, 23, 42)) + crawl_of(api, range(61), releases(17, 30, 59), seed=1)
    log = until(log, 55, {*guides[:15], *api[:15]})
    assert mean_of("p_changed", log, 60.1, api[15:]) > 0.6
    assert mean_of("p_changed", log, 60.1, guides[15:]) < 0.15


def test_a_shop_that_reprices_on_one_weekday_is_visited_after_it():
    shop, steady = urls("shop.example", 100), urls("steady.example", 100)
    log = crawl_of(shop, range(85), lambda when: 0.5 * (when % 7 == 0)) + crawl_of(steady, range(85), lambda _: 0.09)

    def shops_share(when):
        plan = planner(until(log, when - 1), reserves=NO_RESERVES).plan(day(when), 50)
        return (plan["host"] == "shop.example").mean()

    assert shops_share(84) > 0.9
    assert shops_share(83) < 0.1


@pytest.mark.parametrize(("livelier", "low", "high"), [(0.2, 0.2, 1), (0.0, 0, 0.1)])
def test_young_pages_are_livelier_only_where_the_log_shows_it(livelier, low, high):
    log = crawl_of(PAGES, range(71), lambda _: 0.01)
    for born in range(10, 50, 5):
        cohort = urls("a.example", 20, f"p/{born}")
        log += crawl_of(cohort, range(born, 71), lambda when, born=born: 0.01 + livelier * (when - born < 10), born)
    newborn = urls("a.example", 10, "p/new")
    assert low < mean_of("p_changed", log + [fetch(url, 70, content=0) for url in newborn], 75, newborn) < high


def test_years_of_stillness_give_way_to_a_lively_present():
    log = [fetch(PAGES[0], when, content=max(when, 0) // 7) for when in (-1500, *range(60))]
    assert 1 / 100 < mean_of("change_rate", log, 60, PAGES[:1]) < 1 / 7


def test_a_page_that_can_show_no_change_gets_the_typical_rate_of_its_peers():
    log = crawl_of(PAGES[:100], range(30), lambda _: np.r_[np.full(20, 0.7), np.full(80, 0.02)])
    log += [fetch(PAGES[-1], when) for when in range(30)]
    assert mean_of("change_rate", log, 30, PAGES[-1:]) < mean_of("change_rate", log, 30, PAGES[:100]) / 3


def test_explain_shows_each_mechanism(tmp_path, cli):
    crawl = Crawl(tmp_path)
    crawl.ingest(until(crawl_of(PAGES, range(61), releases(11, 23, 42, 59)), 55, set(PAGES[:20])))
    crawl.plan(60.1, 50)
    lines = [line.split() for line in cli("explain", PAGES[-1]).stdout.splitlines()]
    assert float(next(words[2] for words in lines if words[:2] == ["site", "pace"])) > 2
    labels = {" ".join(words[:2]) for words in lines}
    assert {"peer rate", "young hazard", "signal hazard"} <= labels


def repricing(hour_of_day, gaps):
    """Three products in ten change once a day, and each is fetched after gaps of so many hours for three weeks."""
    rng, log = np.random.default_rng(0), []
    changes = np.arange(21) + np.array([hour_of_day(rng) for _ in range(21)]) / 24
    for url in PAGES[:60]:
        own, times = changes[rng.random(21) < 0.3], rng.uniform(*gaps, 300).cumsum() / 24
        log += [fetch(url, when, content=np.searchsorted(own, when)) for when in times[times < 20.3]]
    return log


@pytest.mark.parametrize("gaps", [(1, 3), (5, 40)])
def test_a_shop_that_reprices_at_one_hour_is_stale_only_after_it(gaps, tmp_path):
    crawl = Crawl(tmp_path, 'cycle = "1h"')
    crawl.ingest(repricing(lambda _: 14, gaps))
    before, after = (crawl.plan(21 + hour / 24, 60)["p_changed"].mean() for hour in (11, 18))
    assert 0.12 < after - before < 0.3
    assert crawl.query("SELECT best_hour FROM host_stats").item() in range(14, 18)


def test_releases_at_any_hour_make_no_hour_the_best(tmp_path):
    crawl = Crawl(tmp_path, 'cycle = "1h"')
    crawl.ingest(repricing(lambda rng: rng.uniform(0, 24), (1, 3)))
    crawl.plan(20.3, 60)
    assert crawl.query("SELECT best_hour FROM host_stats").item() is None


def test_a_build_that_scouts_find_large_makes_the_rest_stale():
    builds = range(3, 61, 3)

    def stale(last):
        log = crawl_of(PAGES, range(61), lambda when: 0.9 if when in (12, 24, 42, *last) else 0.01 * (when in builds))
        made = planner(until(log, 58, set(PAGES[:20])))
        for when in (0, *builds):
            stamped = {"url": PAGES, "seen_at": day(when - 0.001), "lastmod": day(when - 0.01), "source": "sitemap"}
            made.observe(signals=pl.DataFrame(stamped))
        return made.stats(day(60)).filter(pl.col("url").is_in(PAGES[20:]))["p_changed"].mean()

    assert stale([60]) > 0.5
    assert stale([]) < 0.1
