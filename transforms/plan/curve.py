"""The budget curve: the freshness and the changes that a steady spend buys, with the planner or a fixed interval.

The policy says how long each page waits at a price. The rest follows from the pages' rates and their hosts' clocks.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import cast

import numpy as np
import polars as pl

from recrawl.settings.planning import Objective, Policy
from recrawl.transforms import tuning
from recrawl.transforms.cycle import Cycle
from recrawl.transforms.history.urls import draw
from recrawl.transforms.model.fitting import Model
from recrawl.transforms.model.spans import DAY, Floats, Spans, days
from recrawl.transforms.plan import policies
from recrawl.transforms.plan.scores import by_objective, worth_of

CURVE_URLS = 6_000
SHARES = np.geomspace(0.001, 1, 36)  # of the cost of visiting every page in every cycle
# A page's rate is known only roughly, so results are averaged over three rates (Gauss-Hermite, on the logarithm).
_SIGMAS, _CHANCES = np.array([[-(3**0.5)], [0], [3**0.5]]), np.array([1, 4, 1]) / 6
SIGMAS_IN_INTERVAL = 3.29  # from `rate_low` to `rate_high`


@dataclass(frozen=True)
class Curve:
    """Points in order of spend. Spend and changes are for one cycle; freshness is weighted by value."""

    spend: Floats
    freshness: Floats
    changes: Floats
    price: Floats  # the lowest priority that is bought
    now: Floats  # what that price would spend in this cycle, on the pages as they are
    accrued: Floats  # its steady spend for the time that the last cycle took on the pages' clocks

    def at(self, spend: float | Floats) -> "Curve":
        """Past the last point, more spend buys nothing."""
        wanted, known = np.atleast_1d(spend).astype(float), np.r_[0, self.spend]
        freshness, changes, now, accrued = (
            np.interp(wanted, known, np.r_[0, each]) for each in (self.freshness, self.changes, self.now, self.accrued)
        )
        return Curve(wanted, freshness, changes, np.interp(wanted, self.spend, self.price), now, accrued)

    def cost_of(self, level: float, objective: Objective = "freshness") -> float | None:
        """The least spend that reaches a freshness, or so many changes; None if no spend does."""
        reached = np.maximum.accumulate(np.r_[0, getattr(self, objective)])
        if level > reached[-1] * (1 + 1e-9):
            return None
        enough = int(np.searchsorted(reached, level)) + 1
        return float(np.interp(level, reached[:enough], np.r_[0, self.spend][:enough]))


NOTHING = Curve(*np.zeros((6, 1)))


def with_paces(sample: pl.DataFrame, model: Model, correction: float, cycle: Cycle) -> pl.DataFrame:
    """Add each page's usual `pace`, that of the last week, and its chance to be stale, as the audits correct them."""
    watched = (cycle.as_of - cast(datetime, sample["first_seen_at"].min() or cycle.as_of)) // DAY
    felt = partial(model.clocks.felt, sample["change_rate"].to_numpy() * correction, model.groups.find(sample))
    return sample.with_columns(
        pace=felt(watched) * correction,
        week_pace=felt(min(watched, 7)) * correction,
        p_stale=1 - (1 - pl.col("p_changed")) ** correction,
    )


def pace_doubt(sample: pl.DataFrame, model: Model, cycle: Cycle) -> float:
    """How far the crawl's pace in the long run may be from the log's, as a share of it: a standard deviation.

    It follows from how much the log's weeks differ. With under four there is no telling, and it is infinite.
    """
    first, last = (days(sample[name].drop_nulls(), cycle.as_of) for name in ("first_seen_at", "visited_at"))
    if not len(last):
        return np.inf
    # A few old rows do not make a log long. Its last crawl stands for a cycle.
    watched = last.max() - np.quantile(first, tuning.SLACK) + min(cycle.length / DAY, 7)
    if (weeks := min(int(watched / 7 + tuning.SLACK / 7), tuning.CLOCK_WEEKS)) < 4:
        return np.inf
    pages, group, rate = np.arange(sample.height), model.groups.find(sample), sample["change_rate"].to_numpy()
    ends = last.max() - 7.0 * np.arange(weeks)[:, None] + np.zeros(sample.height)
    changed = np.array([-np.expm1(-rate * model.clocks.elapsed(Spans(pages, end - 7, end), group)) for end in ends])
    spoilt = changed @ _values(sample) / _values(sample).sum()
    spared = 1 - min(spoilt.mean(), tuning.NEARLY)  # a pace that is 1% higher spoils −spared × log(spared) % more
    # Student's spread, and the luck of the changes themselves, which is all that a crawl with no clock shows.
    return float(np.sqrt(spoilt.var() / (weeks - 3) / (spared * np.log(spared)) ** 2 + 1 / (changed.sum() + 1)))


def thinned(sample: pl.DataFrame) -> pl.DataFrame:
    """Few enough rows for a quick curve. Those that weigh most in spend or in value are the likeliest to stay."""
    if sample.height <= CURVE_URLS:
        return sample
    spend, value = (sample["weight"] * sample[name] for name in ("full_cost", "value"))
    chance = (CURVE_URLS / 2 * (spend / float(spend.sum()) + value / float(value.sum()))).clip(0, 1)
    return sample.with_columns(pl.col("weight") / chance).filter(draw(sample["key"].to_numpy(), -7) < chance.to_numpy())


def planner_curve(sample: pl.DataFrame, policy: Policy, cycle: timedelta, polling: float = 0) -> Curve:
    """`sample` is scored and weighted."""
    value = _values(sample)
    parts = [
        (_swept(sample.filter(rows), policy, objective, cycle), value[rows].sum() / value.sum())
        for objective, rows in by_objective(sample)
    ]
    # Objectives share the budget by value, and what one cannot use goes to the other.
    budgets = np.unique(np.concatenate([curve.spend / share for curve, share in parts]))
    bought = [(curve.at(np.minimum(budgets * share, curve.spend[-1])), share) for curve, share in parts]
    return Curve(
        spend=np.r_[polling, polling + np.sum([curve.spend for curve, _ in bought], axis=0)],
        freshness=np.r_[0, np.sum([curve.freshness * share for curve, share in bought], axis=0)],
        changes=np.r_[0, np.sum([curve.changes for curve, _ in bought], axis=0)],
        price=np.r_[bought[-1][0].price[0], bought[-1][0].price],
        now=np.r_[0, np.sum([curve.now for curve, _ in bought], axis=0)],
        accrued=np.r_[0, np.sum([curve.accrued for curve, _ in bought], axis=0)],
    )


def fixed_curve(sample: pl.DataFrame, cycle: timedelta) -> Curve:
    """Every page at one interval, with no sources."""
    pages, none = _Pages.of(sample, cycle), np.zeros(sample.height)
    return _curve([(*pages.settled(none + 1 / share, none, none), 0, 0, 0) for share in SHARES])


def _swept(urls: pl.DataFrame, policy: Policy, objective: Objective, cycle: timedelta) -> Curve:
    col, cycle_days, pages = pl.col, cycle / DAY, _Pages.of(urls, cycle)
    cost, weight, rate, recall, precision, longest = (
        urls.select(
            "expected_cost",
            "weight",
            "change_rate",
            col("recall").fill_null(0).clip(0, 0.999) * (policy not in ("uniform", "ratio-304")),
            col("precision").fill_null(0).clip(0.001, 0.98),
            pl.min_horizontal(col("max_age").dt.total_seconds() / 86_400, tuning.LONGEST_REVISIT.days),
        )
        .to_numpy()
        .T
    )
    overdue = (urls["deadline"] < 1).fill_null(False).to_numpy()
    worth, pace = worth_of(urls), urls["last_pace"].fill_null(1).clip(0, 1).to_numpy()
    points: list[tuple[float, ...]] = []
    for daily in SHARES * (cost * weight).sum() / cycle_days * (1 + 1e-6):
        price = policies.clearing_price(urls, policy, objective, cycle, worth, cost, weight, daily)
        wait = policies.revisit_days(urls, policy, objective, cycle, worth, price)
        # A move prompts a visit if it is worth as many changes as the page would be left to collect.
        shown = recall * ((-np.log1p(-precision) >= rate * wait) & (price > 0))
        cycles = np.maximum(np.minimum(wait / (1 - shown), longest) / cycle_days, 1)
        due = (cost * weight)[(urls["priority"].to_numpy() >= price) | overdue].sum()
        points.append((*pages.settled(cycles, shown, shown / precision), price, due, (cost / cycles * pace) @ weight))
    return _curve(points)


def _curve(points: list[tuple[float, ...]]) -> Curve:
    return Curve(*np.array(sorted(points)).T)


def _values(urls: pl.DataFrame) -> Floats:
    return (urls["value"] * urls["weight"]).to_numpy()


@dataclass(frozen=True)
class _Pages:
    hazard: Floats  # changes in a cycle: a row for each of three rates
    weight: Floats
    value: Floats
    full_cost: Floats
    saving: Floats  # on a visit that finds no change

    @classmethod
    def of(cls, urls: pl.DataFrame, cycle: timedelta) -> "_Pages":
        col = pl.col
        saving = (col("full_cost") - col("expected_cost")) / (1 - col("p_changed")).clip(1e-3)
        rate, spread, weight, full_cost, saved = (
            urls.select(
                col("change_rate") * col("pace"),
                (col("rate_high") / col("rate_low")).log().alias("spread") / SIGMAS_IN_INTERVAL,
                "weight",
                "full_cost",
                saving.clip(0, col("full_cost")).alias("saving"),
            )
            .to_numpy()
            .T
        )
        factors = np.exp(_SIGMAS * spread)
        return cls(rate * (cycle / DAY) * factors / (_CHANCES @ factors), weight, _values(urls), full_cost, saved)

    def settled(self, cycles: Floats, shown: Floats, moves_per_change: Floats) -> tuple[float, float, float]:
        """Spend, freshness and changes when a page is visited after a move, or else after so many cycles.

        `shown` is the share of its changes that make a move.
        """
        moves, silent = self.hazard * moves_per_change, self.hazard * (1 - shown)
        calm = silent + moves
        between_visits, calm_cycles = _survived(moves, cycles), _survived(calm, cycles)
        freshness = calm_cycles * -np.expm1(-self.hazard) / self.hazard / between_visits
        unchanged = (np.exp(-self.hazard) - np.exp(-calm)) * calm_cycles + np.exp(-calm * cycles)
        return (
            float(_CHANCES @ ((self.full_cost - unchanged * self.saving) / between_visits) @ self.weight),
            float(_CHANCES @ freshness @ self.value / self.value.sum()),
            float(_CHANCES @ ((1 - unchanged) / between_visits) @ self.weight),
        )


def _survived(hazard: Floats, cycles: Floats) -> Floats:
    """How many of so many cycles are expected to begin before the first event."""
    hazard = np.maximum(hazard, 1e-12)
    return np.asarray(np.expm1(-hazard * cycles) / np.expm1(-hazard))
