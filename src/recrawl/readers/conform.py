"""The one place where a frame of any origin becomes rows of a table."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from http import HTTPStatus
from typing import Any, TypeVar

import polars as pl

from recrawl.errors import RecrawlError
from recrawl.readers import variants
from recrawl.readers.columns import HEADERS, Layout, bare, layout_of
from recrawl.readers.nests import unpacked
from recrawl.readers.rejects import Flaw, sift
from recrawl.readers.staging import RESERVED
from recrawl.readers.values import fields
from recrawl.readers.values.cells import EITHER, as_flag, as_header, as_number, as_text, as_token, without_blanks
from recrawl.readers.values.hashes import as_hash, extractor_label, hash_record
from recrawl.readers.values.times import EARLIEST, LATEST, as_http_date, to_utc
from recrawl.secrets import holds_a_key, without_secrets
from recrawl.settings.logs import Ingest
from recrawl.settings.planning import MAX_VALUE
from recrawl.tables import FETCHES, INPUTS, REJECTS, TIME, TIME_COLUMN, Batch, Table, complete
from recrawl.transforms.history.thinning import NOTHING
from recrawl.transforms.history.urls import as_data, canonical, identify, tokens

Identify = Callable[[pl.Series], pl.DataFrame]
Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)

_NEVER_NULL = ("url", "fetched_at", "seen_at", "source")
_FRACTIONS = ("value", "credits")
_LINKS = ("final_url", "location", "fetch_url", "canonical_link", "refresh_url")
_BOUNDS: dict[str, tuple[Any, Any]] = {
    "fetched_at": (EARLIEST, LATEST),
    "seen_at": (EARLIEST, LATEST),
    "status": (100, 999),
    "bytes": (0, 2**50),
    "elapsed_ms": (0, 2**31 - 1),
    "value": (0, MAX_VALUE),
    "credits": (0, 1e12),
}


def conform(frame: pl.DataFrame, table: Table, settings: Ingest, identify: Identify = identify) -> Batch:
    """The frame's rows in the table's names and types, and those that cannot be used with their reasons."""
    batch = conform_with_examples(frame, table, settings, identify)
    return batch if batch.rejects is None else replace(batch, rejects=batch.rejects.select(REJECTS.names()))


def conform_with_examples(frame: pl.DataFrame, table: Table, settings: Ingest, identify: Identify) -> Batch:
    """As `conform`; each reject also has an `example`, which names the file's column and quotes its value."""
    batch = conform_each(frame, table, settings, identify)
    return replace(batch, rows=variants.merged(batch.rows, settings.variants_within))


def conform_chunks(
    frames: Iterable[pl.DataFrame], table: Table, settings: Ingest, identify: Identify
) -> Iterator[Batch]:
    """As `conform_with_examples`, for the chunks of one table. A batch may have the rows of any of them."""
    batches = (conform_each(frame, table, settings, identify) for frame in frames if not frame.is_empty())
    return variants.merged_across(batches, settings.variants_within)


def conform_each(frame: pl.DataFrame, table: Table, settings: Ingest, identify: Identify = identify) -> Batch:
    """A row for each usable row of the frame. Those of an item export are yet to be merged into fetches."""
    frame = unpacked(flatten(frame), table, settings)
    layout = layout_of([name for name in frame.columns if name not in RESERVED], table, settings)
    if layout.partitions:
        frame = frame.with_columns(pl.lit(value, pl.String).alias(name) for name, value in layout.partitions)
    empty = as_text(frame[layout.sources["url"]]).is_null() if table == "signals" else pl.Series([False])
    if empty.any():  # with no URL and nothing else to say, a row tells of a read of an empty source
        told = (
            frame[name] for column, name in layout.sources.items() if column in ("lastmod", "summary_hash", "fields")
        )
        empty = pl.select(pl.all_horizontal(empty, *(as_text(each).is_null() for each in told))).to_series()
        source, url = (as_text(frame[layout.sources[column]]) for column in ("source", "url"))
        frame = frame.with_columns(source.zip_with(empty, url).alias(layout.sources["url"]))
    columns: dict[str, pl.Series] = {}
    flaws: list[Flaw] = []
    for column, dtype in INPUTS[table].items():
        if column not in layout.sources:
            continue
        given = frame[layout.sources[column]]
        try:
            if layout.day and column == TIME_COLUMN[table]:
                given = _with_day(given, frame[layout.day])
            columns[column] = _convert(given, column, dtype, settings, flaws)
            if column == "fetched_at" and (written := _as_written(given)) is not None:
                columns["written_time"] = written
        except (RecrawlError, pl.exceptions.PolarsError) as error:
            problem = error if isinstance(error, RecrawlError) else f"{given.dtype} cannot be read as {column}"
            example = repr(given.drop_nulls().head(1).to_list())[1:-1][:200]
            raise RecrawlError(f"column {given.name!r} (such as {example}): {problem}") from None

    if "last_modified" in columns:  # it is sent back, and servers must ignore what is not an HTTP date
        times = frame[layout.day or layout.sources["fetched_at"]]
        columns["last_modified"] = as_http_date(columns["last_modified"], settings, times)
    spelt = columns["url"]
    columns["url"], columns["key"] = identify(spelt).select("url", "key")
    _note_lost(spelt, columns["url"], "not an HTTP URL", "url", flaws)
    for column in columns.keys() & _LINKS:
        links, columns[column] = columns[column], _resolve(columns[column], spelt, columns["url"])
        if column == "fetch_url":
            _note_lost(links, columns[column], "not an HTTP URL", column, flaws)
            if (keyed := holds_a_key(columns[column], columns["url"])).any():
                flaws.append(Flaw("has a key, which belongs in a rule as ${NAME}", column, keyed))
            columns[column] = pl.select(as_data(pl.lit(columns[column]))).to_series()
    if table == "fetches" and settings.hash_columns:
        columns |= _hashed(frame, layout, columns, settings)
    if table == "fetches" and (layout.hashed or "status" not in columns):
        columns |= _as_items(frame, layout, columns)
    if table == "signals" and "fields" in columns and "summary_hash" not in columns:
        columns["summary_hash"] = hash_record(columns["url"], columns["fields"].to_frame(), settings.decimal_comma)
    if empty.any():
        hashes = pl.lit(columns.get("summary_hash"), pl.String)
        columns["summary_hash"] = pl.select(pl.when(empty).then(pl.lit(NOTHING)).otherwise(hashes)).to_series()
    if "fields" in columns:
        columns["fields"] = fields.within_limit(columns["fields"])
    return sift(table, without_secrets(pl.DataFrame(columns)), frame, layout, flaws)


def flatten(frame: Frame) -> Frame:
    """With each field of a struct as a column of its own, such as `headers.etag`."""
    structs = [name for name, dtype in frame.collect_schema().items() if isinstance(dtype, pl.Struct)]
    return flatten(frame.unnest(structs, separator=".")) if structs else frame


def _with_day(time: pl.Series, day: pl.Series) -> pl.Series:
    """A time of day with its date. Either of them that is complete in itself is left alone."""
    if time.dtype == pl.Datetime:
        return time
    clock, date = pl.lit(as_text(time)), pl.lit(as_text(day))
    is_duration = date.str.contains(":") & clock.str.contains(r"^[0-9]{1,6}(\.[0-9]+)?$")
    whole = pl.when(clock.str.contains(r"^\s*[0-9]{1,2}:")).then(date + " " + clock).when(is_duration).then(date)
    return pl.select(whole.otherwise(clock).alias(time.name)).to_series()


def _as_written(times: pl.Series) -> pl.Series | None:
    """A token of each time as the log has it, unless no setting can change how they are read."""
    if isinstance(times.dtype, pl.Datetime):
        return None if times.dtype.time_zone else tokens(times.cast(pl.Int64).cast(pl.String))
    text = times.cast(pl.String)
    return None if text.str.contains(r"^[0-9]{4}-.*(?:Z|:[0-9.]+[+-][0-9:]+)$").all() else tokens(text)


def _convert(given: pl.Series, column: str, dtype: pl.DataType, settings: Ingest, flaws: list[Flaw]) -> pl.Series:
    if given.null_count() == len(given):
        values = given = pl.Series(dtype=dtype).extend_constant(None, len(given))
    elif column == "body":  # text has been decoded already, whatever charset it names
        return given if given.dtype == pl.Binary else as_text(given)
    elif dtype == pl.String:
        values = given = _text(given, column)
    else:
        given = _without_nothings(given, column)
        if dtype == TIME:
            values, reason = to_utc(given, settings.timezone, settings.day_first, settings.year_first), "not a time"
        elif dtype == pl.Boolean:
            values, reason = as_flag(given), "not true or false"
        else:
            values, reason = _number(given, column, settings.decimal_comma), "not a number"
        _note_lost(given, values, reason, column, flaws)
    if column in _NEVER_NULL and given.has_nulls():
        flaws.append(Flaw("missing", column, given.is_null()))
    if column == "status" and values.min() == 0:
        values = values.set(values == 0, None)
    if column in _BOUNDS and not _all_within(values, *_BOUNDS[column]):
        outside = values.to_frame().select(~pl.first().is_between(*_BOUNDS[column])).to_series()
        flaws.append(Flaw("out of range", column, outside))
    if values.dtype.is_float() and dtype.is_integer():
        values = values.round()
    return values if values.dtype == dtype else values.cast(dtype, strict=False)


def _text(given: pl.Series, column: str) -> pl.Series:
    if column.endswith("_hash"):
        return as_hash(given)
    if column == "fields":
        return fields.as_logged(given)
    if column == "error":  # some logs have a flag or a code here
        text = as_token(given)
        return text.set(text.is_in(["0", "false", "False", "FALSE"]), None)
    if column in (*HEADERS, "content_type"):
        return as_header(given, None if column == "cache_control" else 1)
    return as_token(given) if column in _LINKS else as_text(given)


def _all_within(values: pl.Series, low: Any, high: Any) -> bool:
    if values.dtype == TIME:  # as numbers, since Python has no datetime for some of them
        values, low, high = values.to_physical(), low.timestamp() * 1e6, high.timestamp() * 1e6
    if values.dtype.is_float() and values.is_nan().any():
        return False
    return values.null_count() == len(values) or bool(low <= values.min() and values.max() <= high)


def _without_nothings(given: pl.Series, column: str) -> pl.Series:
    """NaN is how pandas writes a missing number, but in `value` it may as well be a failed sum."""
    if column == "credits" and not given.dtype.is_numeric():
        given = as_header(given)
    if column != "value":
        return without_blanks(given)
    if given.dtype.is_numeric():
        return given
    text = as_text(given)
    return text.zip_with(text.str.contains(r"(?i)^\s*nan\s*$"), without_blanks(text))


def _number(given: pl.Series, column: str, decimal_comma: bool | None) -> pl.Series:
    if given.dtype == pl.Duration and column == "elapsed_ms":
        return given.dt.total_milliseconds()
    if given.dtype == pl.String:
        if column == "status":
            given = given.str.replace(r"^([0-9]{3}) [A-Za-z].*", "$1")
        elif column == "bytes":  # there are no fractions of a byte, so any separator groups thousands
            given = given.str.replace(r"^([1-9][0-9]{0,2})[.,]([0-9]{3})$", "$1$2")
        elif (
            column in _FRACTIONS and decimal_comma is None and len(doubtful := given.filter(given.str.contains(EITHER)))
        ):
            raise RecrawlError(
                f"cannot tell whether the comma in {doubtful[0]!r} marks decimals or thousands: "
                "set decimal_comma = true or false under [ingest]"
            )
    numbers = as_number(given, decimal_comma)
    if column == "status" and numbers.dtype.is_float():
        return numbers.set(numbers != numbers.round(), None)
    return numbers


def _note_lost(given: pl.Series, read: pl.Series, reason: str, column: str, flaws: list[Flaw]) -> None:
    if read.null_count() > given.null_count():
        flaws.append(Flaw(reason, column, read.is_null() & given.is_not_null()))


def _resolve(links: pl.Series, spelt: pl.Series, urls: pl.Series) -> pl.Series:
    """Each link as a canonical URL, relative to the row's own."""
    if links.null_count() == len(links):
        return links
    link, url = pl.col("link"), pl.col("url")
    rows = pl.DataFrame({"link": links, "spelt": spelt, "url": urls})
    resolved = urls.set(links.ne_missing(spelt), None)
    rooted = pl.when(link.str.contains(r"^/(?:[^/\\\s]|$)")).then(url.str.extract(r"^(https?://[^/]+)") + link)
    others = (
        rows.with_row_index()
        .filter(link != pl.col("spelt"), url.is_not_null())
        .with_columns(link=pl.coalesce(rooted, link))
    )
    absolute = link.str.contains(r"^https?://")
    whole, relative = others.filter(absolute), others.filter(~absolute)
    joined = pl.Series(map(canonical, relative["link"], relative["url"]), dtype=pl.String)
    return resolved.scatter(whole["index"], identify(whole["link"])["url"]).scatter(relative["index"], joined)


def _hashed(
    frame: pl.DataFrame, layout: Layout, columns: dict[str, pl.Series], settings: Ingest
) -> dict[str, pl.Series]:
    """`content_hash`, `extractor` and `fields` from the columns that the settings name, in a log that has them."""
    has_pages = "status" not in columns or (columns["status"] == 200).any()
    if not layout.hashed and ("content_hash" in columns or not has_pages):
        return {}
    for name in settings.hash_columns:
        if bare(name) not in map(bare, layout.hashed):
            raise RecrawlError(f"no column {name!r}, which hash_columns under [ingest] names")
    hashes = hash_record(columns["url"], frame[list(layout.hashed)], settings.decimal_comma)
    version = [pl.lit(columns["extractor"])] if "extractor" in columns else []
    label = pl.concat_str(pl.lit(extractor_label(layout.hashed)), *version, separator=" ", ignore_nulls=True)
    names = {bare(name): name for name in settings.hash_columns}
    values = fields.from_columns(
        frame.select(frame[name].alias(names[bare(name)]) for name in layout.hashed), settings.decimal_comma
    )
    hashed = pl.when(hashes.is_not_null())
    return pl.select(content_hash=hashes, extractor=hashed.then(label), fields=hashed.then(values)).to_dict()


def _as_items(frame: pl.DataFrame, layout: Layout, columns: dict[str, pl.Series]) -> dict[str, pl.Series]:
    """An item export's `status`, and which of its rows are items. An item exists only if its page came."""
    for name in layout.doubtful:
        codes = as_text(frame[name]).drop_nulls().str.extract(r"^([0-9]{3})\b").fill_null("")
        if 2 * codes.is_in([str(code.value) for code in HTTPStatus if code >= 200]).sum() > len(codes):
            raise RecrawlError(
                f"no column for status, but {name!r} looks like one:"
                f' under [ingest.columns], set status = "{name}", or status = "" if every row is a 200'
            )
    rows = complete(pl.DataFrame(columns), FETCHES)
    sound, has_record = pl.col("error").is_null(), pl.col("content_hash").is_not_null()
    came = sound
    if "status" in layout.sources:  # beside items, an export may list its failures, and give only those a status
        came &= has_record & pl.lit(without_blanks(frame[layout.sources["status"]]).is_null())
    status = pl.when(came).then(pl.lit(200, pl.Int16)).otherwise("status")
    # A charge for nothing is an attempt of its own.
    item = status.is_between(200, 299) & sound & (has_record | pl.col("credits").is_null())
    return rows.select(status.alias("status"), item.fill_null(False).alias(variants.ITEM)).to_dict()
