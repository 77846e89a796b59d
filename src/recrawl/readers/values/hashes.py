"""Content hashes in one spelling, so that the same page compares equal whichever file it came in."""

import base64

import polars as pl

from recrawl.database import query
from recrawl.readers.columns import bare
from recrawl.readers.values.cells import as_text, as_token, plain_digits, without_blanks
from recrawl.readers.values.times import to_utc

EMPTY_BODY = "3I42H3S6NNFQ2MSVX7XZKYAYSCX5QBYJ"  # the SHA-1 of nothing

_HEX = r"^(?:\\x|0x)?((?:[0-9a-fA-F]{2})+)$"
_DECIMAL = r"^([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]{1,2})?)$"
SAMPLE_ROWS = 20_000


def as_hash(values: pl.Series) -> pl.Series:
    """Bytes and hex of any style as lower-case hex, integers in decimal, and other text as it is."""
    if values.dtype == pl.Binary:
        encoded = values.bin.encode("hex")
        # Some writers store text as bytes.
        is_hex_text = encoded.str.contains(r"^(?:3[0-9]|[46][1-6]){16,}$")
        values = values.set(~is_hex_text, None).cast(pl.String).fill_null(encoded)
    text = as_token(values)
    # A writer has one style, so the first rows tell whether a pass over all of them is needed.
    if text.drop_nulls().head(SAMPLE_ROWS).str.contains(r"^(?:\\x|0x|[0-9A-F]*[A-F][0-9A-F]*$)").any():
        return text.str.extract(_HEX).str.to_lowercase().fill_null(text)
    return text


def raw_digest(digests: pl.Series) -> pl.Series:
    """An archive's digests in base 32 with no label, as CDX files have them."""
    plain = digests.str.replace(r"^[A-Za-z0-9-]+:", "").str.strip_chars_end("=").str.to_uppercase()
    hexes = plain.filter(plain.str.contains(r"^(?:[0-9A-F]{40}|[0-9A-F]{64})$")).unique()
    recoded = [base64.b32encode(bytes.fromhex(digest)).decode().rstrip("=") for digest in hexes]
    return without_blanks(plain.replace(hexes, pl.Series(recoded, dtype=pl.String)))


def hash_record(urls: pl.Series, fields: pl.DataFrame, decimal_comma: bool | None) -> pl.Series:
    """A hash of each row's fields, or null where all are empty.

    The URL is part of it, or two products at one price would look like one page served twice.
    """
    cells = pl.DataFrame({str(index): _comparable(field, decimal_comma) for index, field in enumerate(fields)})
    parts = pl.concat_str(pl.lit(urls), pl.all().fill_null(""), separator="\x1f")
    records = cells.select(record=pl.when(pl.any_horizontal(pl.all().is_not_null())).then(parts))
    return query("record_hashes", records).to_series()


def extractor_label(columns: tuple[str, ...]) -> str:
    return "columns:" + ",".join(map(bare, columns))


def _comparable(values: pl.Series, decimal_comma: bool | None) -> pl.Series:
    """One text for a value, whether it was stored with its type or written out: 9.90 is 9.9, and TRUE is 1."""
    if values.dtype == pl.Binary:
        return as_hash(values)
    if values.dtype in (pl.Datetime, pl.Date):
        return "t" + to_utc(values).dt.epoch("us").cast(pl.String)
    text = without_blanks(as_text(values))
    distinct = text.drop_nulls().unique()
    digits = distinct if values.dtype.is_numeric() else plain_digits(distinct, decimal_comma)
    digits = digits.str.to_lowercase().replace({"true": "1", "false": "0"})
    billionths = digits.str.extract(_DECIMAL).cast(pl.Decimal(38, 9), strict=False).to_physical()
    times = to_utc(distinct.str.extract(r"^([0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9:.+Z-]+)?)$")).dt.epoch("us")
    plain = ("n" + billionths.cast(pl.String)).fill_null("t" + times.cast(pl.String))
    return text.replace(distinct, plain.fill_null("s" + distinct.str.normalize("NFC")))
