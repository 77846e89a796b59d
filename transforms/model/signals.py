"""What sources have said, as arrays: when each one covered a URL, and when its value for that URL moved."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

from recrawl.tables import TIME
from recrawl.transforms.model.history import History
from recrawl.transforms.model.priors import lookup
from recrawl.transforms.model.spans import SECOND, Flags, Floats, Ints, Spans, Visits, days, firsts, rows_of

WORDS = pl.Series(
    [
        "lastmod moved",
        "listing item changed",
        "newly listed",
        "lastmod is after the last visit",
        "no longer listed",
        "lastmod's day has ended",
        None,
    ]
)
LASTMOD, SUMMARY, LISTED, DATED, LEFT, DAY_ENDED, NO_SIGNAL = range(len(WORDS))
NO_READS = pl.DataFrame(
    schema={"source": pl.String, "first_read_at": TIME, "last_read_at": TIME, "read_every_days": float, "broken": bool}
)


@dataclass(frozen=True)
class Moves:
    """In order of entry and time."""

    entry: Ints
    at: Floats
    kind: Ints

    def __getitem__(self, rows: Flags) -> "Moves":
        return Moves(self.entry[rows], self.at[rows], self.kind[rows])

    def within(self, entry: Ints, spans: Spans) -> Ints:
        """How many moves each entry made in its span."""
        stamps = _stamps(self.entry, self.at)
        before, by_end = (np.searchsorted(stamps, _stamps(entry, at), "right") for at in (spans.start, spans.end))
        return by_end - before


def _stamps(entry: Ints, at: Floats) -> Ints:
    """One sortable integer for a entry and a time."""
    return np.asarray((entry.astype(np.int64) << 34) + np.rint(at / SECOND).astype(np.int64))


@dataclass(frozen=True)
class Entries:
    """An entry is one source's line about one URL. It vouches for the URL from `spans.start` to `spans.end`."""

    spans: Spans
    source: Ints
    listed: Flags
    moves: Moves
    prompt: Ints  # a reason to look that is not a move: LEFT, DAY_ENDED or NO_SIGNAL

    @classmethod
    def of(cls, history: History, visits: Visits, sources: pl.DataFrame, as_of: datetime) -> "Entries":
        """`sources` is the result of `source_reads`."""
        rows = history.recent_signals
        if rows.is_empty():
            none, never = np.zeros(0, dtype=np.int64), np.zeros(0)
            return cls(Spans(none, never, never), none, none > 0, Moves(none, never, none), none)
        url, source = rows_of(rows["key"], history.urls), lookup(rows["source"], sources["source"])
        seen, lastmod = days(rows["seen_at"], as_of), days(rows["lastmod"], as_of)
        present, dated = rows["present"].to_numpy(), ~np.isnan(lastmod)
        is_first = firsts(url) | firsts(source)
        entry = np.cumsum(is_first) - 1
        first, last = np.flatnonzero(is_first), np.flatnonzero(np.roll(is_first, -1))
        first_read, last_read = (
            np.append(days(sources[name], as_of), np.nan)[source[first]] for name in ("first_read_at", "last_read_at")
        )

        # A first lastmod is a claim about the past: a move then, and none since.
        at = np.where(is_first, np.fmin(lastmod, seen), seen)
        start = np.maximum(at[first], visits.first_seen[url[first]])
        end = np.where(present[last], np.fmax(last_read, seen[last]), seen[last])
        kind = np.where(dated & (lastmod != np.roll(lastmod, 1)), LASTMOD, SUMMARY)
        kind[~np.roll(present, 1)] = LISTED
        kind[first] = np.select([dated[first], seen[first] > first_read], [DATED, LISTED], NO_SIGNAL)
        # A lastmod that merely went missing says nothing.
        kind[(kind == SUMMARY) & rows["summary_hash"].is_null().to_numpy()] = NO_SIGNAL
        moved = present & (kind != NO_SIGNAL) & (at > visits.first_seen[url])

        visited = visits.waiting.start[url[first]]
        date_only = (rows["lastmod"].gather(last).to_physical() % 86_400_000_000 == 0).fill_null(False).to_numpy()
        day_ended = date_only & (visited < lastmod[last] + 1) & (lastmod[last] + 1 <= 0)
        left = ~present[last] & (seen[last] > visited)
        return cls(
            spans=Spans(url[first], start, np.maximum(end, start)),
            source=source[first],
            listed=present[last],
            moves=Moves(entry, at, kind)[moved],
            prompt=np.select([left, day_ended & present[last]], [LEFT, DAY_ENDED], NO_SIGNAL),
        )

    def days_covered(self, entry: Ints, spans: Spans) -> Spans:
        """The part of each span that its entry vouches for."""
        start = np.maximum(spans.start, self.spans.start[entry])
        return Spans(spans.url, start, np.maximum(np.minimum(spans.end, self.spans.end[entry]), start))


def source_reads(history: History) -> pl.DataFrame:
    """A row per source, by name: its first and last good read, the days between reads, and whether the last failed."""
    if history.reads.is_empty() and history.recent_signals.is_empty():
        return NO_READS
    good = pl.col("error").is_null() & pl.col("complete").fill_null(True)
    read_at = pl.col("read_at").filter(good)
    reads = (
        history.reads.sort("read_at")
        .group_by(pl.col("source").cast(pl.String))
        .agg(
            first_read_at=read_at.min(),
            last_read_at=read_at.max(),
            read_every_days=read_at.diff().tail(10).median().dt.total_seconds() * SECOND,
            broken=pl.col("error").last().is_not_null(),
        )
    )
    names = pl.concat([history.recent_signals["source"].unique().cast(pl.String), reads["source"]]).unique()
    return names.to_frame().join(reads, on="source", how="left").sort("source")
