"""The state derived from the record: what is kept per URL so that old rows need not be read again.

It holds only counts, times and latest values, never a fitted number, so folding new rows into it gives exactly what
folding the whole record would.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from recrawl.tables import PAGES, TIME, complete, schema_of
from recrawl.transforms.history.urls import host, path_shape

# Contents are compared by Polars' hash of their text, which may differ in another Polars: state is then rebuilt.
STATE_VERSION = f"2-{pl.Series(['recrawl']).hash()[0]:x}"

OUTCOME = pl.Enum(
    [
        "changed",
        "unchanged",  # downloaded again, and the same
        "not_modified",  # a 304
        "unjudged",  # a visit with nothing to compare it with
        "moved",  # a permanent redirect
        "missing",  # a 404 or 410 for a page that was once there
        "not_found",  # the same for one that never was
        "throttled",
        "blocked",
        "failed",
        "unusable",  # an answer that shows no page and is no fault of the host's, such as a 302 or 400
        "skipped",  # never sent, because robots.txt forbids it
    ]
)
VISITS = ["changed", "unchanged", "not_modified", "unjudged"]

COUNTERS = {
    "fetches": pl.Int32,
    "visits": pl.Int32,
    "changes": pl.Int32,
    "repeats": pl.Int32,  # visits that found no change
    "hashed": pl.Int32,  # 200s with a hash
    "unhashed": pl.Int32,
    "billed": pl.Int32,  # 2xx and 304 answers
    "billed_rendered": pl.Int32,
    "bytes": pl.Int64,
    "failures": pl.Int32,  # fetches since the last one that said what became of the page
    "misses": pl.Int32,  # 404s, 410s or permanent redirects since the last visit
    "recent_visits": pl.Int32,  # of the last ten that may have been conditional
    "recent_304s": pl.Int32,  # a bit for each of those
}
FETCHED = schema_of(
    {
        **COUNTERS,
        "logged_type": pl.String,
        "first_seen_at": TIME,
        "last_fetched_at": TIME,
        "last_outcome": OUTCOME,
        "last_elapsed_ms": pl.Int32,
        "previous_elapsed_ms": pl.Int32,
        "retry_at": TIME,
        "answer": pl.Int16,  # the status of the last fetch that said what became of the page
        "answered_at": TIME,
        "missing_since": TIME,
        "moved_to": pl.String,
        "visited_at": TIME,
        "previous_visit_at": TIME,
        "content": pl.UInt64,
        "extractor": pl.UInt64,
        "etag": pl.String,
        "last_modified": pl.String,
        "etag_wrong": pl.Boolean,  # it stood still through the last change
        "last_modified_wrong": pl.Boolean,
        "max_age_s": pl.Int64,
        "plain_bytes": pl.Int64,
        "rendered_bytes": pl.Int64,
        "rendered": pl.Boolean,
    }
)
URLS = schema_of(
    {"key": pl.UInt64, "url": pl.String, "host": pl.String, "shape": pl.String, "signalled_at": TIME, **FETCHED}
)
VERSIONS = schema_of(
    {
        "key": pl.UInt64,
        "first_at": TIME,
        "last_at": TIME,
        "downloaded_at": TIME,  # the last visit of the spell that was not a 304
        "changed": pl.Boolean,
        "content": pl.UInt64,
    }
)
RECENT_SIGNALS = schema_of(
    {
        "key": pl.UInt64,
        "source": pl.String,
        "seen_at": TIME,
        "lastmod": TIME,
        "summary_hash": pl.String,
        "present": pl.Boolean,
    }
)
FACTS = schema_of({"key": pl.UInt64, **{name: dtype for name, dtype in PAGES.items() if name != "url"}})

# One row of activity counts the fetches of one host and day that went the same way.
ACTIVITY_KEYS = schema_of(
    {
        "host": pl.String,
        "day": pl.Date,
        "outcome": OUTCOME,
        "conditional": pl.Boolean,
        "validated": pl.Boolean,  # the page had a validator to send
        "etag_moved": pl.Boolean,  # null unless a hash judged the visit
        "last_modified_moved": pl.Boolean,
        "billed": pl.Boolean,
        "rendered": pl.Boolean,
    }
)
ACTIVITY = schema_of({**ACTIVITY_KEYS, "fetches": pl.Int64, "sized": pl.Int64, "bytes": pl.Int64})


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
    return sums.filter(pl.any_horizontal(pl.col("fetches", "sized", "bytes") != 0))
