"""The record spells each URL once. Spelling it in every fetch would take a third of an ingest's time."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recrawl.store.home import Change
from recrawl.store.parts import Parts
from recrawl.transforms.runs import is_among


@dataclass(frozen=True)
class AddressBook:
    keys: NDArray[np.uint64]  # sorted

    @classmethod
    def of(cls, parts: Parts) -> "AddressBook":
        return cls(np.sort(parts.scan("addresses").select("key").collect()["key"].to_numpy(), kind="stable"))

    def entering(self, fetches: pl.DataFrame, order: NDArray[np.uint32]) -> tuple["AddressBook", pl.DataFrame]:
        """The book with the URLs of the fetches, and the ADDRESSES that are new to it. `order` sorts them by key."""
        asked = fetches["key"].to_numpy()[order]
        unknown = np.r_[True, asked[1:] != asked[:-1]]
        unknown &= ~is_among(pl.Series(asked), pl.Series(self.keys))
        if not unknown.any():
            return self, fetches.clear()
        new = fetches.select("key", "url").rechunk()[order[unknown]]
        return AddressBook(np.sort(np.r_[self.keys, asked[unknown]], kind="stable")), new


def prune(change: Change) -> None:
    """Let go of the addresses that the state no longer knows."""
    for part in change.parts.of("addresses"):
        known = change.parts.scan("urls", part.keys)
        kept = change.parts.only([part]).scan("addresses").join(known, on="key", how="semi").collect()
        if kept.height < part.rows:
            change.swap([part])
            change.add("addresses", kept)
