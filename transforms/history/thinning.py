"""Keep only the signal rows that say something new, in a way that lets rows arrive late and be forgotten.

A row that repeats its source's value for a URL is left out, and counted in its read's `unchanged`. Such a read relies
on the row before it, so when a row is put in or taken out ahead of it, the value that it showed is written back.
"""

from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from recrawl.tables import READS, SIGNALS, complete
from recrawl.transforms import tuning
from recrawl.transforms.runs import as_before

KEYED_SIGNALS = pl.Schema({**SIGNALS, "key": pl.UInt64()})
TABLE = "table"  # the kind of a read that a user's signals table tells of
NOTHING = "nothing listed"  # the `summary_hash` of a row that only says that its source was read, and was empty
UNMAPPED = "links"  # the kind of a read of a site that has no sitemap. It lists no more than the site's feeds do
FEEDS = ("rss", "atom", "jsonfeed", UNMAPPED)
# Rows stamped closer together than this are one read. It is half of the shortest cycle.
READ_GAP = timedelta(seconds=30)

_PAIR = ["source", "key"]
_VALUES = ["present", "lastmod", "summary_hash", "fields"]
_READ = ["source", "read_at"]
_SHOWS_ABSENCE = pl.col("complete") & pl.col("error").is_null() & ~pl.col("kind").is_in([TABLE, *FEEDS])
_ABSENT = {
    "present": pl.lit(False),
    "lastmod": pl.lit(None, SIGNALS["lastmod"]),
    "summary_hash": pl.lit(None, pl.String),
    "fields": pl.lit(None, pl.String),
}
# Where a row comes from. Of two equal rows, the later origin stands.
_RESTORED, _LEFT, _GIVEN, _STORED = range(4)


@dataclass(frozen=True)
class Thinned:
    rows: pl.DataFrame  # to add to the record
    unchanged: pl.DataFrame  # source, read_at, unchanged: how many rows of each read were left out


def lists_a_url() -> pl.Expr:
    return pl.col("summary_hash").ne_missing(NOTHING)


def reads_of(signals: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame:
    """The reads that a signals table tells of. Rows stamped one by one are one read, at the last of their times."""
    seen_at = pl.col("seen_at")
    apart = (seen_at.diff() >= READ_GAP) | ~as_before("source", seen_at.dt.date())
    listed = lists_a_url() if "summary_hash" in signals.collect_schema() else seen_at.is_not_null()
    times = signals.lazy().group_by("source", "seen_at").agg(len=listed.sum()).collect().sort("source", "seen_at")
    ends = times.with_columns(total=pl.col("len").cast(pl.Int64).cum_sum()).filter(apart.shift(-1, fill_value=True))
    return ends.select(
        "source",
        read_at=seen_at,
        kind=pl.lit(TABLE),
        complete=True,
        entries=pl.col("total") - pl.col("total").shift(fill_value=0),
        **dict.fromkeys(("unchanged", "requests", "bytes"), pl.lit(0, pl.Int64)),
        error=pl.lit(None, READS["error"]),
        files=pl.lit(None, READS["files"]),
    )


def thin(new: pl.DataFrame, new_reads: pl.DataFrame, stored: pl.DataFrame, stored_reads: pl.DataFrame) -> Thinned:
    """What to store for some reads. `new` and `stored` hold all the rows of their sources for one range of keys."""
    new, stored = _tidy(new), _tidy(stored)
    left = _departures(new, new_reads, stored)
    # A feed's read shows only its newest entries, so it cannot be taken to have shown any older one.
    restored = _shown_next(pl.concat([new, left]), stored, stored_reads.filter(~pl.col("kind").is_in(FEEDS)))
    rows = _in_order({_STORED: stored, _GIVEN: new, _LEFT: left, _RESTORED: restored})
    rows = _nearest(rows, "seen_at", _thinnable(rows, new, new_reads), "read_at", by=["source"], forward=True)
    given, spared = pl.col("origin") == _GIVEN, pl.col("repeat") & pl.col("thinnable")
    added = rows.filter(pl.when(given).then(~spared).otherwise((pl.col("origin") != _STORED) & ~pl.col("repeat")))
    unchanged = rows.filter(given & spared).group_by(_READ).agg(unchanged=pl.len().cast(pl.Int64))
    return Thinned(added.select(KEYED_SIGNALS.names()).sort("key", "source", "seen_at"), unchanged)


def under_first_page(new: pl.DataFrame, stored: pl.DataFrame, pages: pl.DataFrame) -> pl.DataFrame:
    """The new rows, each under the page of its listing that first showed the item, so that a shift is no move.

    `pages` has the `listing` of each `source` that is a page of one.
    """
    pages, named = pages.select("source", "listing"), ["source", "key", "seen_at"]
    shown = pl.concat(rows.select(named).sort("seen_at", "source") for rows in (stored, new))
    shown = shown.join(pages, on="source", maintain_order="left").unique(["listing", "key"], keep="first")
    rows = new.join(pages, on="source", how="left")
    rows = rows.join(shown.select("listing", "key", first="source"), on=["listing", "key"], how="left")
    return rows.with_columns(source=pl.coalesce("first", "source")).select(new.columns)


def by_listing(reads: pl.DataFrame, pages: pl.DataFrame) -> pl.DataFrame:
    """The reads as `thin` is to take them. An item has left a page only if all its listing was read, and lacks it.

    `pages` also says which are `needed` for that: one past the end holds nothing, and need not be read.
    """
    times = reads.filter(pl.col("kind") != TABLE).join(pages, on="source").select("listing", "read_at").unique()
    every = times.join(pages, on="listing").join(reads, on=_READ, how="left")
    whole = pl.col("complete").fill_null(~pl.col("needed")).all().over("listing", "read_at")
    every = every.with_columns(complete=whole, kind=pl.col("kind").fill_null("listing")).select(reads.columns)
    return pl.concat([reads.join(every, on=_READ, how="anti"), every])


def repeating(reads: pl.DataFrame) -> pl.DataFrame:
    """The reads that are sure to have shown all that their source last held, though they stored no row for it."""
    return reads.filter("complete", pl.col("error").is_null(), pl.col("unchanged") > 0).select(_READ)


def rebase(removed_signals: pl.DataFrame, kept_signals: pl.DataFrame, kept_reads: pl.DataFrame) -> pl.DataFrame:
    """The rows to add when some are forgotten, so that the reads that stay still show what they showed."""
    removed, kept = _tidy(removed_signals), _tidy(kept_signals)
    kept = kept.join(removed, on=_PAIR, how="semi")
    rows = _in_order({_STORED: kept, _RESTORED: _shown_next(removed, pl.concat([kept, removed]), kept_reads)})
    unknown = ~pl.col("present") & ~as_before(*_PAIR)
    return rows.filter(pl.col("origin") == _RESTORED, ~pl.col("repeat"), ~unknown).select(KEYED_SIGNALS.names())


def _tidy(signals: pl.DataFrame) -> pl.DataFrame:
    return complete(signals, KEYED_SIGNALS).with_columns(pl.col("present").fill_null(True))


def _in_order(origins: dict[int, pl.DataFrame]) -> pl.DataFrame:
    """A row per URL, source and time, marked where it repeats the one before. The greatest value stands."""
    rows = pl.concat(frame.with_columns(origin=pl.lit(origin, pl.Int8)) for origin, frame in origins.items())
    rows = rows.sort(*_PAIR, "seen_at", pl.col("origin") != _RESTORED, *_VALUES, "origin")
    rows = rows.filter(~as_before(*_PAIR, "seen_at").shift(-1, fill_value=False))
    return rows.with_columns(repeat=as_before(*_PAIR, *_VALUES))


def _nearest(
    rows: pl.DataFrame, time: str, others: pl.DataFrame, their_time: str, by: list[str], forward: bool = False
) -> pl.DataFrame:
    """Each row with the last of the others up to its time, or the first from its time on."""
    return rows.sort(time).join_asof(
        others.sort(their_time, maintain_order=True),
        left_on=time,
        right_on=their_time,
        by=by,
        strategy="forward" if forward else "backward",
        check_sortedness=False,
    )


def _departures(new: pl.DataFrame, new_reads: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """An absence for each URL that its source held, and that a whole read of it lacks."""
    whole = new_reads.filter(_SHOWS_ABSENCE).select(_READ)
    known = pl.concat([stored, new]).join(whole, on="source", how="semi")
    known = known.group_by(_PAIR).agg(pl.col("url").first(), pl.col("seen_at").min()).join(whole, on="source")
    known = known.filter(pl.col("seen_at") < pl.col("read_at")).with_columns(seen_at="read_at")
    return known.join(new, on=[*_PAIR, "seen_at"], how="anti").with_columns(**_ABSENT).select(KEYED_SIGNALS.names())


def _shown_next(rows: pl.DataFrame, record: pl.DataFrame, reads: pl.DataFrame) -> pl.DataFrame:
    """What the reads that follow some rows showed for their URLs, where the record leaves it implied."""

    def at_next(which: pl.Expr) -> pl.DataFrame:
        after = rows.select(*_PAIR, "url", after=pl.col("seen_at") + timedelta(microseconds=1))
        chosen = reads.filter(which).select(*_READ, "kind")
        due = _nearest(after, "after", chosen, "read_at", by=["source"], forward=True).drop_nulls("read_at")
        held = record.join(due, on=_PAIR, how="semi").drop("url").sort(_VALUES)
        return _nearest(due, "read_at", held, "seen_at", by=_PAIR).with_columns(seen_at="read_at")

    repeated = at_next(pl.col("unchanged") > 0).filter(pl.col("present") | (pl.col("kind") == TABLE))
    absent = at_next(_SHOWS_ABSENCE).filter(pl.col("present").ne_missing(True)).with_columns(**_ABSENT)
    return pl.concat([repeated.drop_nulls("present"), absent]).select(KEYED_SIGNALS.names())


def _thinnable(rows: pl.DataFrame, new: pl.DataFrame, reads: pl.DataFrame) -> pl.DataFrame:
    """For each read, whether its repeats may be left out."""
    was_present = pl.col("present").shift() & as_before(*_PAIR)
    steps = rows.with_columns(step=pl.col("present").cast(pl.Int64) - was_present.fill_null(False).cast(pl.Int64))
    times = steps.group_by("source", "seen_at").agg(pl.col("step").sum())
    times = times.join(new.group_by("source", "seen_at").len("listed"), on=["source", "seen_at"], how="left")
    times = _nearest(times, "seen_at", reads.select(*_READ, "kind"), "read_at", by=["source"], forward=True)
    counts = times.drop_nulls("read_at").group_by(*_READ, "kind").agg(pl.col("step", "listed").sum()).sort(_READ)
    # A table does not say which URLs it left out. Only a read of most of its source can be taken to have shown any one.
    snapshot = pl.col("listed") >= tuning.MOST * pl.col("step").cum_sum().over("source")
    return counts.select(*_READ, thinnable=snapshot | (pl.col("kind") != TABLE))
