"""An item export has a row for each item, such as each size of a product. The rows that one page gave are one fetch."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from itertools import chain
from pathlib import Path

import polars as pl

from recrawl.errors import writing
from recrawl.readers.values import fields
from recrawl.tables import Batch, complete, schema_of
from recrawl.transforms.history.items import FETCH, sharing, with_records
from recrawl.transforms.history.state import within
from recrawl.transforms.history.urls import shard_range

ITEM = "\0item"  # only in an item export: whether a row may share its fetch with others
MERGED_BYTES = 128_000_000  # of rows at a time
_PLACE = "\0place"
_RECORD = schema_of(dict.fromkeys(("content_hash", "fields", "variants"), pl.String))


def merged(rows: pl.DataFrame, gap: timedelta, *apart: str) -> pl.DataFrame:
    """A row for each fetch, with the time of its first item and the place of its last.

    Items are of one fetch if they have one URL, agree in the columns `apart`, and follow each other within the gap.
    """
    if ITEM not in rows.columns:
        return rows
    owner = [*apart, "key"]
    is_item = pl.col(ITEM) & (pl.col("content_hash").is_not_null() if "content_hash" in rows.columns else True)
    rows = rows.with_row_index(_PLACE).with_columns(variants=pl.when(is_item).then(pl.lit("")))
    if (shared := sharing(rows.filter(ITEM).sort(*owner, "fetched_at"), gap, *owner)).is_empty():
        return rows.drop(_PLACE, ITEM)
    alone = rows.join(shared, on=_PLACE, how="anti")
    return pl.concat([alone, _fetches(shared).select(rows.columns)]).sort(_PLACE).drop(_PLACE, ITEM)


def _fetches(items: pl.DataFrame) -> pl.DataFrame:
    """Each item repeats what is known of the response, such as its charge, so nothing is summed."""
    first = pl.selectors.by_name("url", "fetched_at", "written_time", require_all=False)
    items = items.with_columns(complete(items, _RECORD))
    fetches = with_records(items.group_by(FETCH).agg(first.first(), (~first).exclude(FETCH).max()), items)
    return fetches.with_columns(fields.within_limit(fetches["fields"]))


def merged_across(batches: Iterable[Batch], gap: timedelta) -> Iterator[Batch]:
    """As `merged`, for the chunks of one log. Its last row stays the last."""
    batches = iter(batches)
    for batch in batches:
        if ITEM in batch.rows.columns:
            with tempfile.TemporaryDirectory() as folder:
                yield from _by_way_of(Path(folder), chain([batch], batches), gap)
        else:
            yield batch


def _by_way_of(folder: Path, batches: Iterable[Batch], gap: timedelta) -> Iterator[Batch]:
    """A page's items may be anywhere in a log of any size. So chunks wait on disk, and come back by ranges of keys."""
    held: list[pl.LazyFrame] = []
    count = size = last_key = 0
    for batch in batches:
        if batch.rejects is not None:
            yield replace(batch, rows=batch.rows.drop(ITEM, strict=False).clear())
        if batch.rows.is_empty():
            continue
        if held:  # the latest stays in memory, so a log of one chunk needs no disk
            with writing(path := folder / f"{len(held)}.parquet"):
                held[-1].sort("key").collect().write_parquet(path, compression="lz4", row_group_size=20_000)
            held[-1] = pl.scan_parquet(path, glob=False)
        held.append(batch.rows.lazy().with_row_index(_PLACE).with_columns(pl.col(_PLACE).cast(pl.Int64) + count))
        count, size, last_key = count + len(batch.rows), size + int(batch.rows.estimated_size()), batch.rows["key"][-1]
    pieces = -(-size // MERGED_BYTES)
    ranges = [shard_range(piece, pieces) for piece in range(pieces)]
    for keys in sorted(ranges, key=lambda keys: keys[0] <= last_key <= keys[1]):
        rows = pl.concat([each.filter(within(keys)) for each in held], how="diagonal").collect()
        yield Batch("fetches", merged(rows.sort(_PLACE).drop(_PLACE), gap))
