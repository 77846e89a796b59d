import math
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from crawls import Crawl, daily, fetch, urls

from recrawl.report.outlook import outlook
from recrawl.report.snapshot import Snapshot
from recrawl.transforms.plan import curve

DAY = timedelta(days=1)


def sample(rates, **columns):
    usual = dict.fromkeys(("value", "weight", "pace", "chance", "health", "expected_cost", "full_cost"), 1.0)
    usual |= dict.fromkeys(("p_changed", "priority", "last_pace", "deadline", "recall", "precision"), 0.0) | {
        "objective": "freshness"
    }
    rows = pl.DataFrame({"change_rate": rates, "rate_low": rates, "rate_high": rates}, strict=False).cast(pl.Float64)
    rows = rows.with_columns(key=pl.int_range(pl.len(), dtype=pl.UInt64), max_age=pl.lit(None, pl.Duration("us")))
    return rows.with_columns(pl.lit(value).alias(name) for name, value in (usual | columns).items())


def test_it_agrees_with_cho_and_garcia_molina():
    pages, cycle = sample([1, 2, 3, 4, 5]), timedelta(minutes=15)
    spend = 5 * cycle / DAY
    assert curve.planner_curve(pages, "cho", cycle).at(spend).freshness == pytest.approx(0.374, abs=0.003)
    assert curve.planner_curve(pages, "proportional", cycle).at(spend).freshness == pytest.approx(0.317, abs=0.003)
    assert curve.fixed_curve(pages, cycle).at(spend).freshness == pytest.approx(0.365, abs=0.003)


def test_a_source_is_worth_what_a_simulation_finds():
    rng, rate, recall, precision, cycles = np.random.default_rng(0), 0.02, 0.8, 0.9, 20
    shape = (4000, 300)
    heard, silent, false = (
        rng.poisson(rate * each, shape) > 0 for each in (recall, 1 - recall, recall / precision - recall)
    )
    age, stale, moved = np.zeros(shape[1]), np.zeros(shape[1], bool), np.zeros(shape[1], bool)
    visits = fresh = found = 0
    for when in range(shape[0]):
        due = moved | (age >= cycles)
        visits, found = visits + due.mean(), found + (due & stale).mean()
        age, stale = np.where(due, 1, age + 1), stale & ~due
        fresh += (~stale).mean() * -math.expm1(-rate) / rate
        stale, moved = stale | heard[when] | silent[when], heard[when] | false[when]
    predicted = curve._Pages.of(sample([rate]), DAY).settled(*np.array([[cycles], [recall], [recall / precision]]))
    assert predicted == pytest.approx(np.array([visits, fresh, found]) / shape[0], rel=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_more_buys_more_and_costs_read_back(seed):
    rng = np.random.default_rng(seed)
    objective = pl.Series(rng.choice(["freshness", "changes"], 200, p=[1 - 0.2 * seed, 0.2 * seed]))
    pages = sample(np.exp(rng.uniform(-6, 1, 200)), value=pl.Series(rng.choice([1.0, 5.0], 200)), objective=objective)
    planner, fixed = curve.planner_curve(pages, "auto", DAY), curve.fixed_curve(pages, DAY)
    assert (np.diff(planner.freshness) >= -1e-9).all() and (np.diff(planner.changes) >= -1e-9).all()
    assert planner.spend[-1] == pytest.approx(200) and planner.freshness[-1] == pytest.approx(fixed.freshness[-1])
    assert planner.at(40).freshness > fixed.at(40).freshness
    assert planner.cost_of(planner.at(40).freshness[0]) == pytest.approx(40)
    assert planner.cost_of(0.999) is None


def test_an_honest_source_helps_and_polling_is_paid_first():
    rates = np.geomspace(0.002, 0.1, 100)
    deaf, told = (
        curve.planner_curve(sample(rates, recall=each, precision=each), "auto", DAY, 2) for each in (0.0, 0.97)
    )
    assert told.cost_of(0.95) < deaf.cost_of(0.95) / 3
    assert told.at(2).freshness == 0


def test_thinning_keeps_the_curve():
    rng, size = np.random.default_rng(0), 4 * curve.CURVE_URLS
    pages = sample(np.exp(rng.uniform(-6, 0, size)), weight=pl.Series(rng.choice([1.0, 50.0], size)))
    few, spend = curve.thinned(pages), 0.1 * pages["weight"].sum()
    assert few.height < 1.1 * curve.CURVE_URLS
    whole, thin = (curve.fixed_curve(each, DAY).at(spend).freshness for each in (pages, few))
    assert thin == pytest.approx(whole, abs=0.015)


def test_a_budget_in_bytes_counts_on_304s(tmp_path):
    crawl, pages = Crawl(tmp_path), urls("a.example", 20)
    again = [fetch(url, when, 304, conditional=True, bytes=500) for url in pages for when in range(1, 30)]
    crawl.ingest(daily(pages, 1, etag='"a"', bytes=100_000) + again)
    crawl.plan(30, "20kB")
    assert 20 * 500 < outlook(Snapshot.of(crawl.home)).fixed.spend[-1] < 20 * 3000


def test_a_host_that_fails_tonight_is_not_lost_for_good(tmp_path):
    well, ill = urls("a.example", 50), urls("b.example", 50)
    crawl = Crawl(tmp_path)
    crawl.ingest(daily(well + ill, 28, every=10))
    crawl.plan(28, 20)
    before = outlook(Snapshot.of(crawl.home)).planner.at(20).freshness
    crawl.ingest([fetch(url, 28, 403) for url in ill])
    crawl.plan(29, 20)
    assert outlook(Snapshot.of(crawl.home)).planner.at(20).freshness == pytest.approx(before, abs=0.02)
