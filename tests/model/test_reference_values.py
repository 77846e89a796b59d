"""The policies against values from the literature."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from recrawl.transforms.plan import policies

DAY = timedelta(days=1)
FIVE_RATES = np.arange(1.0, 6)


def pages(rates, age_days=1.0):
    return pl.DataFrame({"change_rate": rates, "hazard": np.multiply(rates, age_days), "age_days": age_days})


def visits_a_day(policy, rates, budget, objective="freshness"):
    urls, ones, cycle = pages(rates), np.ones(len(rates)), timedelta(minutes=1)
    price = policies.clearing_price(urls, policy, objective, cycle, ones, ones, ones, budget)
    return 1 / policies.revisit_days(urls, policy, objective, cycle, ones, price)


def freshness(rates, visits):
    with np.errstate(divide="ignore"):
        return (visits / rates * -np.expm1(-rates / visits)).mean()


def test_fresh_days_bought_by_a_daily_visit():
    days_between_changes = np.array([1 / 96, 1 / 24, 1 / 4, 1, 7, 30, 365])
    gains = policies.gain(pages(1 / days_between_changes), "gain", "freshness", DAY)
    assert gains.round(3).tolist() == [0.010, 0.042, 0.241, 0.400, 0.124, 0.032, 0.003]


def test_cho_and_garcia_molinas_five_pages():
    assert visits_a_day("cho", FIVE_RATES, 5) == pytest.approx([1.15, 1.36, 1.35, 1.14, 0], abs=0.006)


@pytest.mark.parametrize(("policy", "expected"), [("cho", 0.374), ("uniform", 0.365), ("proportional", 0.317)])
def test_the_freshness_of_the_five_pages(policy, expected):
    assert freshness(FIVE_RATES, visits_a_day(policy, FIVE_RATES, 5)) == pytest.approx(expected, abs=0.0006)


@pytest.mark.parametrize("objective", ["freshness", "changes"])
@pytest.mark.parametrize("policy", ["auto", "gain", "cho", "uniform", "proportional"])
def test_the_revisit_intervals_add_up_to_the_budget(policy, objective):
    rates = np.exp(np.random.default_rng(0).uniform(-6, 1, 2000))
    assert visits_a_day(policy, rates, 150, objective).sum() == pytest.approx(150, rel=0.01)


@pytest.mark.parametrize(
    ("tenths", "last_gap_hours", "hours"),
    [(10, 48, 144), (9, 48, 96), (9, 2, 24), (8, 48, 6), (5, 48, 3), (4, 10, 10), (3, 10, 10), (2, 48, 1), (0, 48, 1)],
)
def test_the_rule_of_thumb_on_304s(tenths, last_gap_hours, hours):
    urls = pages([1.0]).with_columns(ratio_304=tenths / 10, last_gap_days=last_gap_hours / 24)
    assert policies.gain(urls, "ratio-304", "freshness", timedelta(hours=1)) == pytest.approx([24 / hours])
