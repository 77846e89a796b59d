"""A cache of URLs' keys, which lasts for one ingest."""

import secrets

import numpy as np
import polars as pl

from recrawl.transforms.history.state import key_order
from recrawl.transforms.history.urls import identify
from recrawl.transforms.runs import places


class Identifier:
    """`identify` for many large files of one crawl, which name the same URLs again and again.

    It remembers the keys of so many canonical URLs, by a hash that is quicker than theirs.
    """

    MOST, WORTHWHILE = 2**22, 100_000

    def __init__(self) -> None:
        self._seed = secrets.randbits(63)  # so that no site can choose two URLs with one hash
        self._hashes = self._keys = np.zeros(1, np.uint64)
        self._unsorted: pl.DataFrame | None = None  # what the last call learned, which is wasted if there is no next

    def __call__(self, urls: pl.Series) -> pl.DataFrame:
        if len(urls) < self.WORTHWHILE:
            return identify(urls)
        if not self._remember():
            found = identify(urls)
            self._unsorted = found.filter(found["url"] == urls)
            return found
        hashes = urls.hash(self._seed).to_numpy()
        order = key_order(hashes)
        slots = np.empty_like(order)
        slots[order] = places(pl.Series(self._hashes), pl.Series(hashes[order]))
        whole = pl.DataFrame({"url": urls, "key": self._keys[slots]})
        if not len(missed := np.flatnonzero(self._hashes[slots] != hashes)):
            return whole
        found = identify(given := urls.rechunk()[missed])
        self._unsorted = found.filter(found["url"] == given)
        return pl.DataFrame(column.scatter(missed, found[column.name]) for column in whole)

    def _remember(self) -> bool:
        """Whether it knows any URL."""
        if self._unsorted is not None and len(self._keys) < self.MOST:
            hashes = np.r_[self._hashes, self._unsorted["url"].hash(self._seed).to_numpy()]
            self._hashes, first = np.unique(hashes, return_index=True)
            self._keys = np.r_[self._keys, self._unsorted["key"].to_numpy()][first]
        self._unsorted = None
        return len(self._keys) > 1
