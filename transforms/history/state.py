"""The state derived from the record: what is kept per URL so that old rows need not be read again.

It holds only counts, times and latest values, never a fitted number, so folding new rows into it gives exactly what
folding the whole record would.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from recrawl.tables import complete
from recrawl.transforms.history.urls import host, path_shape
from recrawl.transforms.schemas import ACTIVITY, ACTIVITY_KEYS, COUNTERS, FACTS, RECENT_SIGNALS, URLS, VERSIONS

# State is rebuilt when this differs: with new columns, or in a Polars whose hash, which contents are kept as, differs.
STATE_VERSION = f"5-{pl.Series([str((URLS, VERSIONS, RECENT_SIGNALS, FACTS, ACTIVITY))]).hash()[0]:x}"


@dataclass(frozen=True)
class State:
    """One shard. Every table is sorted by key."""

    urls: pl.DataFrame = field(default_factory=URLS.to_frame().clone)
    versions: pl.DataFrame = field(default_factory=VERSIONS.to_frame().clone)
    recent_signals: pl.DataFrame = field(default_factory=RECENT_SIGNALS.to_frame().clone)
    facts: pl.DataFrame = field(default_factory=FACTS.to_frame().clone)

    def knowing(self, rows: pl.DataFrame) -> "State":
        """The state with a blank row for each URL among the rows that it does not have yet."""
        new = rows.select("key", "url").filter(~among(self.urls["key"])).unique("key")
        if new.is_empty():
            return self
        url = pl.col("url")
        new = new.with_columns(
            *(pl.lit(0, dtype).alias(name) for name, dtype in COUNTERS.items()), host=host(url), shape=path_shape(url)
        )
        return replace(self, urls=merged(self.urls, complete(new.sort("key"), URLS)))


def among(keys: pl.Series) -> pl.Expr:
    return pl.col("key").is_in(keys.implode())


def within(keys: tuple[int, int]) -> pl.Expr:
    return pl.col("key").is_between(pl.lit(keys[0], pl.UInt64), pl.lit(keys[1], pl.UInt64))


def merged(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    """Two tables sorted by key, as one. Within a key, the first's rows come first."""
    if first.is_empty() or second.is_empty():
        return second if first.is_empty() else first
    return by_key(pl.concat([first, second]))


def by_key(rows: pl.DataFrame) -> pl.DataFrame:
    """A stable sort by key. NumPy's merges runs that are sorted already, which is what most rows here come in."""
    return rows.rechunk()[np.argsort(rows["key"].to_numpy(), kind="stable").astype(np.uint32)]


def add_up(activity: list[pl.DataFrame]) -> pl.DataFrame:
    sums = pl.concat([ACTIVITY.to_frame(), *activity]).group_by(*ACTIVITY_KEYS).sum()
    return sums.filter(pl.any_horizontal(pl.exclude(*ACTIVITY_KEYS).abs() > 1e-6))
