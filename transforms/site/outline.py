"""What a plan needs to know of the sites: whose links are followed, and which URLs are aliases."""

from dataclasses import dataclass, field
from typing import Self

import polars as pl

from recrawl.settings import Settings
from recrawl.tables import schema_of
from recrawl.transforms import tuning
from recrawl.transforms.cycle import Cycle
from recrawl.transforms.history.urls import draw
from recrawl.transforms.site.scope import Scope

ONLY_LINKED = pl.col("linked_at").is_not_null() & pl.col("signalled_at").is_null()  # unless the pages table has it
_MARKS = schema_of({"key": pl.UInt64, "alias_of": pl.String, "check": pl.Float64})


@dataclass(frozen=True)
class Outline:
    followed: Scope = field(default_factory=Scope)
    marks: pl.DataFrame = field(default_factory=_MARKS.to_frame)

    @classmethod
    def of(cls, merged: pl.DataFrame, reads: pl.DataFrame, settings: Settings, cycle: Cycle) -> Self:
        followed = Scope.followed(settings.sources, reads)
        if merged.is_empty():
            return cls(followed)
        marks = merged.select("key", alias_of="moved_to")
        return cls(followed, marks.join(_checks(merged, cycle), on="key", how="full", coalesce=True))

    def applied(self, urls: pl.DataFrame) -> pl.DataFrame:
        """DESCRIBED, from `pages.describe`. A URL that only a link names is left out where links are not followed."""
        col = pl.col
        linked = ONLY_LINKED & ~col("listed")
        urls = urls.with_columns(followed=self.followed.covers, link_only=linked).drop("listed")
        if urls["link_only"].any():
            urls = urls.with_columns(named=col("named") | (col("link_only") & col("followed")))
            urls = urls.filter(col("named") | ~col("link_only"))
        if self.marks.is_empty():
            return urls.with_columns(alias_of=pl.lit(None, pl.String), check=pl.lit(None, pl.Float64))
        return urls.join(self.marks, on="key", how="left", maintain_order="left")

    def inside(self, edges: pl.DataFrame, urls: pl.DataFrame) -> pl.DataFrame:
        """The redirects, less those by which a link would lead out of its site."""
        if not self.followed or edges.is_empty():
            return edges
        linked = pl.col("source_key").is_in(urls.filter("link_only", "followed")["key"].implode())
        return edges.filter(~linked | self.followed.covers)


def as_moved(urls: pl.DataFrame) -> pl.DataFrame:
    """An alias is a redirect that the server does not send."""
    if not urls["alias_of"].count():
        return urls
    alias = pl.col("alias_of").is_not_null()
    return urls.with_columns(
        moved_to=pl.coalesce("alias_of", "moved_to"),
        answer=pl.when(alias).then(301).otherwise("answer"),
        misses=pl.when(alias).then(1).otherwise("misses"),
        turned_at=pl.when(~alias).then("turned_at"),
    )


def _checks(merged: pl.DataFrame, cycle: Cycle) -> pl.DataFrame:
    """The pages that are due to be fetched together with one of their aliases, and those aliases.

    The wait is as long as the merge has held, so it doubles. Where none was ever fetched, the host's others stand in.
    """
    col, rows = pl.col, merged.filter(pl.col("by") != "rule")
    rows = rows.with_columns(
        last=pl.coalesce(col("words_at").max().over("target"), col("words_at").max().over("host")),
        first=col("first_seen_at").min().over("target"),
        lot=pl.Series(draw(rows["key"].to_numpy(), cycle.number)),
    )
    wait = pl.max_horizontal(col("last") - col("first"), pl.lit(tuning.REST_CYCLES * cycle.length))
    due = rows.filter(cycle.now - col("last") >= wait).sort("lot").unique("target", keep="first")
    return pl.concat(due.select(key=name, check="lot") for name in ("key", "target"))
