"""True prices, allowances, targets and shares."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from crawls import Crawl, by_host, daily, day, fetch, in_shards, planner, urls

from recrawl import RecrawlError, Settings
from recrawl.budget import Budget
from recrawl.transforms.plan.allowance import period_of

CHEAP, DEAR = urls("cheap.example", 200), urls("dear.example", 200)
BILLED = daily(CHEAP, 6, 4, credits=1) + daily(DEAR, 6, 4, credits=25)


def prices(plan, *by):
    return {
        key[0] if len(key) == 1 else tuple(key): cost
        for *key, cost in plan.group_by(by).agg(pl.mean("expected_cost")).rows()
    }


def test_prices_are_learned_by_host_page_type_and_rendering_and_follow_a_rise():
    search, shown = urls("dear.example", 5, "search"), urls("dear.example", 5, "app")
    rows = (
        BILLED
        + daily(search, 6, credits=50)
        + daily(shown, 6, credits=75, rendered=True)
        + daily(CHEAP[:20], [7], credits=2)
    )
    plan = planner(rows, {"url": ["https://dear.example/search/new"]}).plan(day(8), "99999credits")
    expected = {("cheap.example", "/p/*"): 2, ("dear.example", "/p/*"): 25}
    expected |= {("dear.example", "/search/*"): 50, ("dear.example", "/app/*"): 75}
    assert prices(plan, "host", "page_type") == pytest.approx(expected, rel=0.01)


def test_a_host_that_bills_its_failures_is_not_cheap_for_failing():
    plan = planner(BILLED + [fetch(url, 6, 503, credits=25) for url in DEAR]).plan(day(7), "99999credits")
    assert prices(plan, "host") == {"cheap.example": 1, "dear.example": 25}


def test_another_hosts_price_is_never_below_a_hosts_own():
    rows = daily(CHEAP, 2, credits=5, rendered=True) + daily(DEAR, 2, credits=25)
    rows += [fetch("https://new.example/old", 0, 404, credits=40)]
    plan = planner(rows, {"url": [*DEAR, "https://new.example/"], "render": True}).plan(day(2), "99999credits")
    assert dict(plan.group_by("host").agg(pl.max("expected_cost")).rows()) == {
        "cheap.example": 5,
        "dear.example": 25,
        "new.example": 40,
    }


def test_downloads_with_no_logged_size_count_against_an_allowance():
    assert planner(daily(CHEAP, [-1], bytes=100_000) + daily(CHEAP, 2)).plan(day(2), "30MB/week").is_empty()


def test_a_target_meets_maximum_ages():
    made = planner(BILLED, target="50%", tiers={"all": {"max_age": "2d"}}, rules=[{"match": "*", "tier": "all"}])
    assert made.plan(day(7)).height == 400


def test_stated_prices_plan_and_bill_a_log_that_has_none(tmp_path):
    crawl = Crawl(tmp_path)
    crawl.ingest(daily(CHEAP + DEAR, 2))
    crawl = Crawl(tmp_path, '[hosts."dear.example"]\ncredits = 25\n[[rules]]\nmatch = "*/p/0"\ncredits = 7')
    plan = crawl.plan(2, "999999credits/month")
    assert plan["expected_cost"].sum() == (bill := 199 * 26 + 14)
    assert crawl.query("SELECT sum(credits) FROM spend").item() == 2 * bill
    assert crawl.summary.pace["left"].startswith(f"{999999 - 2 * bill:,} of 999,999 credits a month")


@pytest.mark.parametrize(("budget", "most"), [("100credits", 105), ("100kB", 105)])
def test_a_plan_fits_if_a_sick_host_recovers(budget, most):
    rows = daily(CHEAP, 3, 2, bytes=1000) + [fetch(url, 3.5, 503, bytes=10) for url in CHEAP[:100]]
    assert 90 <= planner(rows).plan(day(4), budget).height <= most


@pytest.mark.parametrize("shards", [1, 4])
def test_tiers_get_their_shares_and_what_one_cannot_use_goes_to_the_others(shards):
    def spend(budget):
        tiers, rules = (
            {"A": {"share": 0.3}, "b": {"share": 0.7}},
            [{"match": "cheap*", "tier": "a"}, {"match": "*", "tier": "B"}],
        )
        visits = by_host(in_shards(planner(BILLED, tiers=tiers, rules=rules), shards).plan(day(9), f"{budget}credits"))
        return visits["cheap.example"], 25 * visits["dear.example"]

    assert spend(500) == (150, 350)
    assert spend(2000) == (200, 1800)
    with pytest.raises(RecrawlError, match="add up"):
        Settings(tiers={"a": {"share": 0.6}, "b": {"share": 0.6}})


@pytest.mark.parametrize(
    ("given", "budget"),
    [
        ("1500/month", Budget(1500, "requests", "month")),
        ("2GB / Week", Budget(2e9, "bytes", "week")),
        ("100,000 credits per month", Budget(1e5, "credits", "month")),
        ("500 a week", Budget(500, "requests", "week")),
    ],
)
def test_allowances_as_people_write_them(given, budget):
    assert Budget.parse(given) == budget


@pytest.mark.parametrize("settings", [{"budget": "5/year"}, {"target": 95}, {"target": "0%"}, {"first_day": 32}])
def test_what_is_no_allowance_or_target_is_refused(settings):
    with pytest.raises(RecrawlError):
        Settings(**settings)


@pytest.mark.parametrize(
    ("today", "period", "first_day", "dates"),
    [("01-01", "month", 1, "01-01 02-01"), ("03-02", "month", 31, "02-28 03-31"), ("03-04", "week", 5, "02-27 03-06")],
)
def test_periods(today, period, first_day, dates):
    time = datetime.fromisoformat(f"2026-{today}").replace(tzinfo=UTC)
    assert " ".join(f"{each:%m-%d}" for each in period_of(time, period, first_day)) == dates


@pytest.mark.parametrize("hour", [0, 14, 23])
def test_an_allowance_keeps_some_for_the_last_day_at_any_hour_of_planning(hour):
    assert 40 <= planner(BILLED).plan(datetime(2026, 3, 30, hour, tzinfo=UTC), "2500/month").height <= 60


def test_an_allowance_counts_visits_that_are_not_reported_yet(tmp_path):
    crawl = Crawl(tmp_path)
    crawl.ingest(daily(CHEAP, range(-9, 0), 2))
    assert 90 <= sum(crawl.plan(when, "100/week").height for when in range(7)) <= 100
    assert crawl.plan(7, "100/week").height > 5


def test_a_new_crawl_does_not_burn_its_month_in_a_day():
    assert 45 <= planner([], {"url": urls("a.example", 9000)}).plan(day(30), "1500/month").height <= 775


def crawled(made, rates, days, plan, listed=False):
    """Visits a day, the mean freshness and the share of changes caught, after two weeks of daily crawls."""
    rng, pages = np.random.default_rng(0), pl.DataFrame({"url": urls("a.example", len(rates(0)))})
    version, held, visits, fresh, caught = np.zeros(len(pages), int), np.zeros(len(pages), int), [], [], np.zeros(2)
    warm = []
    for when in range(-14, days):
        if listed:
            made.observe(signals=pages.with_columns(summary_hash=version, seen_at=day(when), source=pl.lit("listing")))
        rows = pages.with_columns(content_hash=version + 1000 * np.arange(len(pages)), page=np.arange(len(pages)))
        rows = rows.with_columns(fetched_at=day(when + 0.001), status=200)
        rows = rows.join(plan(day(when)), on="url", how="semi") if when >= 0 else rows
        warm.append(rows.drop("page"))
        if when >= -1:
            made.observe(pl.concat(warm))
            warm.clear()
        page, changes = rows["page"].to_numpy(), rng.poisson(rates(when))
        caught += np.array([(held != version)[page].sum(), changes.sum()]) * (when >= days / 3)
        held[page] = version[page]
        visits.append(len(page))
        fresh.append(((held == version) / (1 + changes)).mean())
        version += changes
    return visits[14:], np.mean(fresh[14 + days // 3 :]), caught[0] / caught[1]


def test_quiet_days_save_up_for_a_sale_and_the_total_holds():
    made = planner([], first_day=2)
    visits, _, _ = crawled(
        made,
        lambda when: np.full(300, 0.7 if when in (-7, 15) else 0.02),
        31,
        lambda at: made.plan(at, "600/month"),
        True,
    )
    assert 570 <= sum(visits) <= 600
    assert visits[16] > 140
    assert np.mean(visits[:15]) < 0.75 * 600 / 31


@pytest.mark.parametrize(("objective", "target"), [("freshness", 0.9), ("freshness", 0.75), ("changes", 0.8)])
def test_a_target_is_held(objective, target):
    made, rates = planner([], target=target, objective=objective), np.geomspace(0.005, 0.3, 500)
    _, freshness, caught = crawled(made, lambda _: rates, 45, made.plan)
    assert (freshness if objective == "freshness" else caught) == pytest.approx(target, abs=0.03)


def test_a_target_keeps_looking_at_a_site_that_has_never_changed():
    made = planner([], target=0.7)
    visits, freshness, _ = crawled(made, lambda when: np.full(300, 0.04 * (when >= 0)), 42, made.plan)
    assert min(visits) >= 5
    assert freshness > 0.55  # with no visit it would be 0.34


def test_a_target_buys_no_more_of_one_host_because_another_may_not_be_visited():
    both, one = (
        planner(BILLED, target="70%", hosts=hosts).plan(day(12)).height
        for hosts in ({}, {"dear.example": {"max_visits": 0}})
    )
    assert one == pytest.approx(both / 2, rel=0.1)


@pytest.mark.parametrize(
    ("budget", "said"), [(None, "every page in every cycle gives"), (20, "the budget holds about")]
)
def test_a_target_that_is_out_of_reach_says_what_is_not(budget, said, caplog):
    assert planner(BILLED, target="99.5%").plan(day(7), budget).height == (budget or 400)
    assert said in caplog.text


@pytest.mark.parametrize(("costs", "billed"), [("", 30), ("also_billed = []", 0)])
def test_a_404_with_no_logged_charge_is_billed_unless_the_vendor_does_not(tmp_path, costs, billed):
    crawl = Crawl(tmp_path, f"[costs]\ncredits = 5\n{costs}")
    crawl.ingest([fetch(url, 0, status) for status in (404, 410, 500) for url in urls(f"{status}.example", 3)])
    assert crawl.query("SELECT sum(credits), sum(estimated_credits) FROM spend").row(0) == (billed, billed)
    if billed:
        assert crawl.plan(40, "10credits").filter(pl.col("host") != "500.example").height <= 2
