"""A cache of URLs' keys, which lasts for one ingest."""

import secrets

import numpy as np
import polars as pl

from recrawl.transforms.history.urls import identify


class Identifier:
    """`identify` for many large files of one crawl, which name the same URLs again and again.

    It remembers the key of one canonical URL in each of a fixed number of slots.
    """

    SLOTS, WORTHWHILE = 2**22, 100_000

    def __init__(self) -> None:
        self._seed = secrets.randbits(63)  # so that no site can choose two URLs with one hash
        self._hashes, self._keys = np.zeros(self.SLOTS, np.uint64), np.zeros(self.SLOTS, np.uint64)

    def __call__(self, urls: pl.Series) -> pl.DataFrame:
        if len(urls) < self.WORTHWHILE:
            return identify(urls)
        hashes = urls.hash(self._seed).to_numpy()
        slots = (hashes & np.uint64(self.SLOTS - 1)).astype(np.int64)
        keys, missed = self._keys[slots], np.flatnonzero(self._hashes[slots] != hashes)
        given = urls.rechunk()[missed]
        found = identify(given)
        same = (found["url"] == given).fill_null(False).to_numpy()
        keys[missed[same]] = found["key"].filter(same).to_numpy()
        # Of two URLs with one slot, the one whose hash stays is the one whose key is kept.
        self._hashes[slots[missed[same]]] = hashes[missed[same]]
        kept = missed[same & (self._hashes[slots[missed]] == hashes[missed])]
        self._keys[slots[kept]] = keys[kept]
        whole = pl.DataFrame({"url": urls, "key": keys})
        if same.all():
            return whole
        return pl.DataFrame(column.scatter(missed[~same], found[column.name].filter(~same)) for column in whole)
