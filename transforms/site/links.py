"""The links of fetched pages. Only those that tell something new are kept: a row or two for each URL."""

import polars as pl

from recrawl.tables import LINKS_COLUMN
from recrawl.transforms.history.state import among
from recrawl.transforms.history.urls import identify
from recrawl.transforms.schemas import STORED

MENU = "^"  # ahead of a link in LINKS_COLUMN that is in a menu


def of_fetches(fetches: pl.DataFrame) -> pl.DataFrame:
    """A row of the record for each URL that they link to, and another if a menu does."""
    col = pl.col
    rows = fetches.select("row_id", found_on="key", seen_at="fetched_at", link=col(LINKS_COLUMN).str.split(" "))
    rows = rows.sort("seen_at", "row_id").explode("link").unique("link", keep="first", maintain_order=True)
    rows = rows.with_columns(*identify(rows["link"].str.strip_prefix(MENU)), in_menu=col("link").str.starts_with(MENU))
    return rows.drop_nulls("url").select(STORED["links"].names())


def news(links: pl.DataFrame, known: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Those of the links that are to be kept, and the number of `new_links` that each fetch brought in its content."""
    col, links = pl.col, links.unique(["key", "in_menu"], keep="first", maintain_order=True)
    new = ~among(known["key"]) & col("key").is_first_distinct()
    promoted = col("in_menu") & ~among(known.filter("in_menu")["key"])
    brought = links.filter(new & ~col("in_menu")).group_by("row_id").agg(new_links=pl.len().cast(pl.Int32))
    return links.filter(new | promoted), brought


def counted(fetches: pl.DataFrame, links: pl.Series, brought: pl.DataFrame) -> pl.DataFrame:
    """The fetches with their `own_links` and `new_links`. `links` is their LINKS_COLUMN."""
    own = links.str.count_matches(r"(?:^| )[^ ^]").cast(pl.Int32)
    return fetches.with_columns(own_links=own).update(brought, on="row_id", maintain_order="left")
