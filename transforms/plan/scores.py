"""Score every URL of a shard: priority = value × gain × host health / expected cost."""

from datetime import timedelta
from functools import cache

import numpy as np
import polars as pl

from recrawl.settings.planning import Objective, Policy
from recrawl.transforms import tuning
from recrawl.transforms.cycle import Cycle
from recrawl.transforms.history.pages import wanted
from recrawl.transforms.plan import policies
from recrawl.transforms.site.frontier import STARVED

# Enough to tell pages apart, and few enough that the order of floating-point sums does not show.
DIGITS = 6
RATIO_304 = pl.when(pl.col("recent_visits") > 0).then(
    pl.col("recent_304s").bitwise_count_ones() / pl.col("recent_visits")
)


def with_estimate(urls: pl.DataFrame, estimate: pl.DataFrame, cycle: Cycle) -> pl.DataFrame:
    col = pl.col
    return urls.with_columns(
        *estimate.with_columns(col("change_rate", "rate_low", "rate_high", "p_changed").round_sig_figs(DIGITS)),
        age_days=_days(cycle.now - col("visited_at")),
        last_gap_days=_days(col("visited_at") - col("previous_visit_at")).clip(0),
        ratio_304=RATIO_304,
    ).with_columns(watched_days=_watched_days())


def _watched_days() -> pl.Expr:
    """How much of the time since the last visit a source has stood in for one. A move that may be false does not."""
    col = pl.col
    believed = col("recall") * pl.when(col("signal_hazard") > 0).then("precision").otherwise(1)
    return (believed * (col("age_days") - col("unread_days"))).fill_null(0).clip(0).round_sig_figs(DIGITS)


def with_priority(urls: pl.DataFrame, policy: Policy, cycle: Cycle) -> pl.DataFrame:
    """Add `gain`, `priority`, and `deadline`: the cycles until a copy reaches its tier's maximum age."""
    col, gain = pl.col, np.zeros(urls.height)
    for objective, rows in by_objective(urls):
        gain[rows] = policies.gain(urls.filter(rows), policy, objective, cycle.length)
    for objective, rows in by_objective(doubtful := urls.filter("in_doubt")):
        numbers = urls["in_doubt"].arg_true().to_numpy()[rows]
        gain[numbers] = policies.gain_with_no_copy(doubtful.filter(rows), policy, objective, cycle.length)
    if policy == "auto" and urls["leads"].max():
        gain += urls.select(_in_new_links(cycle)).to_series().to_numpy()
    deadline = -cycle.since(col("visited_at") + col("max_age"))
    return urls.with_columns(gain=pl.Series(gain) * col("payoff")).with_columns(
        priority=priority(col("expected_cost")),
        deadline=deadline.fill_null(pl.when(col("max_age").is_not_null()).then(0.0)),
    )


def _in_new_links(cycle: Cycle) -> pl.Expr:
    """A page that waits behind a link is as a stale copy, and such pages come at the pace that this one has shown.

    Its depth, a place in the menu and the links to it make plans no better.
    """
    col = pl.col
    pace = col("leads") / _days(col("visited_at") - col("first_seen_at") + tuning.USUAL_DAYS)
    return (col("followed") * pace * col("age_days") ** 2 * (cycle.length / timedelta(days=1))).fill_null(0)


def priority(cost: pl.Expr) -> pl.Expr:
    return (pl.col("value") * pl.col("gain") * pl.col("health") / cost).round_sig_figs(DIGITS)


def by_objective(urls: pl.DataFrame) -> list[tuple[Objective, np.ndarray]]:
    return [(objective, (urls["objective"] == objective).to_numpy()) for objective in urls["objective"].unique().sort()]


@cache
def kept_fresh() -> pl.Expr:
    """The URLs that the budget is for, in the long run."""
    return wanted() & (pl.col("named") | pl.col("crawled")) & alive()


@cache
def alive() -> pl.Expr:
    return pl.col("state").is_in(["new", "live"])


def given_up() -> pl.Expr:
    """Pages that no spend can be expected to keep fresh: they have long failed, or lie in a trap."""
    failed = pl.col("last_fetched_at") - pl.col("failing_since") > tuning.USUAL_DAYS
    return (failed | (pl.col("held") == STARVED)).fill_null(False)


def clearing_prices(sample: pl.DataFrame, amount: float, policy: Policy, cycle: timedelta) -> dict[str, float]:
    """For each objective, the priority at which a page is visited once so much a cycle has been spent for long."""
    worth = (sample["value"] * sample["weight"]).to_numpy()
    prices = {}
    for objective, rows in by_objective(sample):
        urls = sample.filter(rows)
        daily = amount * worth[rows].sum() / worth.sum() / (cycle / timedelta(days=1))
        cost, weight = urls["expected_cost"].to_numpy(), urls["weight"].to_numpy()
        prices[str(objective)] = policies.clearing_price(
            urls, policy, objective, cycle, worth_of(urls), cost, weight, daily
        )
    return prices


def with_revisits(urls: pl.DataFrame, prices: dict[str, float], policy: Policy, cycle: timedelta) -> pl.DataFrame:
    """Add `revisit_hours`: the interval that those prices afford each URL."""
    days = np.full(urls.height, np.nan)
    for objective, rows in by_objective(urls):
        if objective in prices:
            some = urls.filter(rows)
            days[rows] = policies.revisit_days(some, policy, objective, cycle, worth_of(some), prices[objective])
    afforded = pl.lit(pl.Series(days, nan_to_null=True))
    longest = pl.min_horizontal(_days(pl.col("max_age")), tuning.LONGEST_REVISIT.days)
    hours = (24 * afforded.clip(0, longest)).clip(cycle / timedelta(hours=1)).round_sig_figs(4)
    return urls.with_columns(revisit_hours=pl.when(kept_fresh()).then(hours))


def worth_of(urls: pl.DataFrame) -> np.ndarray:
    """What turns a policy's gain into a priority."""
    return (urls["value"] * urls["chance"] * urls["health"] / urls["expected_cost"]).to_numpy()


def _days(span: pl.Expr) -> pl.Expr:
    return span.dt.total_microseconds() / 86_400e6
