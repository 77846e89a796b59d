"""A history as arrays: the stretches of time between visits, in days from the as-of time."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recrawl.transforms import tuning
from recrawl.transforms.model.history import History

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]

DAY = timedelta(days=1)
SECOND = 1 / 86_400


def days(times: pl.Series, as_of: datetime) -> Floats:
    """Days after `as_of`, so negative for the past. NaN for null."""
    return np.asarray((times.cast(pl.Int64).to_numpy() - round(as_of.timestamp() * 1e6)) / 86_400e6)


def rows_of(keys: pl.Series, urls: pl.DataFrame) -> Ints:
    """The row in `urls` of each of the sorted keys."""
    values = keys.to_numpy()
    starts = np.flatnonzero(firsts(values))
    return np.repeat(np.searchsorted(urls["key"].to_numpy(), values[starts]), np.diff(starts, append=len(values)))


@dataclass(frozen=True)
class Spans:
    """Stretches of time, each about one URL, in order of URL and time."""

    url: Ints
    start: Floats
    end: Floats

    def __len__(self) -> int:
        return len(self.url)

    def __getitem__(self, rows: Ints | Flags) -> "Spans":
        return Spans(self.url[rows], self.start[rows], self.end[rows])

    def __add__(self, other: "Spans") -> "Spans":
        """One after the other, and so no longer in order."""
        return Spans(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def weight(self, now: Floats | float, half_life_days: float) -> Floats:
        """The mean weight of each span's moments, when evidence fades with its age at `now`."""
        fade = np.log(2) / half_life_days
        length = np.maximum((self.end - self.start) * fade, 1e-9, dtype=np.float32)
        return np.asarray(
            np.exp(np.minimum((self.end - now) * fade, 0, dtype=np.float32)) * -np.expm1(-length) / length
        )


@dataclass(frozen=True)
class Visits:
    """What the visits showed. `waiting` has a row for every URL, and is empty in time if it was never visited."""

    quiet: Spans  # no change happened
    changed: Spans  # at least one did
    waiting: Spans  # since the last visit
    quiet_weight: Floats  # evidence fades with its age at the URL's last visit
    changed_weight: Floats
    visited: Flags
    lost: Flags  # missing or redirected since
    first_seen: Floats
    born: Floats  # at the latest: a source may have known of a page long before it was fetched

    @classmethod
    def of(cls, history: History, as_of: datetime) -> "Visits":
        urls, versions = history.urls, history.versions
        url = rows_of(versions["key"], urls)
        first, last = days(versions["first_at"], as_of), days(versions["last_at"], as_of)
        visited_at = days(urls["visited_at"], as_of)
        waiting = Spans(np.arange(urls.height), np.fmin(visited_at, 0), np.zeros(urls.height))
        quiet = Spans(url, first, last)[np.flatnonzero(last > first)]
        gaps = Spans(url[1:], last[:-1], first[1:])
        differs = versions["changed"].fill_null(False).to_numpy()[1:] & (url[1:] == url[:-1])
        # Two answers at one instant tell of two servers, not of a rate.
        changed = gaps[np.flatnonzero(differs & (gaps.end - gaps.start > SECOND / 2))]
        first_seen, signals = np.fmin(days(urls["first_seen_at"], as_of), 0), history.recent_signals
        born = first_seen.copy()
        np.fmin.at(
            born, rows_of(signals["key"], urls), np.fmin(*(days(signals[n], as_of) for n in ("seen_at", "lastmod")))
        )
        return cls(
            quiet=quiet,
            changed=changed,
            waiting=waiting,
            quiet_weight=quiet.weight(waiting.start[quiet.url], tuning.RATE_HALF_LIFE_DAYS),
            changed_weight=changed.weight(waiting.start[changed.url], tuning.RATE_HALF_LIFE_DAYS),
            visited=~np.isnan(visited_at),
            lost=urls["misses"].to_numpy() > 0,
            first_seen=first_seen,
            born=born,
        )


def stamps(owner: Ints, time: Floats) -> Ints:
    """One sortable integer for a number and a time, to the second."""
    return np.asarray((owner.astype(np.int64) << 34) + np.rint(time / SECOND).astype(np.int64))


def sums(rows: Ints, values: Floats | Flags, size: int) -> Floats:
    """The total of the values that belong to each of `size` rows."""
    return np.bincount(rows, values, size).astype(np.float64, copy=False)


def firsts(values: Ints) -> Flags:
    """Marks the first of each run of equal values."""
    result = np.ones(len(values), dtype=bool)
    np.not_equal(values[1:], values[:-1], out=result[1:])
    return result
