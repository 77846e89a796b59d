"""The state derived from the record: what is kept per URL so that old rows need not be read again.

It holds only counts, times and latest values, never a fitted number, so folding new rows into it gives exactly what
folding the whole record would.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recrawl.tables import complete
from recrawl.transforms.history.urls import host, path_shape
from recrawl.transforms.runs import grouped, is_among
from recrawl.transforms.schemas import (
    ACTIVITY,
    ACTIVITY_KEYS,
    COUNTERS,
    FACTS,
    LEDGER,
    RECENT_SIGNALS,
    TRAIL,
    URLS,
    VERSIONS,
)

Scan = Callable[[str], pl.LazyFrame]  # a table of one shard's state
Over = Callable[[str, Callable[[Scan], Any]], list[Any]]  # does named work on each shard

# The state is derived anew when this differs. Raise the number when the same rows would be folded otherwise.
STATE_VERSION = f"11-{zlib.crc32(str((URLS, VERSIONS, RECENT_SIGNALS, FACTS, ACTIVITY, TRAIL, LEDGER)).encode()):x}"
_FEW_RUNS = 64  # of sorted keys, which NumPy's stable sort merges quickly


@dataclass(frozen=True)
class State:
    """One shard. Every table is sorted by key."""

    urls: pl.DataFrame = field(default_factory=URLS.to_frame().clone)
    versions: pl.DataFrame = field(default_factory=VERSIONS.to_frame().clone)
    recent_signals: pl.DataFrame = field(default_factory=RECENT_SIGNALS.to_frame().clone)
    facts: pl.DataFrame = field(default_factory=FACTS.to_frame().clone)

    def knowing(self, rows: pl.DataFrame) -> "State":
        """The state with a blank row for each URL among the rows that it does not have yet."""
        if (known := is_among(rows["key"], self.urls["key"])).all():
            return self
        new, url = rows.select("key", "url").filter(~known).unique("key"), pl.col("url")
        new = new.with_columns(
            *(pl.lit(0, dtype).alias(name) for name, dtype in COUNTERS.items()), host=host(url), shape=path_shape(url)
        )
        return replace(self, urls=merged(self.urls, complete(new.sort("key"), URLS)))

    def replacing(self, keys: pl.Series, other: "State") -> "State":
        """With what the other has, if anything, in place of those URLs."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return State(*(merged(own.filter(~among(keys)), theirs) for own, theirs in pairs))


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
    keys = rows["key"].to_numpy()
    return rows.rechunk() if (keys[1:] >= keys[:-1]).all() else rows.rechunk()[key_order(keys)]


def key_order(keys: NDArray[np.uint64]) -> NDArray[np.uint32]:
    """A stable argsort. Sorting numbers is several times quicker, so each row's number rides in its key's last bits."""
    if np.count_nonzero(keys[1:] < keys[:-1]) > _FEW_RUNS:
        bits = np.uint64(len(keys).bit_length())
        packed = keys >> bits << bits | np.arange(len(keys), dtype=np.uint64)
        packed.sort()
        order = (packed & ((np.uint64(1) << bits) - np.uint64(1))).astype(np.uint32)
        tied = np.flatnonzero((packed[1:] ^ packed[:-1]) >> bits == 0)
        if (keys[order[tied]] <= keys[order[tied + 1]]).all():  # else two keys differ only in those bits
            return order
    return np.argsort(keys, kind="stable").astype(np.uint32)


def add_up(activity: list[pl.DataFrame]) -> pl.DataFrame:
    rows = pl.concat([ACTIVITY.to_frame(), *activity])
    if rows.is_empty():
        return rows
    hosts = rows["host"].unique().drop_nulls()
    groups, group = grouped(rows.select(ACTIVITY_KEYS.names()).cast({"host": pl.Enum(hosts)}))
    sums = {each.name: np.bincount(group, each.fill_null(0).to_numpy()) for each in rows.drop(ACTIVITY_KEYS.names())}
    counted = np.any([np.abs(each) > 1e-6 for each in sums.values()], axis=0)
    return groups.hstack(pl.DataFrame(sums)).filter(counted).select(ACTIVITY.names()).cast(ACTIVITY)
