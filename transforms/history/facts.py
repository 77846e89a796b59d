"""Fold the pages table. A URL that one file names under several ids has facts for each, as two customers' lists do."""

import polars as pl

from recrawl.transforms.history.state import among, merged
from recrawl.transforms.schemas import FACTS, ROW_BITS

_OWNER = ["key", "id"]
_TOLD = [name for name in FACTS if name not in _OWNER]


def updated(facts: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """The facts after more rows of the record, a file at a time."""
    files = rows.sort("row_id").with_columns(file=pl.col("row_id") // 2**ROW_BITS).partition_by("file")
    touched = among(rows["key"])
    latest = facts.filter(touched)
    for file in files:
        named = among(file["key"])
        latest = pl.concat([latest.filter(~named), _told(_owners(latest.filter(named), file), file)])
    return merged(facts.filter(~touched), latest.sort(_OWNER))


def leading(facts: pl.LazyFrame) -> pl.LazyFrame:
    """One row for each URL, which is an active one if any is."""
    return facts.sort("key", pl.col("active").eq_missing(False), "id").unique("key", keep="first", maintain_order=True)


def _gives(name: str) -> pl.Expr:
    return pl.col("given").str.contains(f"<{name}>", literal=True)


def _owners(facts: pl.DataFrame, file: pl.DataFrame) -> pl.DataFrame:
    """A file that brings a URL a new id names all its ids. The new one starts with what was known of the URL."""
    named = file.filter(_gives("id")).select(_OWNER).unique()
    new = named.join(facts, on=_OWNER, how="anti", nulls_equal=True)
    dropped = facts.filter(among(new["key"])).join(named, on=_OWNER, how="anti", nulls_equal=True)
    nameless = file.select("key").unique().filter(~among(facts["key"]), ~among(named["key"]))
    heirs = new.join(leading(facts.lazy().filter(among(new["key"]))).drop("id").collect(), on="key", how="left")
    return pl.concat([facts.join(dropped, on=_OWNER, how="anti", nulls_equal=True), heirs, nameless], how="diagonal")


def _told(owners: pl.DataFrame, file: pl.DataFrame) -> pl.DataFrame:
    """A row sets only the columns that its file has: for its id or, with no such column, for all of its URL's."""
    for_all = file.filter(~_gives("id")).drop("id").join(owners.select(_OWNER), on="key")
    rows = pl.concat([file.filter(_gives("id")), for_all], how="diagonal").sort("row_id")
    for (given,), some in rows.partition_by("given", as_dict=True).items():
        last = some.select(*_OWNER, *(name for name in _TOLD if f"<{name}>" in given)).unique(_OWNER, keep="last")
        replaced = last.join(owners.drop(last.drop(_OWNER).columns), on=_OWNER, nulls_equal=True)
        owners = pl.concat([owners.join(last, on=_OWNER, how="anti", nulls_equal=True), replaced], how="diagonal")
    return owners
