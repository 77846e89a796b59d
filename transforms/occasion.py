"""What a plan is asked for, and the small crawl-wide tables that every shard needs for it."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property

import polars as pl

from recrawl.budget import Budget
from recrawl.settings import Settings
from recrawl.tables import READS, TIME, schema_of
from recrawl.transforms.history.state import ACTIVITY

# What the record keeps of a published plan.
PLANNED = schema_of({"key": pl.UInt64, "planned_at": TIME, "audited": pl.Boolean, "p_changed": pl.Float64})

# How far back a host's activity still bears on a plan.
ACTIVITY_WINDOW = timedelta(days=90)


@dataclass(frozen=True)
class Occasion:
    settings: Settings
    as_of: datetime
    budget: Budget
    activity: pl.DataFrame = field(default_factory=ACTIVITY.to_frame)
    reads: pl.DataFrame = field(default_factory=READS.to_frame)
    # In mid-cycle: when the cycle began, and what its fetches have cost so far.
    resumes: datetime | None = None
    spent: float = 0.0

    @property
    def cycle(self) -> timedelta:
        return self.settings.cycle

    @cached_property
    def now(self) -> pl.Expr:
        """`as_of`, for expressions. Polars takes long to convert a time that has a zone."""
        return pl.lit(self.as_of)

    @property
    def starts(self) -> datetime:
        return self.resumes or self.as_of

    @property
    def ends(self) -> datetime:
        return self.starts + self.cycle

    @property
    def number(self) -> int:
        return cycle_number(self.starts, self.cycle)

    def without_activity(self) -> "Occasion":
        return replace(self, activity=self.activity.clear())

    def cycles_since(self, time: pl.Expr) -> pl.Expr:
        return (self.now - time).dt.total_microseconds() / (self.cycle / timedelta(microseconds=1))


def cycle_number(time: datetime, cycle: timedelta) -> int:
    """Cycles are counted from the epoch, so that daily ones turn at midnight UTC."""
    return int(time.timestamp() // cycle.total_seconds())


def recent(activity: pl.DataFrame) -> pl.DataFrame:
    return activity.filter(pl.col("day") >= pl.col("day").max() - ACTIVITY_WINDOW)


def in_utc(time: datetime) -> datetime:
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
