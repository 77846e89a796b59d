"""Columns that hold names and values, as response headers do: a map, a list of pairs, or either of them as text."""

import re

import polars as pl

from recrawl.database import query
from recrawl.errors import RecrawlError
from recrawl.readers.columns import bare, is_header_group, match, nested_names
from recrawl.readers.formats.json_lines import with_json_cells
from recrawl.readers.staging import FAULT, RESERVED, fault
from recrawl.readers.values.cells import as_text
from recrawl.readers.values.reprs import as_json, repr_as_json
from recrawl.settings.logs import Ingest
from recrawl.tables import Table

_VALIDATORS = {"etag": "etag", "last_modified": "last.modified"}
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_HSTORE_PAIR = re.compile(rf"({_QUOTED})=>({_QUOTED})")
_HEADER_LINE = re.compile(r"(?m)^([\w-]+): *(.*?)\r?$")


def unpacked(frame: pl.DataFrame, table: Table, settings: Ingest) -> pl.DataFrame:
    """With a column such as `headers.etag` for each entry that is read. The others, cookies among them, stay packed."""
    for name in match([name for name in frame.columns if name not in RESERVED], table, settings).packed:
        try:
            text = as_text(frame[name])
        except pl.exceptions.PolarsError:
            raise RecrawlError(f"column {name!r}: {frame[name].dtype} cannot be read as names and values") from None
        frame = _with_entries(frame, text, table, settings)
    return frame


def _with_entries(frame: pl.DataFrame, text: pl.Series, table: Table, settings: Ingest) -> pl.DataFrame:
    names = [name for name in frame.columns if name not in RESERVED]
    own = match(names, table, settings)

    def wanted(keys: list[str]) -> list[str]:
        entries = {f"{text.name}.{key}": key for key in keys}
        used, taken = match([*names, *entries], table, settings).read, set(map(bare, names))
        return [key for name, key in entries.items() if name in used and bare(name) not in taken]

    objects = _as_objects(text)
    no_faults = pl.repeat(None, len(text), dtype=pl.String, eager=True).alias(FAULT)
    inner = [name[len(text.name) + 1 :] for name in nested_names(text.name, settings)]
    entries = with_json_cells(no_faults.to_frame(), objects, wanted, inner)
    frame = frame.hstack(entries.drop(FAULT).select(pl.all().name.prefix(f"{text.name}.")))

    # A column of this name may be anything, such as a page's headings. But no validator is lost in silence.
    needed = [spelt for column, spelt in _VALIDATORS.items() if column not in (*settings.columns, *own.sources)]
    if not needed or table != "fetches" or not is_header_group(text.name):
        return frame
    unread = (entries[FAULT].is_not_null() | (objects == "{}")) & text.str.contains(rf"(?i)\b(?:{'|'.join(needed)})\b")
    frame = frame if FAULT in frame.columns else frame.with_columns(no_faults)
    return frame.with_columns(fault(pl.lit(unread), f"not names and values: {text.name}"))


def _as_objects(text: pl.Series) -> pl.Series:
    objects = query("json_pairs", text.to_frame("text")).to_series()
    others = text.filter(objects.is_null()).drop_nulls().unique()
    if others.is_empty():
        return objects
    rewritten = pl.Series(map(_as_json, others), dtype=pl.String)
    return objects.fill_null(
        text.replace_strict(others, query("json_pairs", rewritten.to_frame("text")).to_series(), default=None)
    )


def _as_json(text: str) -> str | None:
    """From Python's form, from that of PostgreSQL's hstore, or from headers as they were sent."""
    if text.startswith(("{", "[")):
        return repr_as_json(text)
    if text.startswith('"'):
        return "{" + ",".join(map(":".join, _HSTORE_PAIR.findall(text))) + "}"
    return as_json(dict(_HEADER_LINE.findall(text)))
