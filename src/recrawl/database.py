"""DuckDB in memory, set so that it downloads nothing."""

from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl
    from duckdb import DuckDBPyConnection


def connect() -> "DuckDBPyConnection":
    import duckdb  # here, since `explain` and small plans do without it

    return duckdb.connect(config={"autoinstall_known_extensions": False})


_shared = cache(connect)


def cursor() -> "DuckDBPyConnection":
    """For a short query. It is far quicker to open than a database of its own."""
    return _shared().cursor()


def query(name: str, rows: "pl.DataFrame", **params: object) -> "pl.DataFrame":
    """The result of `sql/staging/NAME.sql`, which sees the frame as `staged`."""
    sql = files("recrawl.sql").joinpath("staging", f"{name}.sql").read_text(encoding="utf-8")
    with cursor() as db:
        db.register("staged", rows.to_arrow())
        result: pl.DataFrame = db.sql(sql, params=params).pl()
    return result
