"""The links of fetched pages. Only the first to lead to each URL is kept, so a site takes a row for each of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from recrawl.settings import Settings
from recrawl.tables import LINKS_COLUMN
from recrawl.transforms.history.state import among
from recrawl.transforms.history.urls import identify
from recrawl.transforms.schemas import STORED
from recrawl.transforms.site.aliases import Kin
from recrawl.transforms.site.scope import Scope

MENU = "^"  # ahead of a link in LINKS_COLUMN that is in a menu


@dataclass
class Sieve:
    """For the rows of one ingest. It reads the known `urls` and the `kin` only once it meets a link."""

    settings: Settings
    urls: Callable[[], pl.LazyFrame]
    kin: Callable[[], Kin]

    @cached_property
    def _known(self) -> pl.Series:
        return self.urls().select("key").collect()["key"]

    @cached_property
    def _kin(self) -> Kin:
        return self.kin()

    def new(self, links: pl.DataFrame) -> pl.DataFrame:
        """Those that lead to a URL which nothing has named before."""
        links = self._kin.respelt(links, self.settings.rules)
        links = links.filter(~among(self._known), pl.col("key").is_first_distinct())
        self._known = pl.concat([self._known, links["key"]])
        return links

    def take(self, fetches: pl.DataFrame, given: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Stored fetches with their `new_links`, and those links. `given` are the rows as read, with their `row_id`."""
        col = pl.col
        if LINKS_COLUMN not in given.columns or not given[LINKS_COLUMN].count():
            return fetches, STORED["links"].to_frame()
        rows = fetches.select("row_id", found_on="key", seen_at="fetched_at")
        rows = rows.join(given.select("row_id", link=LINKS_COLUMN), on="row_id").sort("seen_at", "row_id")
        rows = rows.with_columns(col("link").str.split(" ")).explode("link").filter(col("link").is_first_distinct())
        rows = rows.with_columns(*identify(rows["link"].str.strip_prefix(MENU)))
        links = self.new(rows.filter(Scope.watched(self.settings.sources).covers))
        # Any page would have brought what is new in a menu.
        brought = (
            links.filter(~col("link").str.starts_with(MENU)).group_by("row_id").agg(new_links=pl.len().cast(pl.Int32))
        )
        return fetches.update(brought, on="row_id", maintain_order="left"), links.select(STORED["links"].names())
