"""The log day by day, and the three figures that lead the report."""

from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from recrawl.budget import Unit
from recrawl.report.snapshot import Snapshot
from recrawl.transforms.history.state import among
from recrawl.transforms.history.urls import draw, shard_range

WEEK = timedelta(days=7)
FRESHNESS_URLS = 3_000
ALL_BUT = timedelta(hours=1)  # a day that ends this soon counts as whole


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
    return Leading(ratio(compared, unit, "changes"), unchanged, failed, freshness(snapshot, days))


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


def spend_a_cycle(snapshot: Snapshot) -> float | None:
    """Over the log's last week, if it is longer than that and a cycle is not."""
    col, cycle, days = pl.col, snapshot.settings.cycle, _crawled(snapshot)
    week = days.filter(col("day").max() - col("day") < WEEK)
    if week.height == days.height or cycle > WEEK:
        return None
    return float(week[snapshot.unit].sum()) * (cycle / WEEK)


def freshness(snapshot: Snapshot, days: pl.DataFrame) -> Trend:
    """How fresh the copies were, in hindsight, for a sample of the pages at a random moment of each day.

    Between two visits that saw the same content, a copy was fresh. Between two that did not, it was fresh until a
    change that came at the page's rate. Since the last visit, the plan's estimate stands.
    """
    col = pl.col
    if not snapshot.plan or days.is_empty():
        return Trend(None, None, pl.DataFrame(schema={"day": pl.Date, "value": pl.Float64}))
    keys = shard_range(0, max(sum(part.rows for part in snapshot.parts.of("scores")) // FRESHNESS_URLS, 1))
    scores = snapshot.parts.scan("scores", keys).filter(col("revisit_hours").is_not_null(), col("visits") > 0)
    pages = scores.select(
        "key",
        "value",
        rate="change_rate",
        pace=-(1 - col("p_changed")).clip(1e-9).log() / col("age_days").clip(1e-6),
    ).collect()
    pages = pages.join(snapshot.parts.scan("urls", keys).select("key", "first_seen_at").collect(), on="key")
    versions = snapshot.parts.scan("versions", keys).filter(among(pages["key"])).collect()
    versions = versions.select(
        "key",
        "first_at",
        "last_at",
        next_at=col("first_at").shift(-1).over("key"),
        ends_in_change=col("changed").shift(-1).over("key"),
    )

    first = datetime.combine(days["day"][0], time(), UTC)
    end = min(snapshot.plan.as_of, datetime.combine(days["day"][-1], time.max, UTC))
    midnights = pl.datetime_range(first, max(first, end), "1d", time_unit="us", eager=True).alias("midnight")
    moments = pages.join(midnights.to_frame(), how="cross")
    luck = draw(moments["key"].to_numpy() + moments["midnight"].dt.epoch("us").to_numpy().astype(np.uint64), seed=0)
    moments = moments.with_columns(
        at=col("midnight") + pl.duration(seconds=pl.lit(pl.Series(luck * 86_400)).cast(pl.Int64))
    )
    moments = moments.filter(col("at").is_between("first_seen_at", end)).sort("at")
    moments = moments.join_asof(
        versions.sort("first_at"), left_on="at", right_on="first_at", by="key", check_sortedness=False
    )

    since, gap = ((col(name) - col("last_at")).dt.total_seconds().clip(0) / 86_400 for name in ("at", "next_at"))
    lasts, lasts_the_gap = (-col("rate") * since).exp(), (-col("rate") * gap).exp()
    fresh = (
        pl.when(since == 0)
        .then(1.0)
        .when(col("next_at").is_null())
        .then((-col("pace") * since).exp())
        .when("ends_in_change")
        .then((lasts - lasts_the_gap) / (1 - lasts_the_gap))
        .otherwise(lasts)
    )
    # Only a page's last versions are kept. Before them, it is taken to have been as fresh as during them.
    moments = moments.with_columns(fresh=fresh).with_columns(col("fresh").fill_null(col("fresh").mean().over("key")))
    sums = (
        moments.drop_nulls("fresh")
        .group_by(day=col("midnight").dt.date())
        .agg(col("value").sum(), fresh=(col("fresh") * col("value")).sum())
    )
    # Part of a day shows only the hours before the crawl, or just after it.
    whole = (col("value") >= col("value").median() / 2) & ((col("day") < (end + ALL_BUT).date()) | (pl.len() == 1))
    return ratio(sums.filter(whole).sort("day"), "fresh", "value")
