"""The SQL that defines a home's views."""

import glob
import io
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Literal

import polars as pl
from polars.datatypes import DataTypeClass

from recrawl.storage.places import Place
from recrawl.store.parts import folder
from recrawl.store.tables import SCHEMAS

MARTS = ("audits", "spend", "host_days", "days", "waste")  # each after those that it reads
_SQL_TYPES = {pl.String: "VARCHAR", pl.Enum: "VARCHAR", pl.Boolean: "BOOLEAN", pl.Float64: "DOUBLE", pl.Date: "DATE"}
_SQL_TYPES |= {pl.Int16: "SMALLINT", pl.Int32: "INTEGER", pl.Int64: "BIGINT", pl.UInt64: "UBIGINT"}
_SQL_TYPES |= {pl.UInt32: "UINTEGER", pl.Datetime: "TIMESTAMP WITH TIME ZONE"}


def script(root: Place, reading: Literal["committed", "following"]) -> str:
    """`reading` names the file in `sql/` that finds each table's files."""
    variables = {"home": _quoted(glob.escape(root.as_posix())), "columns": _columns()}
    sql = files("recrawl.sql")
    views = sorted(file.name for file in sql.joinpath("views").iterdir())
    names = ["manifest.sql", f"{reading}.sql", *(f"views/{name}" for name in views)]
    names += [f"marts/{name}.sql" for name in MARTS]
    setting = (f"SET VARIABLE recrawl_{name} = {value};" for name, value in variables.items())
    return "\n".join([*setting, *(sql.joinpath(name).read_text(encoding="utf-8") for name in names)])


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _sql_type(dtype: pl.DataType | DataTypeClass) -> str:
    return f"{_sql_type(dtype.inner)}[]" if isinstance(dtype, pl.List) else _SQL_TYPES[dtype.base_type()]


def folder_name(table: str) -> str:
    """What the views call a table."""
    return folder(Path(), table).as_posix()


@cache
def empty_file() -> bytes:
    """It serves for any table, since the views state their own columns."""
    pl.DataFrame(schema={"key": pl.UInt64}).write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


@cache
def _columns() -> str:
    """The columns of each table's folder, as the `schema` of `read_parquet` takes them."""

    def of(schema: pl.Schema) -> str:
        types = ((name, _sql_type(dtype)) for name, dtype in schema.items())
        return ", ".join(f"'{name}': {{name: '{name}', type: '{to}', default_value: NULL}}" for name, to in types)

    tables = (f"'{folder_name(table)}': MAP {{{of(schema)}}}" for table, schema in SCHEMAS.items())
    return "MAP {\n    " + ",\n    ".join(tables) + "\n}"
