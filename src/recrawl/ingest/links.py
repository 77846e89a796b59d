"""Links on their way into the record."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from recrawl.settings import Settings
from recrawl.tables import LINKS_COLUMN
from recrawl.transforms.schemas import STORED
from recrawl.transforms.site import links
from recrawl.transforms.site.aliases import Kin
from recrawl.transforms.site.scope import Scope


@dataclass
class LinkReader:
    """It holds a key and a flag for each URL that is known, and no link that leads to one again."""

    settings: Settings
    urls: Callable[[], pl.LazyFrame]
    kin: Callable[[], Kin]

    @cached_property
    def _known(self) -> pl.DataFrame:
        return self.urls().select("key", pl.col("in_menu").fill_null(False)).collect()

    @cached_property
    def _kin(self) -> Kin:
        return self.kin()

    def take(self, fetches: pl.DataFrame, given: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Stored fetches with their counts of links, and the links to keep. `given` has their `row_id`s, as read."""
        if LINKS_COLUMN not in given.columns or not given[LINKS_COLUMN].count():
            return fetches, STORED["links"].to_frame()
        rows = fetches.join(given.select("row_id", LINKS_COLUMN), on="row_id", how="left", maintain_order="left")
        found = links.of_fetches(rows).filter(Scope.watched(self.settings.sources).covers)
        new, brought = links.news(self._kin.respelt(found, self.settings.rules), self._known)
        self._known = pl.concat([self._known, new.select(self._known.columns)])
        return links.counted(fetches, rows[LINKS_COLUMN], brought), new

    def sifted(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Those of a poll's links that are to be kept."""
        return links.news(self._kin.respelt(rows, self.settings.rules), self._known)[0]
