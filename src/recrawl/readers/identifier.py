"""A cache of URLs' keys, which lasts for one ingest."""

import secrets

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recrawl.transforms.history.urls import identify

Hashes = NDArray[np.uint64]


class Identifier:
    """`identify` for many large files of one crawl, which name the same URLs again and again.

    It keeps the keys of canonical URLs in a hash table, by a hash that is quicker than theirs. Each has a few slots
    that it may take, and one that finds them all taken is not kept.
    """

    SLOTS, TRIES, WORTHWHILE = 2**22, 4, 100_000

    def __init__(self) -> None:
        self._seed = secrets.randbits(63)  # so that no site can choose two URLs with one hash
        self._table: Hashes | None = None  # a hash and a key in each row
        self._learned: pl.DataFrame | None = None  # by the last call, which is wasted if there is no next

    def __call__(self, urls: pl.Series) -> pl.DataFrame:
        if len(urls) < self.WORTHWHILE:
            return identify(urls)
        if (table := self._remember()) is None:
            return self._identify(urls)
        hashes = self._hashes(urls)
        rows = table.take(self._slots(hashes, 0), axis=0)
        missed = np.flatnonzero(rows[:, 0] != hashes)
        for turn in range(1, self.TRIES):
            rows[missed] = found = table.take(self._slots(hashes[missed], turn), axis=0)
            missed = missed[found[:, 0] != hashes[missed]]
        keys = pl.Series("key", rows[:, 1])
        if not len(missed):
            return pl.DataFrame({"url": urls, "key": keys})
        new = self._identify(given := urls[missed])
        spelt = urls if new["url"].equals(given) else urls.clone().scatter(missed, new["url"])
        return pl.DataFrame({"url": spelt, "key": keys.scatter(missed, new["key"])})

    def _identify(self, urls: pl.Series) -> pl.DataFrame:
        found = identify(urls)
        self._learned = found.filter(found["url"] == urls)
        return found

    def _remember(self) -> Hashes | None:
        if self._learned is not None:
            self._table = table = np.zeros((self.SLOTS, 2), np.uint64) if self._table is None else self._table
            hashes, keys = self._hashes(self._learned["url"]), self._learned["key"].to_numpy()
            for turn in range(self.TRIES):
                slots = self._slots(hashes, turn)
                free = table[slots, 0] == 0
                table[slots[free], 0] = hashes[free]
                kept = table[slots, 0] == hashes
                table[slots[kept], 1] = keys[kept]
                hashes, keys = hashes[~kept], keys[~kept]
        self._learned = None
        return self._table

    def _hashes(self, urls: pl.Series) -> Hashes:
        """All are odd, since 0 marks a free slot."""
        return np.asarray(urls.hash(self._seed).to_numpy() | np.uint64(1))

    def _slots(self, hashes: Hashes, turn: int) -> NDArray[np.int64]:
        return (hashes >> np.uint64(1 + 13 * turn) & np.uint64(self.SLOTS - 1)).view(np.int64)
