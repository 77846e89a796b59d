"""The log day by day, and the three figures that lead the report."""

from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple, cast

import polars as pl

from recrawl.budget import Unit
from recrawl.report.snapshot import Snapshot
from recrawl.report.tally import WEEK


@dataclass(frozen=True)
class Trend:
    now: float | None  # over the log's last week
    before: float | None  # over the week before that
    days: pl.DataFrame  # day, value


class Leading(NamedTuple):
    cost_per_change: Trend
    unchanged_share: Trend
    failed_share: Trend
    freshness: Trend


def leading(snapshot: Snapshot, unit: Unit) -> Leading:
    days = _crawled(snapshot)
    # A day of first fetches could not have found anything.
    compared = days.filter((pl.col("changes") + pl.col("unchanged")).cum_sum() > 0)
    unchanged, failed = (ratio(compared, name, "fetches") for name in ("unchanged", "failed"))
    return Leading(ratio(compared, unit, "changes"), unchanged, failed, freshness(snapshot))


def _crawled(snapshot: Snapshot) -> pl.DataFrame:
    """Up to the last day with fetches. Tonight's polls belong with a crawl that is yet to come."""
    return snapshot.marts.days.filter(pl.col("fetches").cum_sum(reverse=True) > 0)


def ratio(days: pl.DataFrame, numerator: str, denominator: str) -> Trend:
    """Weeks are sums over sums, so that a quiet day counts for little."""
    col = pl.col
    age = col("day").max() - col("day")

    def over(which: pl.Expr) -> float | None:
        above, below = days.filter(which).select(col(numerator, denominator).sum()).row(0)
        return float(above / below) if below else None

    each = days.filter(col(denominator) > 0).select("day", value=col(numerator) / col(denominator))
    return Trend(over(age < WEEK), over(age.is_between(WEEK, 2 * WEEK, closed="left")), each)


def last_rounds(snapshot: Snapshot) -> tuple[int, float] | None:
    """The days since the last crawl that is a week old or more, and what a cycle of them cost.

    A week alone holds two or three crawls of a log that has one every third day, and is true to neither.
    """
    col, cycle, days = (
        pl.col,
        snapshot.settings.cycle,
        _crawled(snapshot).with_columns(age=pl.col("day").max() - pl.col("day")),
    )
    span = cast(timedelta | None, days.filter(col("fetches") > 0, col("age") >= WEEK)["age"].min())
    if span is None or cycle > WEEK:
        return None
    return span.days, float(days.filter(col("age") < span)[snapshot.unit].sum()) * (cycle / span)


def freshness(snapshot: Snapshot) -> Trend:
    rows = snapshot.levels.filter(scope="crawl")
    now, before = (rows.filter(period=name)["freshness"].first() for name in ("week", "week before"))
    days = rows.filter(period="day").select("day", value="freshness")
    return Trend(cast(float | None, now), cast(float | None, before), days)
