"""What a visit is worth under each policy, and how often a budget lets each page be visited."""

from collections.abc import Callable
from datetime import timedelta

import numpy as np
import polars as pl

from recrawl.settings.planning import Objective, Policy
from recrawl.transforms import tuning
from recrawl.transforms.model.curves import harmonic, keep_days, two_or_more
from recrawl.transforms.model.spans import DAY, Floats

UNVISITED_AGE_DAYS = 36_500.0  # older than any copy


def gain(urls: pl.DataFrame, policy: Policy, objective: Objective, cycle: timedelta) -> Floats:
    """What visiting each URL now is worth, in the policy's own unit.

    `urls` is the model's estimate, with `age_days`, `ratio_304` and `last_gap_days`.
    """
    if policy == "auto":
        return _column(urls, f"{objective}_gain")
    curve, _, pace, scale = _shape(urls, policy, objective, cycle)
    if policy in ("uniform", "ratio-304"):
        return np.asarray(np.nan_to_num(_column(urls, "age_days"), nan=UNVISITED_AGE_DAYS).clip(0) * pace)
    return curve(_column(urls, "hazard")) * scale


def gain_with_no_copy(urls: pl.DataFrame, policy: Policy, objective: Objective, cycle: timedelta) -> Floats:
    if policy == "auto":
        hazard = np.full(urls.height, tuning.SURE_HAZARD)
        return gain_at(hazard, _column(urls, "change_rate"), np.array(objective == "freshness"), cycle)
    return gain(urls.with_columns(hazard=tuning.SURE_HAZARD, age_days=None), policy, objective, cycle)


def gain_at(hazard: Floats, rate: Floats, for_freshness: np.ndarray, cycle: timedelta) -> Floats:
    """The default policy's gain at any hazard, for a page whose rate is known."""
    return np.where(for_freshness, harmonic(hazard) * keep_days(rate, cycle) / rate, two_or_more(hazard))


def revisit_days(
    urls: pl.DataFrame, policy: Policy, objective: Objective, cycle: timedelta, worth: Floats, price: float
) -> Floats:
    """How long each page waits until `worth` × gain reaches the price: at least a cycle, and inf if it never does."""
    return _waits(urls, policy, objective, cycle, worth)(price)


def clearing_price(
    urls: pl.DataFrame,
    policy: Policy,
    objective: Objective,
    cycle: timedelta,
    worth: Floats,
    cost: Floats,
    weight: Floats,
    budget_per_day: float,
) -> float:
    """The lowest priority that the budget still buys once the crawl has settled; 0 if it buys every visit.

    Each row of `urls` stands for `weight` URLs.
    """
    if budget_per_day <= 0:
        return np.inf
    waits, bill = _waits(urls, policy, objective, cycle, worth), cost * weight

    def excess(log_price: float) -> float:
        return float(np.log((bill / waits(np.exp(log_price))).sum() / budget_per_day + 1e-9))

    low, high = -70.0, 70.0
    over, under, guess = excess(low), np.log(1e-9), 0.0
    if over <= 0:
        return 0.0
    # Spend is close to a power of the price, so secants in logs land in a few steps. Bisection catches the rest.
    last, last_error = high, under
    for step in range(60):
        error = excess(guess)
        if abs(error) < 1e-4:
            return float(np.exp(guess))
        low, high = (guess, high) if error > 0 else (low, guess)
        slope = (error - last_error) / (guess - last) if step else -0.5
        last, last_error = guess, error
        guess = guess - error / slope if slope < 0 else np.inf
        if not low < guess < high:
            guess = (low + high) / 2
        if high - low < 1e-6:
            break
    return float(np.exp(high))


def _stale(hazard: Floats) -> Floats:
    return np.asarray(-np.expm1(-hazard))


def _same(values: Floats) -> Floats:
    return values


def _harmonic_inverse(level: Floats) -> Floats:
    return np.asarray((level + np.sqrt(level * (level + 4))) / 2)


def _stale_inverse(level: Floats) -> Floats:
    return np.asarray(-np.log1p(-np.minimum(level, 1)))


def _two_or_more_inverse(level: Floats) -> Floats:
    target = _stale_inverse(level.clip(1e-20, 1 - 1e-15))  # which is H − log(1 + H)
    hazard = target + np.sqrt(2 * target)
    for _ in range(2):
        hazard -= (hazard - np.log1p(hazard) - target) * (1 + 1 / hazard)
    return np.where(level < 1, hazard, np.inf)


Curve = Callable[[Floats], Floats]


def _shape(
    urls: pl.DataFrame, policy: Policy, objective: Objective, cycle: timedelta
) -> tuple[Curve, Curve, Floats, Floats]:
    """For a page of steady rate, gain = curve(pace × age) × scale. Gives the curve, its inverse, pace and scale."""
    rate, one = _column(urls, "change_rate"), np.ones(urls.height)
    match policy:
        case "auto" if objective == "freshness":
            return harmonic, _harmonic_inverse, rate, keep_days(rate, cycle) / rate
        case "auto":
            return two_or_more, _two_or_more_inverse, rate, one
        case "gain":
            return _stale, _stale_inverse, rate, keep_days(rate, cycle)
        case "cho":
            return two_or_more, _two_or_more_inverse, rate, 1 / rate
        case "proportional":
            return _same, _same, rate, one
        case "uniform":
            return _same, _same, one, one
        case "ratio-304":
            return _same, _same, 1 / _ratio_304_days(urls, cycle), one


def _waits(
    urls: pl.DataFrame, policy: Policy, objective: Objective, cycle: timedelta, worth: Floats
) -> Callable[[float], Floats]:
    _, inverse, pace, scale = _shape(urls, policy, objective, cycle)
    most = worth * scale

    def at(price: float) -> Floats:
        with np.errstate(divide="ignore", over="ignore"):
            level = np.divide(price, most, out=np.full(len(most), np.inf), where=most > 0)
            return np.asarray(np.maximum(inverse(level) / pace, cycle / DAY))

    return at


def _ratio_304_days(urls: pl.DataFrame, cycle: timedelta) -> Floats:
    """The interval that the rule of thumb sets, from the 304s among the last ten visits."""
    tenths = np.round(_column(urls, "ratio_304") * 10)
    last_gap = np.nan_to_num(_column(urls, "last_gap_days"))
    interval = np.select(
        [tenths >= 9, tenths >= 5, tenths <= 2],
        [np.maximum(last_gap * (tenths - 7), 1), (tenths - 2) / 24, 0],
        default=last_gap,
    )
    return np.asarray(np.maximum(interval, cycle / DAY))


def _column(urls: pl.DataFrame, name: str) -> Floats:
    return urls[name].cast(pl.Float64).to_numpy()
