"""What the model is told about each URL. Nothing here depends on a fitted value."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import polars as pl

MAX_VERSIONS = 12
MAX_SIGNALS = 24


@dataclass(frozen=True)
class History:
    """The recent past of some URLs.

    - `urls`, sorted by key: key, host, page_type, first_seen_at (the first fetch), visited_at (the last visit),
      plain_bytes.
    - `versions`, sorted by key and first_at, each URL's last `MAX_VERSIONS`. A version is a run of visits with one
      content: key, first_at, last_at, changed (null if there was nothing to compare it with).
    - `recent_signals`, sorted by key, source and seen_at, the last `MAX_SIGNALS` successive values that a source showed
      for a URL: key, source, seen_at, lastmod, summary_hash, present.
    - `reads`, every read of a source, for the whole crawl.
    """

    urls: pl.DataFrame
    versions: pl.DataFrame
    recent_signals: pl.DataFrame
    reads: pl.DataFrame

    def split(self, size: int) -> Iterator["History"]:
        """The same, for so many URLs at a time."""
        borders, tables = self.urls["key"][size::size], (self.urls, self.versions, self.recent_signals)
        if borders.is_empty():
            return iter([self])
        cuts = ([0, *rows["key"].search_sorted(borders, "left"), rows.height] for rows in tables)
        pieces = ([rows[start:end] for start, end in pairwise(at)] for rows, at in zip(tables, cuts, strict=True))
        return map(partial(History, reads=self.reads), *pieces)
