"""How a part is encoded. Arrow's writer can be told what to do with each column, which halves its time."""

import math
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pyarrow.parquet as pq

# A row group has at most about this many rows, so that a lookup of one URL reads little.
ROW_GROUP_ROWS = 16_384
_ROW_GROUP_BYTES = 4_000_000  # and about this size, where its rows are whole pages
_SAMPLE_ROWS = 4096
_HASHES = ("content_hash", "summary_hash", "etag")
_DISTINCT = (*_HASHES, "url", "fetch_url", "id", "text", "diff", "reading")


def write(rows: pl.DataFrame, to: Path, compact: bool, ordered_by: Collection[str], sent: bool = False) -> None:
    """Only the columns that it may be `ordered_by` get statistics. A file that is `sent` to a bucket is smallest."""
    if sent:  # Polars downloads all that lies between two nearby columns, so the long texts go last
        rows = rows.select(sorted(rows.columns, key=_DISTINCT.__contains__))
    rows = rows.with_columns(cs.enum().cast(pl.String))
    texts, whole = (cs.expand_selector(rows, each) for each in (cs.string(), cs.integer() | cs.datetime()))
    arrow = rows.to_arrow(compat_level=pl.CompatLevel.newest())
    # A column that is declared to have no nulls is written without a flag for each row.
    fields = [field.with_nullable(rows[field.name].has_nulls()) for field in arrow.schema]
    # A sort leaves hashes strewn through memory. Gathered first, and with their lengths set apart, they are
    # compressed in half the time.
    hashes = {*texts} & {*_HASHES} if compact else set()
    arrow = arrow.cast(pa.schema(each.with_type(pa.large_string()) if each.name in hashes else each for each in fields))
    encodings = dict.fromkeys(whole, "DELTA_BINARY_PACKED") | dict.fromkeys(hashes, "DELTA_LENGTH_BYTE_ARRAY")
    if sent:
        few = rows.select(whole).head(_SAMPLE_ROWS)  # where most values recur, zstd does better by itself
        encodings |= {each.name: "PLAIN" for each in few if 2 * each.n_unique() < few.height}
    with pq.ParquetWriter(
        to,
        arrow.schema,
        data_page_size=2**17,  # stays in the cache while it is compressed
        compression={_path(each): "zstd" if sent or (compact and each.name not in whole) else "none" for each in rows},
        column_encoding=encodings if compact else None,
        use_dictionary=[name for name in texts if name not in _DISTINCT],
        write_statistics=[name for name in rows.columns if name in ordered_by],
    ) as file:
        for start, end in pairwise(_cuts(rows)):
            file.write_table(arrow.slice(start, end - start), row_group_size=2 * ROW_GROUP_ROWS)


def _path(column: pl.Series) -> str:
    return f"{column.name}.list.element" if column.dtype == pl.List else column.name


def _cuts(rows: pl.DataFrame) -> list[int]:
    """Where row groups begin and end: on the borders of shards, so that a shard reads none but its own rows."""
    groups = max(rows.height // ROW_GROUP_ROWS, min(int(rows.estimated_size()) // _ROW_GROUP_BYTES, rows.height - 1))
    if "key" not in rows.columns or not groups:
        return [0, rows.height]
    first, last = rows["key"][0], rows["key"][-1]
    width = 1 << int(math.log2((last - first) / groups + 1))
    borders = pl.Series([*range(first // width * width, last, width)], dtype=pl.UInt64)
    return sorted({0, *rows["key"].search_sorted(borders), rows.height})
