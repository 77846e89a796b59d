"""A date of change tells of the time before a page was first fetched: it changed then, and not since.

That counts as far as the dates of its host, or of its source, have proved true.
"""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

from recrawl.transforms import tuning
from recrawl.transforms.model.signals import Entries
from recrawl.transforms.model.spans import SECOND, Floats, Ints, Spans, Visits, days, sums

_HTTP_DATE = "%a, %d %b %Y %H:%M:%S GMT"


@dataclass(frozen=True)
class Dates:
    """An entry per URL."""

    last_modified: Floats  # by its server, or NaN
    belief: Floats  # in its server's dates

    @classmethod
    def of(cls, urls: pl.DataFrame, as_of: datetime) -> "Dates":
        dated = urls["last_modified"].str.to_datetime(_HTTP_DATE, time_unit="us", time_zone="UTC", strict=False)
        return cls(days(dated, as_of), urls["date_trust"].fill_null(0).to_numpy())


def variety(owner: Ints, dated: Floats, size: int) -> Floats:
    """For each host or source, the share of its pages that lack its commonest date, which may be a build's."""
    if not (known := ~np.isnan(dated)).any():
        return np.zeros(size)
    stamps = pl.DataFrame({"owner": owner[known], "hour": np.floor(dated[known] * 24)})
    counts = stamps.group_by("owner", "hour").len().group_by("owner").agg(most=pl.max("len"), pages=pl.sum("len"))
    return sums(counts["owner"].to_numpy(), 1 - ((counts["most"] - 1) / counts["pages"]).to_numpy(), size)


def borne_out(entries: Entries, visits: Visits, size: int) -> Floats:
    """For each source, how far visits agree with its first dates. Some give the day on which a page was made.

    A page that has stood still for a days changes within the next t by a chance of about t / (t + a).
    """
    url = entries.spans.url
    still, watched = visits.first_seen[url] - entries.first_lastmod, (visits.waiting.start - visits.first_seen)[url]
    rows = np.flatnonzero((still > 0) & (watched > 0))
    changed = np.bincount(visits.changed.url, minlength=len(visits.waiting))[url[rows]] > 0
    excess = sums(entries.source[rows], changed - 2 * watched[rows] / (watched + still)[rows], size)
    return np.asarray(np.exp(-excess.clip(0) / tuning.FEW))


def log_likelihood(rates: Floats, quiet: Spans, belief: Floats, settled_by: Floats) -> Floats:
    """Of a change at the start of each span, and none during it.

    A date may be that of the page's birth, which is no change. One after `settled_by` most likely is.
    """
    length, half_life = quiet.end - quiet.start, tuning.RATE_HALF_LIFE_DAYS
    # A page that is made for each request is always a moment old.
    changed = belief * np.exp2(-length / half_life) * (quiet.start < settled_by) * (length > 60 * SECOND)
    unchanged = belief * length * quiet.weight(quiet.end, half_life)
    return np.asarray(np.log(rates + 1 / half_life) * changed.astype(np.float32) - rates * unchanged.astype(np.float32))
