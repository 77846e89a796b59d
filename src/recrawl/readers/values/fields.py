"""The tracked fields of a fetch or a listed item, as one JSON object that is the same whichever file they came in."""

import json
from collections.abc import Mapping

import polars as pl

from recrawl.database import query
from recrawl.errors import RecrawlError
from recrawl.readers.values.cells import as_text, plain_digits, without_blanks
from recrawl.readers.values.hashes import as_hash
from recrawl.readers.values.times import to_utc
from recrawl.tables import MAX_FIELD_CHARS, MAX_FIELDS_CHARS

# A code with a leading zero, or with more digits than a float holds, stays text.
_NUMBER = r"^\+?(-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:e[-+]?[0-9]{1,2})?)$"


def from_columns(columns: pl.DataFrame, decimal_comma: bool | None) -> pl.Series:
    """Each row's values under the names of their columns. Long text is cut."""
    pairs = [_quoted(pl.Series([each.name]))[0] + ":" + pl.lit(_json(each, decimal_comma)) for each in columns]
    return pl.select(fields="{" + pl.concat_str(pairs, separator=",") + "}").to_series()


def from_values(fields: Mapping[str, object]) -> str | None:
    """What selectors picked. One match is a value, and several are a list."""
    picked = {name: next(iter(v), None) if isinstance(v, list) and len(v) < 2 else v for name, v in fields.items()}
    return _fitted(picked) if picked else None


def as_logged(values: pl.Series) -> pl.Series:
    """A log's own `fields`, where that is a JSON object. A column of that name may be anything."""
    text = as_text(values)
    distinct = text.filter(text.str.contains(r"^\s*\{")).unique()
    if distinct.is_empty():
        return text.clear(len(text))
    valid = query("json_fields", distinct.to_frame("text"))
    return text.replace_strict(valid["text"], valid["fields"], default=None, return_dtype=pl.String)


def within_limit(objects: pl.Series) -> pl.Series:
    """JSON objects, with the values of those that are too long cut."""
    long = objects.filter(objects.str.len_chars() > MAX_FIELDS_CHARS).unique()
    if long.is_empty():
        return objects
    try:
        return objects.replace(long, pl.Series([_fitted(json.loads(each)) for each in long]))
    except (RecursionError, ValueError):
        raise RecrawlError("`fields` has an object that is nested too deeply, or a number that is too long") from None


def _fitted(fields: Mapping[str, object]) -> str:
    """A long value is cut, as text. If the object is still too long, its longest fields are left out."""
    cut = {}
    for name, value in fields.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        cut[name] = value if len(text) <= MAX_FIELD_CHARS else text[: MAX_FIELD_CHARS - 1] + "…"
    room, sizes = MAX_FIELDS_CHARS, {name: len(json.dumps({name: cut[name]}, ensure_ascii=False)) for name in cut}
    for name in sorted(sizes, key=sizes.__getitem__):
        if (room := room - sizes[name]) < 0:
            del cut[name]
    # JSON can spell half of a character, which no file can hold.
    return json.dumps(cut, ensure_ascii=False).encode("utf-8", "replace").decode()


def _json(values: pl.Series, decimal_comma: bool | None) -> pl.Series:
    if values.dtype in (pl.Datetime, pl.Date):
        values = to_utc(values).dt.strftime("%FT%T%.fZ") if values.dtype == pl.Datetime else values.cast(pl.String)
    text = as_hash(values) if values.dtype == pl.Binary else without_blanks(as_text(values))
    distinct = text.drop_nulls().unique()
    if distinct.is_empty():
        return pl.repeat("null", len(text), eager=True)
    digits = (distinct if values.dtype.is_numeric() else plain_digits(distinct, decimal_comma)).str.to_lowercase()
    numbers = digits.str.extract(_NUMBER).cast(pl.Float64).cast(pl.String).str.strip_suffix(".0")
    flags = digits.str.extract("^(true|false)$")
    cut = distinct.zip_with(distinct.str.len_chars() <= MAX_FIELD_CHARS, distinct.str.head(MAX_FIELD_CHARS - 1) + "…")
    return text.replace_strict(distinct, numbers.fill_null(flags).fill_null(_quoted(cut)), default="null")


def _quoted(text: pl.Series) -> pl.Series:
    return text.to_frame("v").to_struct().struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")
