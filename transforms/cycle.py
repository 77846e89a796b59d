"""The stretch of time that a plan is for."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property

import polars as pl

from recrawl.transforms import tuning


@dataclass(frozen=True)
class Cycle:
    as_of: datetime
    length: timedelta
    resumes: datetime | None = None  # for a plan in mid-cycle, when the cycle began

    @cached_property
    def now(self) -> pl.Expr:
        """`as_of`, for expressions. Polars takes long to convert a time that has a zone."""
        return pl.lit(self.as_of)

    @property
    def starts(self) -> datetime:
        return self.resumes or self.as_of

    @property
    def ends(self) -> datetime:
        return self.starts + self.length

    @property
    def number(self) -> int:
        """Cycles are counted from the epoch, so that daily ones turn at midnight UTC."""
        return int(self.starts.timestamp() // self.length.total_seconds())

    def since(self, time: pl.Expr) -> pl.Expr:
        """How many cycles ago a time was."""
        return (self.now - time).dt.total_microseconds() / (self.length / timedelta(microseconds=1))

    def band(self, time: pl.Expr) -> pl.Expr:
        """The band of age that a time lies in. Each is twice as long as the one before."""
        return (self.since(time) / tuning.FINEST_BAND_CYCLES).clip(1).log(2).floor().cast(pl.Int8)


def in_utc(time: datetime) -> datetime:
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
