"""The DuckDB views over a home."""

import glob
import io
from functools import cache
from importlib.resources import files
from pathlib import Path

import duckdb
import polars as pl

from recrawl import database
from recrawl.errors import RecrawlError
from recrawl.home.parts import SCHEMAS, folder, on_disk


def script(root: Path) -> str:
    """SQL that gives any connection the views. They follow the home as runs change it."""
    home = duckdb.ConstantExpression(glob.escape(root.as_posix()))
    queries = files("recrawl.sql")
    views = sorted(queries.joinpath("views").iterdir(), key=lambda file: file.name)
    texts = (file.read_text(encoding="utf-8") for file in (queries.joinpath("committed.sql"), *views))
    return "\n".join([f"SET VARIABLE recrawl_home = {home};", f"SET VARIABLE recrawl_columns = {_columns()};", *texts])


@cache
def _columns() -> str:
    """The columns of each table's folder, as the `schema` of `read_parquet` takes them."""

    def of(schema: pl.Schema) -> str:
        with database.cursor() as db:
            types = db.from_arrow(on_disk(schema).to_frame().to_arrow()).types
        pairs = zip(schema, types, strict=True)
        return ", ".join(f"'{name}': {{name: '{name}', type: '{to}', default_value: NULL}}" for name, to in pairs)

    tables = (f"'{folder(Path(), table).as_posix()}': MAP {{{of(schema)}}}" for table, schema in SCHEMAS.items())
    return "MAP {\n    " + ",\n    ".join(tables) + "\n}"


def query(root: Path, sql: str) -> pl.DataFrame:
    """The result of the last statement."""
    with database.connect() as db:
        try:
            db.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false").fetchall()
            db.execute(script(root)).fetchall()
            result = db.sql(sql)
            return pl.DataFrame(None if result is None else _plain(result).pl())
        except duckdb.Error as error:
            raise RecrawlError(str(error)) from None


def examples() -> dict[str, str]:
    queries = sorted(files("recrawl.sql").joinpath("examples").iterdir(), key=lambda file: file.name)
    return {file.name.removesuffix(".sql"): file.read_text(encoding="utf-8") for file in queries}


def empty_file(schema: pl.Schema) -> bytes:
    buffer = io.BytesIO()
    schema.to_frame().write_parquet(buffer)
    return buffer.getvalue()


def _plain(result: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """Cast what Polars cannot hold, or would hold as a decimal where a person expects a number."""
    casts = {"hugeint": "BIGINT", "uhugeint": "VARCHAR", "decimal": "DOUBLE"}
    casts |= dict.fromkeys(("interval", "blob", "uuid", "bit", "union", "time with time zone"), "VARCHAR")
    columns = []
    for position, (name, dtype) in enumerate(zip(result.columns, result.types, strict=True), 1):
        column = duckdb.SQLExpression(f"#{position}")
        if dtype.id in casts:
            column = column.cast(duckdb.sqltype(casts[dtype.id]))
        columns.append(column.alias(name))
    return result.project(*columns)
