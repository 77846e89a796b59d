"""The SQL that defines a home's views."""

import glob
import io
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Literal

import duckdb
import polars as pl

from recrawl import database
from recrawl.home.parts import SCHEMAS, folder, on_disk
from recrawl.settings import Settings
from recrawl.storage.places import Place
from recrawl.transforms.health.bills import poll_prices

MARTS = ("audits", "spend", "host_days", "days", "waste")  # each after those that it reads


def script(root: Place, settings: Settings, reading: Literal["committed", "following"]) -> str:
    """`reading` names the file in `sql/` that finds each table's files."""
    costs = settings.costs
    polls = (f"{duckdb.ConstantExpression(name)}: '{price}'::DOUBLE" for name, price in poll_prices(settings).items())
    render_credits = costs.render_credits or costs.credits
    variables = {
        "home": duckdb.ConstantExpression(glob.escape(root.as_posix())),
        "costs": f"{{credits: '{costs.credits}'::DOUBLE, render_credits: '{render_credits}'::DOUBLE}}",
        "poll_prices": f"MAP {{{', '.join(polls)}}}",
        "columns": _columns(),
    }
    sql = files("recrawl.sql")
    views = sorted(file.name for file in sql.joinpath("views").iterdir())
    names = ["manifest.sql", f"{reading}.sql", *(f"views/{name}" for name in views)]
    names += [f"marts/{name}.sql" for name in MARTS]
    settings = (f"SET VARIABLE recrawl_{name} = {value};" for name, value in variables.items())
    return "\n".join([*settings, *(sql.joinpath(name).read_text(encoding="utf-8") for name in names)])


def folder_name(table: str) -> str:
    """What the views call a table."""
    return folder(Path(), table).as_posix()


def empty_file(schema: pl.Schema) -> bytes:
    buffer = io.BytesIO()
    schema.to_frame().write_parquet(buffer)
    return buffer.getvalue()


@cache
def _columns() -> str:
    """The columns of each table's folder, as the `schema` of `read_parquet` takes them."""

    def of(schema: pl.Schema) -> str:
        with database.cursor() as db:
            types = db.from_arrow(on_disk(schema).to_frame().to_arrow()).types
        pairs = zip(schema, types, strict=True)
        return ", ".join(f"'{name}': {{name: '{name}', type: '{to}', default_value: NULL}}" for name, to in pairs)

    tables = (f"'{folder_name(table)}': MAP {{{of(schema)}}}" for table, schema in SCHEMAS.items())
    return "MAP {\n    " + ",\n    ".join(tables) + "\n}"
