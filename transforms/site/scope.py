"""What lies under the addresses that the user gave. The scheme and `www.` make no difference."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import polars as pl

from recrawl.settings.sources import Source
from recrawl.transforms.history.thinning import UNMAPPED
from recrawl.transforms.history.urls import canonical

_START = r"^https?://(?:www\.)?"
_REST = r"[?;].*|$"


@dataclass(frozen=True)
class Scope:
    folders: tuple[str, ...] = ()  # each with a NUL in place of its scheme, so that a search finds only a URL's start

    @classmethod
    def under(cls, sources: Iterable[Source]) -> Self:
        return cls(tuple(re.sub(_START, "\0", url) for each in sources if (url := canonical(each.folder))))

    @classmethod
    def watched(cls, sources: Sequence[Source]) -> Self:
        """Where links are read. Whether a site has a sitemap can change, so they are kept even while it has one."""
        return cls.under(
            each for each in sources if each.follow_links or (each.follow_links is None and each.may_be_site)
        )

    @classmethod
    def followed(cls, sources: Sequence[Source], reads: pl.DataFrame) -> Self:
        """Where they are followed: as the user says, or else where the last read found no sitemap."""
        if not sources:
            return cls()
        last = reads.filter(pl.col("entries") > 0).sort("read_at").unique("source", keep="last")
        unmapped = set(last.filter(kind=UNMAPPED)["source"])
        return cls.under(
            each for each in sources if each.follow_links or (each.follow_links is None and each.url in unmapped)
        )

    def __bool__(self) -> bool:
        return bool(self.folders)

    def __contains__(self, url: str) -> bool:
        return bool(self.folders) and re.sub(_REST, "/", re.sub(_START, "\0", url), count=1).startswith(self.folders)

    @cached_property
    def covers(self) -> pl.Expr:
        """The same test, of the column `url`."""
        spelt = pl.col("url").str.replace(_START, "\0").str.replace(_REST, "/")
        return spelt.str.contains_any(list(self.folders)) if self.folders else pl.lit(False)
