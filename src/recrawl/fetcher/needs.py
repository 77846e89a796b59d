"""What a home needs of a fetcher, beyond its plan."""

from dataclasses import dataclass, field
from typing import Self

import polars as pl

from recrawl.ingest.bodies import outdated
from recrawl.store.home import Home
from recrawl.transforms.history.state import among
from recrawl.transforms.history.urls import identify
from recrawl.transforms.site.outline import ONLY_LINKED
from recrawl.transforms.site.scope import Scope


@dataclass(frozen=True)
class Needs:
    outdated: frozenset[str] = frozenset()  # the URLs to be hashed as the release before did, too
    watched: Scope = field(default_factory=Scope)  # where links are logged
    followed: Scope = field(default_factory=Scope)
    unread: frozenset[str] = frozenset()  # the URLs whose text or links are yet to be seen, so a 304 would not do
    linked: frozenset[str] = frozenset()  # those that only links name

    @classmethod
    def of(cls, home: Home, planned: pl.Series) -> Self:
        col, sources, former = pl.col, home.settings.sources, outdated(home.parts)
        if not (followed := Scope.followed(sources, home.scan("reads").collect())):
            return cls(former, Scope.watched(sources), unread=former)
        urls = home.scan("urls").filter(among(identify(planned)["key"]), followed.covers)
        linked = urls.filter(ONLY_LINKED)
        unread, linked_only = (
            frozenset(each.select("url").collect()["url"])
            for each in (urls.filter(col("gist").is_null()), linked.join(home.scan("facts"), on="key", how="anti"))
        )
        return cls(former, Scope.watched(sources), followed, former | unread, linked_only)

    def allows(self, url: str, target: str) -> bool:
        """Whether a redirect may be followed. A link is to lead nowhere but to its own site."""
        return url not in self.linked or target in self.followed
