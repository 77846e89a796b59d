"""The items that one page gave, such as each size of a product, are one fetch.

A reader merges those of one file. A page's items may also straddle two files, so each fetch of items keeps its
`variants`: the hash and fields of each item, or "" if it has only one. The fold joins such parts, and joins them
to their response if another log has it.
"""

from datetime import timedelta

import polars as pl

from recrawl.database import query
from recrawl.tables import FETCHES
from recrawl.transforms.history.identity import ORIGIN, without
from recrawl.transforms.runs import as_before
from recrawl.transforms.schemas import REPEATS

FETCH = "\0fetch"
_LONGEST_FETCH = 10  # times the gap. Rows that go on for longer are those of a page that is polled.
_BETWEEN_ITEMS, _AFTER_HASH = "\x1e", "\x1f"
_ITEM = pl.concat_str("content_hash", pl.col("fields").fill_null(""), separator=_AFTER_HASH)
_ABOUT = [name for name in FETCHES if name != "fetched_at"]


def sharing(items: pl.DataFrame, gap: timedelta, *owner: str) -> pl.DataFrame:
    """Of items in order of owner and time, those that share a fetch with others, with its number as FETCH."""
    time = pl.col("fetched_at")
    same = as_before(*owner, *{"plan_id"} & {*items.columns})  # two plans' visits are two fetches, however close
    items = items.with_columns((~same | (time.diff() > gap)).cum_sum().alias(FETCH))
    if items[FETCH].max() in (None, items.height):
        return items.clear()
    polled = (time.max() - time.min()).over(FETCH) > gap * _LONGEST_FETCH
    items = items.with_columns((~as_before(FETCH) | (polled & ~as_before(time))).cum_sum().alias(FETCH))
    return items.filter(pl.col(FETCH).is_duplicated())


def with_records(fetches: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    """Each FETCH whose items differ gets the hash of their set, their combined `fields`, and its `variants`."""
    sets = _differing(items, "content_hash").group_by(FETCH).agg("content_hash")
    records = sets.select(FETCH, record=pl.col("content_hash").list.sort().list.join(_BETWEEN_ITEMS))
    hashes = records.select(FETCH).hstack(query("record_hashes", records.drop(FETCH)))
    variants = _differing(items.with_columns(variants=_ITEM), "variants").group_by(FETCH).agg("variants")
    variants = variants.with_columns(pl.col("variants").list.sort().list.join(_BETWEEN_ITEMS))
    for found in (hashes, _combined(_differing(items, "fields")), variants):
        fetches = fetches.update(found, on=FETCH)
    return fetches


def joined(fetches: pl.DataFrame, gap: timedelta) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Fetches in order, with all the accounts of each page's items as one, and the other accounts as REPEATS."""
    if not fetches["variants"].count():
        return fetches, REPEATS.to_frame()
    whole = _with_responses(_with_parts(fetches, gap), gap)
    return whole, without(fetches, whole["row_id"]).filter(pl.col("lender").is_null()).select(REPEATS.names())


def _with_parts(fetches: pl.DataFrame, gap: timedelta) -> pl.DataFrame:
    """The last part of each fetch stays, with what only the others know of the response, such as its charge."""
    if (parts := sharing(fetches.drop_nulls("variants"), gap, "key", "extractor", "lender")).is_empty():
        return fetches
    listed = pl.col("variants").replace("", None).fill_null(_ITEM).str.split(_BETWEEN_ITEMS)
    items = parts.select(FETCH, item=listed).explode("item", empty_as_null=False)
    named = pl.col("item").str.splitn(_AFTER_HASH, 2).struct.rename_fields(["content_hash", "fields"])
    items = items.select(FETCH, named.struct.unnest()).with_columns(pl.col("fields").replace("", None))
    whole = with_records(parts.group_by(FETCH).agg(pl.col("row_id", *_ABOUT).drop_nulls().last()), items)
    whole = whole.select("row_id", *_ABOUT)
    earlier = without(parts, whole["row_id"])
    return without(fetches, earlier["row_id"]).update(whole, on="row_id", maintain_order="left")


def _with_responses(fetches: pl.DataFrame, gap: timedelta) -> pl.DataFrame:
    """Items go into the response that another log has just before them or, as times may be rounded, just after."""
    col, time, is_item = pl.col, pl.col("fetched_at"), pl.col("variants").is_not_null()
    came = col("status").is_between(200, 299) & col("error").is_null() & ~is_item

    def response(back: int) -> pl.Expr:
        same = [col(name).eq_missing(col(name).shift(back)) for name in ("key", "lender")]
        same.append((col("plan_id") == col("plan_id").shift(back)).fill_null(True))
        close = (time - time.shift(back)).abs() <= gap
        return pl.when(*same, close, came.shift(back), ORIGIN.ne(ORIGIN.shift(back))).then(col("row_id").shift(back))

    items = fetches.with_columns(response=pl.when(is_item).then(pl.coalesce(response(1), response(-1))))
    if (items := items.drop_nulls("response").unique("response", keep="first")).is_empty():
        return fetches
    known = items.select(*_ABOUT, row_id="response")
    return without(fetches, items["row_id"]).update(known, on="row_id", maintain_order="left")


def _differing(items: pl.DataFrame, column: str) -> pl.DataFrame:
    """Each fetch's distinct values, where it has several. With one, it is the same as a fetch of one item."""
    return items.select(FETCH, column).drop_nulls().unique().filter(pl.col(FETCH).is_duplicated())


def _combined(objects: pl.DataFrame) -> pl.DataFrame:
    """The `fields` of each fetch's items as one object. A field in which they differ is a list."""
    entries, cell = query("json_entries", objects.select("fields").unique()), pl.col("cell")
    cells = objects.sort(FETCH, "fields").join(entries, on="fields", maintain_order="left_right")
    lists = cells.group_by(FETCH, "name", maintain_order=True).agg(cell, alike=cell.n_unique() == 1)
    value = pl.when("alike").then(cell.list.first()).otherwise("[" + cell.list.join(",") + "]")
    pairs = lists.select(FETCH, pair=pl.col("name") + ":" + value).group_by(FETCH).agg("pair")
    return pairs.select(FETCH, fields="{" + pl.col("pair").list.join(",") + "}")
