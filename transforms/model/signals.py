"""What sources have said, as arrays: when each one vouched for a URL, and between which reads its entry moved."""

from dataclasses import dataclass, fields
from datetime import datetime

import numpy as np
import polars as pl

from recrawl.tables import TIME
from recrawl.transforms.history.thinning import TABLE
from recrawl.transforms.model.history import History
from recrawl.transforms.model.priors import lookup
from recrawl.transforms.model.spans import SECOND, Flags, Floats, Ints, Spans, Visits, days, firsts, rows_of, stamps

# Each kind of move has its own worth. MASS is any move that most of its source made at once.
WORDS = pl.Series(
    [
        "lastmod moved",
        "listing item changed",
        "newly listed",
        "no longer listed",
        "the whole source moved",
        None,
    ]
)
LASTMOD, SUMMARY, LISTED, LEFT, MASS, NO_SIGNAL = range(len(WORDS))
EDITS = slice(LASTMOD, LISTED + 1)  # the kinds that come once for a change
NO_READS = pl.DataFrame(
    schema={"source": pl.String, "read_at": pl.List(TIME), "read_every_days": pl.Float64, "broken": pl.Boolean}
)


@dataclass(frozen=True)
class Moves:
    """Each one happened after `since` and by `until`. A lastmod puts it from `dated` to `dated_end`."""

    entry: Ints
    kind: Ints
    since: Floats
    until: Floats
    dated: Floats
    dated_end: Floats

    def __getitem__(self, rows: Flags | Ints) -> "Moves":
        return Moves(*(getattr(self, each.name)[rows] for each in fields(self)))


@dataclass(frozen=True)
class Entries:
    """An entry is one source's line about one URL. It vouches for the URL from `spans.start` to `spans.end`."""

    spans: Spans
    source: Ints
    listed: Flags
    arrived: Floats  # when it brought a URL that was new to the crawl, or -inf
    first_lastmod: Floats  # or NaN
    moves: Moves

    @classmethod
    def of(cls, history: History, visits: Visits, sources: pl.DataFrame, as_of: datetime) -> "Entries":
        """`sources` is the result of `source_reads`."""
        rows = history.recent_signals
        if rows.is_empty():
            none, never = np.zeros(0, dtype=np.int64), np.zeros(0)
            return cls(Spans(none, never, never), none, none > 0, never, never, Moves(none, none, *[never] * 4))
        url, source = rows_of(rows["key"], history.urls), lookup(rows["source"], sources["source"])
        seen, lastmod = days(rows["seen_at"], as_of), days(rows["lastmod"], as_of)
        present, dated = rows["present"].to_numpy(), ~np.isnan(lastmod)
        is_first = firsts(url) | firsts(source)
        entry = np.cumsum(is_first) - 1
        first, last = np.flatnonzero(is_first), np.flatnonzero(np.roll(is_first, -1))
        read_before = _reads_before(sources, np.r_[source, source[first]], np.r_[seen, np.ones(len(first))], as_of)
        read_before, last_read = read_before[: len(seen)], read_before[len(seen) :]

        kind = np.where(dated & (lastmod != np.roll(lastmod, 1)), LASTMOD, SUMMARY)
        kind[~np.roll(present, 1)] = LISTED
        kind[first] = np.select([dated[first], ~np.isnan(read_before[first])], [LASTMOD, LISTED], NO_SIGNAL)
        # A lastmod that merely went missing says nothing.
        kind[(kind == SUMMARY) & rows["summary_hash"].is_null().to_numpy()] = NO_SIGNAL
        kind[~present] = LEFT
        # Nor does an item that went from one page of a listing to another.
        in_several = np.bincount(url[first])[url] > 1
        arrives = present & (is_first | ~np.roll(present, 1))
        arrival = np.full(url[-1] + 1, -np.inf)
        np.maximum.at(arrival, url[arrives], seen[arrives])
        kind[in_several & ((kind == LISTED) | (kind == LEFT) & (arrival[url] > read_before))] = NO_SIGNAL

        date_only = (rows["lastmod"].to_physical() % 86_400_000_000 == 0).fill_null(False).to_numpy()
        stamp = np.where(kind == LASTMOD, lastmod, np.nan)
        stamp_end = stamp + np.where(date_only, 1, SECOND)
        # A first lastmod is a claim about the past: a move then, and none since.
        claim = is_first & dated
        since = np.where(
            claim, np.fmin(lastmod, seen), np.fmax(read_before, np.where(is_first, np.nan, np.roll(seen, 1)))
        )
        until = np.where(claim, np.fmin(stamp_end, seen), seen)
        moves = Moves(entry, kind, np.fmin(since, until - SECOND), until, stamp, stamp_end)

        start = np.maximum(np.fmin(lastmod, seen)[first], visits.first_seen[url[first]])
        end = np.where(present[last], np.fmax(last_read, seen[last]), seen[last])
        new = ~np.isnan(read_before[first]) & (seen[first] <= visits.first_seen[url[first]]) & ~in_several[first]
        told = (moves.kind != NO_SIGNAL) & (moves.until > visits.first_seen[url[first]][moves.entry])
        return cls(
            Spans(url[first], start, np.maximum(end, start)),
            source[first],
            present[last],
            np.where(new, seen[first], -np.inf),
            lastmod[first],
            moves[told],
        )


def _reads_before(sources: pl.DataFrame, source: Ints, time: Floats, as_of: datetime) -> Floats:
    """The last good read of each source before each time, or NaN."""
    counts = sources["read_at"].list.len().fill_null(0).to_numpy()
    owner = np.r_[-1, np.repeat(np.arange(len(counts)), counts)]
    read_at = np.r_[0, days(sources["read_at"].explode().drop_nulls(), as_of)]
    found = np.searchsorted(stamps(owner, read_at), stamps(source, time)) - 1
    return np.where(owner[found] == source, read_at[found], np.nan)


def source_reads(history: History) -> pl.DataFrame:
    """A row per source, by name: its good reads, the days between them, and whether the last read failed."""
    if history.reads.is_empty() and history.recent_signals.is_empty():
        return NO_READS
    # A table's read does not say which URLs have left, so an empty one vouches for none.
    blank = ((pl.col("kind") == TABLE) & (pl.col("entries") == 0)).fill_null(False)
    read_at = pl.col("read_at").filter(pl.col("error").is_null() & pl.col("complete").fill_null(True) & ~blank)
    reads = (
        history.reads.sort("read_at")
        .group_by(pl.col("source").cast(pl.String))
        .agg(
            read_at,
            read_every_days=read_at.diff().tail(10).median().dt.total_seconds() * SECOND,
            broken=pl.col("error").last().is_not_null(),
        )
    )
    names = pl.concat([history.recent_signals["source"].unique().cast(pl.String), reads["source"]]).unique()
    return names.to_frame().join(reads, on="source", how="left").sort("source")
