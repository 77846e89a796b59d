"""Tables in memory, of any library that speaks Arrow."""

from typing import Protocol

import polars as pl
import pyarrow as pa

from recrawl.errors import RecrawlError


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


Data = pl.DataFrame | pl.LazyFrame | ArrowStream


def as_frame(data: Data, table: str) -> pl.DataFrame:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data.lazy().collect()
    if not hasattr(data, "__arrow_c_stream__"):
        raise RecrawlError(f"{table} must be a table of Polars, pandas, Arrow or DuckDB, not {type(data).__name__}")
    try:
        return pl.DataFrame(pa.RecordBatchReader.from_stream(data).read_all())
    except (pa.ArrowException, ValueError, pl.exceptions.PolarsError) as error:
        raise RecrawlError(f"{table} cannot be read as a table: {'; '.join(map(str, error.args))}") from None
