"""Columns of any type as text, numbers and flags. What cannot be read comes back as null, for the caller to notice."""

import polars as pl

from recrawl.readers.values.reprs import as_json

_BLANKS = ["", "-", "n/a", "na", "#n/a", "nan", "nat", "none", "null", "<na>"]
_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0", "0.0"), False),
}
# Numbers that only one convention can have written, and those such as 1,234 that either can.
DECIMAL_COMMA = r"^[-+]?(?:[0-9]+,(?:[0-9]{1,2}|[0-9]{4,})|(?:0|[0-9]{4,}),[0-9]+|[0-9]{1,3}(?:\.[0-9]{3})+,[0-9]+)$"
_POINTS = r"^[-+]?[1-9][0-9]{0,2}(?:\.[0-9]{3})+$"
_COMMAS = r"^[-+]?[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]+)?$"
_LIST = r'^\[\s*(?:"(?:[^"\\]|\\.)*"\s*,?\s*)*\]$'
EITHER = r"^[-+]?[1-9][0-9]{0,2},[0-9]{3}$"


def as_text(values: pl.Series) -> pl.Series:
    """Empty text is null, and a whole number that pandas stored as a float has no `.0`."""
    if values.dtype.is_float():
        values = values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    elif values.dtype.is_nested() and "Binary" in str(values.dtype):  # which Polars cannot write as JSON
        values = pl.Series(values.name, map(as_json, values.to_list()), pl.String).set(values.is_null(), None)
    elif values.dtype.is_nested():
        wrapped = values.to_frame("value").to_struct(values.name).struct.json_encode()
        values = wrapped.str.strip_prefix('{"value":').str.strip_suffix("}").set(values.is_null(), None)
    elif values.dtype != pl.String:
        values = values.cast(pl.String)
    return values.set(values == "", None) if values.str.len_bytes().min() == 0 else values


def without_blanks(values: pl.Series) -> pl.Series:
    """For a column that holds no words: null in place of each way to write "nothing"."""
    if values.dtype.is_float():
        return values.fill_nan(None)
    if values.dtype.is_numeric() or values.dtype.is_temporal() or values.dtype == pl.Boolean:
        return values
    return as_token(as_text(values).str.strip_chars())


def as_token(values: pl.Series) -> pl.Series:
    """Text such as a header or a hash, exactly as it is, unless it is a logger's word for "nothing"."""
    text = as_text(values)
    if not (text.str.len_bytes() <= 4).any():
        return text
    return text.set(text.str.to_lowercase().is_in(_BLANKS), None)


def as_header(values: pl.Series, most: int | None = 1) -> pl.Series:
    """Many libraries give a header as a list, with a value for each time that it was sent."""
    text = as_text(values)
    if not (text.str.starts_with("[").any() and (listed := text.str.contains(_LIST)).any()):
        return as_token(text)
    lists = text.set(~listed, None).str.json_decode(pl.List(pl.String))
    return as_token(lists.list.slice(0, most).list.join(", ").fill_null(text))


def as_flag(values: pl.Series) -> pl.Series:
    if values.dtype == pl.Boolean:
        return values
    return values.cast(pl.String).str.to_lowercase().replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)


def as_number(values: pl.Series, decimal_comma: bool | None) -> pl.Series:
    if values.dtype.is_integer() or values.dtype == pl.Float64:
        return values
    if values.dtype.is_numeric():
        return values.cast(pl.String).cast(pl.Float64)
    return plain_digits(values.cast(pl.String), decimal_comma).cast(pl.Float64, strict=False)


def plain_digits(text: pl.Series, decimal_comma: bool | None) -> pl.Series:
    """Numbers with a decimal point and no grouping. `decimal_comma` settles only those that could be either."""
    if not text.str.contains(r"[^0-9]" if decimal_comma else r"[^0-9.]|\..*\.").any():
        return text
    cell = pl.first().str.normalize("NFKC").str.replace_all(r"([0-9])[ '\u2019]([0-9]{3})", "$1$2")
    cell = cell.str.replace_all(r"([0-9])[ '\u2019]([0-9]{3})", "$1$2")
    comma = cell.str.contains(DECIMAL_COMMA) | (cell.str.contains(_POINTS) & cell.str.contains(r"\..*\."))
    if decimal_comma:
        comma |= cell.str.contains(EITHER) | cell.str.contains(_POINTS)
    plain = (
        pl.when(comma)
        .then(cell.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True))
        .when(cell.str.contains(_COMMAS))
        .then(cell.str.replace_all(",", "", literal=True))
        .otherwise(cell)
    )
    return text.to_frame().select(plain).to_series()
