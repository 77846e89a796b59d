"""Reads a file of any known format, told by its content, as batches of a table."""

import gzip
import io
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO, TextIO, cast

import polars as pl
import pyarrow as pa

from recrawl.errors import RecrawlError, TransientError, writing
from recrawl.readers import hive
from recrawl.readers.columns import is_body, is_header_group, layout_of
from recrawl.readers.conform import Identify, conform_chunks, flatten
from recrawl.readers.endings import OpenEnd, Tap, continued
from recrawl.readers.files import LogFile, unreadable
from recrawl.readers.formats import cdx, heritrix
from recrawl.readers.formats.delimited import find_header, read_delimited, with_decimal_mark
from recrawl.readers.formats.json_lines import is_json, read_json
from recrawl.readers.formats.scrapy_log import is_scrapy_log, read_scrapy_log
from recrawl.readers.staging import FAULT, LINE, RESERVED, fault
from recrawl.settings.logs import Ingest
from recrawl.storage.faults import reaching
from recrawl.storage.places import scan_parquet
from recrawl.tables import COPY_COLUMN, LINKS_COLUMN, REJECTS, TIME_COLUMN, Batch, Table
from recrawl.transforms.history.urls import identify

CHUNK_ROWS, CHUNK_BODIES = 1_000_000, 1_000
PARQUET = b"PAR1"
_HEAD_BYTES = 256_000
_GZIP = b"\x1f\x8b"
_OTHER_FORMATS = {
    b"PK\x03\x04": "a ZIP archive or an Excel workbook: unpack it, or save the sheet as CSV UTF-8",
    b"\xd0\xcf\x11\xe0": "an Excel workbook: save the sheet as CSV UTF-8",
    b"\x28\xb5\x2f\xfd": "compressed with zstd: unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz: unpack it, or use gzip",
    b"BZh9": "compressed with bzip2: unpack it, or use gzip",
    b"SQLite format": "an SQLite database, which is read only from a disk and by its own name, as in crawl.db#fetches",
    b"<": "XML or HTML, not a table: a sitemap or feed belongs under [[sources]] in the settings",
}
# Archives have names of their own and keep UTC, whatever the settings say of the user's logs.
_ARCHIVE = Ingest()

Staged = tuple[Iterator[pl.DataFrame], Ingest]


def read_table(
    file: LogFile,
    table: Table,
    settings: Ingest,
    identify: Identify = identify,
    on_open_end: Callable[[OpenEnd], object] = lambda _: None,
) -> Iterator[Batch]:
    """The file's rows, a chunk at a time. If it raises, the batches that came before must be discarded."""
    first_reject, last_row, rejected_line, lines = None, {}, None, [0]

    def noting_line(frame: pl.DataFrame) -> pl.DataFrame:
        lines.extend(frame[LINE].tail(1) if frame.height else ())
        return frame

    with _blamed_on(file), ExitStack() as stack:
        tap = Tap(stack.enter_context(_unpacked(file)))
        frames, settings = _stage(file, tap, table, hive.settings_for(file, settings), stack)
        for batch in conform_chunks(map(noting_line, frames), table, settings, identify):
            if not batch.rows.is_empty():
                time = TIME_COLUMN.get(table)
                last_row = {"key": batch.rows["key"][-1], "at": batch.rows[time][-1] if time else None}
            if batch.rejects is not None and not batch.rejects.is_empty():
                first_reject = first_reject or batch.rejects.row(0, named=True)
                rejected_line = batch.rejects["line"][-1]
            yield replace(batch, rejects=None if batch.rejects is None else batch.rejects.select(REJECTS.names()))
        if first_reject and not last_row:
            raise RecrawlError("no row can be used; at line {line}, {example:.300} ({reason})".format(**first_reject))
        if last_row and tap.open_end:
            last = {"rejected_line": rejected_line} if rejected_line == lines[-1] else last_row
            on_open_end(replace(tap.open_end, **last))


def ends_continued(file: LogFile, ends: Mapping[int, set[int]]) -> list[tuple[int, int]]:
    """As `continued`, for a file."""
    with _blamed_on(file), _unpacked(file) as stream:
        return list(continued(stream, ends))


def small_content(file: LogFile, most_bytes: int) -> bytes | None:
    """All of a file that unpacks to at most this size."""
    with _blamed_on(file), _unpacked(file) as stream:
        content = stream.read(most_bytes + 1)
    return content if len(content) <= most_bytes else None


def plain_lines(content: bytes) -> tuple[list[str], OpenEnd | None]:
    """The lines and end of what can only be CSV or JSON. Anything else has no lines."""
    if content.startswith((b"WARC/", *_OTHER_FORMATS)) or b"\0" in content:
        return [], None
    tap = Tap(io.BytesIO(content))
    lines = _text(io.BufferedReader(tap)).read().split("\n")
    opening = opening_of(lines)
    return (
        (lines, tap.open_end) if opening and not _archive_reader(opening) and not is_scrapy_log(lines) else ([], None)
    )


@contextmanager
def _unpacked(file: LogFile) -> Iterator[BinaryIO]:
    with file.open() as stream:
        gzipped = stream.read(len(_GZIP)) == _GZIP
        stream.seek(0)
        yield cast(BinaryIO, gzip.GzipFile(fileobj=stream)) if gzipped else stream


@contextmanager
def _blamed_on(file: LogFile) -> Iterator[None]:
    try:
        with reaching(file.name):
            yield
    except TransientError:
        raise
    except RecrawlError as error:
        raise RecrawlError(f"{file.name}: {str(error).removeprefix(f'{file.name}: ')}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise RecrawlError(f"{file.name}: damaged or cut short: {str(error).partition(chr(10))[0]}") from None
    except pa.ArrowInvalid as error:
        raise RecrawlError(f"{file.name}: not a well-formed table: {error}") from None
    except OSError as error:
        raise unreadable(file.name, error) from None


def _stage(file: LogFile, tap: Tap, table: Table, settings: Ingest, stack: ExitStack) -> Staged:
    """The frames that the file's reader gives, and the settings to read them by. Text is read through the tap."""

    def reopen() -> BinaryIO:
        return stack.enter_context(_unpacked(file))

    head = (start := reopen()).read(_HEAD_BYTES)
    if head.startswith(PARQUET):
        path, gzipped = file.place, isinstance(start, gzip.GzipFile)
        if gzipped:  # Parquet is read from its end
            unpacked = stack.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
            with writing(unpacked.name):
                shutil.copyfileobj(reopen(), unpacked)
                unpacked.flush()
            path = Path(unpacked.name)
        scan = scan_parquet([path])
        return _stage_parquet(flatten(scan), table, settings)
    if head.startswith(b"WARC/"):
        from recrawl.readers.formats.warc import read_warc

        return _archive(read_warc(reopen()), table)
    for magic, what in _OTHER_FORMATS.items():
        if head.startswith(magic) and not head.startswith(b"<http"):
            raise RecrawlError(f"this is {what}")
    if head[8:12] == b"DUCK":
        raise RecrawlError("this is a DuckDB database, which is read only from a disk and by its own name")
    if b"\0" in head[:8] or head.count(b"\0") > len(head) // 10:
        raise RecrawlError("not UTF-8 text, Parquet or WARC; if it is text, save it as UTF-8")
    stream = _text(io.BufferedReader(tap, _HEAD_BYTES))
    frames, settings = _stage_text(_text(io.BytesIO(head)).read().split("\n"), stream, table, settings)
    return (with_undecodable_marked(frame, settings) for frame in frames), settings


def _text(stream: BinaryIO) -> io.TextIOWrapper:
    return io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")


def with_undecodable_marked(frame: pl.DataFrame, settings: Ingest) -> pl.DataFrame:
    """Of a column that holds all the headers, most is not read. A page may have such a character of its own."""
    texts = [name for name, dtype in frame.schema.items() if dtype == pl.String and name not in RESERVED]
    cells = [
        pl.col(name) for name in texts if not (is_header_group(name) or is_body(name, settings) or name == COPY_COLUMN)
    ]
    broken = pl.any_horizontal(pl.lit(False), *(cell.str.contains("\ufffd", literal=True) for cell in cells))
    return frame.with_columns(fault(broken, "not UTF-8 text"))


def opening_of(head: list[str]) -> list[str]:
    """A few lines, since a log that was rotated or cut may open with half of one."""
    return [line.strip() for line in head if line.strip() and not line.startswith("#")][:3]


def _archive_reader(opening: list[str]) -> Callable[[TextIO], Iterator[pl.DataFrame]] | None:
    if any(map(heritrix.CRAWL_LOG_LINE.match, opening)):
        return heritrix.read_crawl_log
    if any(map(cdx.CDXJ_LINE.match, opening)):
        return cdx.read_cdxj
    first = next((line for line in opening if cdx.LEGEND.match(line) or cdx.CDX_LINE.match(line)), None)
    return partial(cdx.read_cdx, first=first) if first else None


def _stage_text(head: list[str], stream: io.TextIOWrapper, table: Table, settings: Ingest) -> Staged:
    if not any(line.strip() for line in head):
        raise RecrawlError("the file is empty")
    opening = opening_of(head)
    if reader := _archive_reader(opening):
        return _archive(reader(stream), table)
    if is_scrapy_log(head):
        frames, settings = read_scrapy_log(stream, settings)
        return _archive(frames, table)[0], settings
    if is_json(opening):
        frames = read_json(stream, opening, table, settings)
        frame = next(frames, pl.DataFrame(schema={FAULT: pl.String}))
        frames = chain([frame], frames)
        return (cdx.as_fetches(frames), _ARCHIVE) if "urlkey" in frame and table == "fetches" else (frames, settings)
    header = find_header(head, table, settings)
    if table == "fetches" and cdx.is_common_crawl(header.names):
        return cdx.read_common_crawl(read_delimited(stream, header, table, _ARCHIVE)), _ARCHIVE
    return read_delimited(stream, header, table, settings), with_decimal_mark(settings, head, header)


def _stage_parquet(scan: pl.LazyFrame, table: Table, settings: Ingest) -> Staged:
    names = scan.collect_schema().names()
    if table == "fetches" and cdx.is_common_crawl(names):
        return cdx.read_common_crawl(_chunks(scan.select(name for name in cdx.COMMON_CRAWL if name in names))), _ARCHIVE
    layout = layout_of(names, table, settings)
    scan = scan.select(pl.selectors.by_name(layout.used))
    if layout.sources.keys() & {"body", COPY_COLUMN, LINKS_COLUMN}:
        return iter(scan.with_row_index(LINE, 1).collect_batches(chunk_size=CHUNK_BODIES)), settings
    return _chunks(scan), settings


def _chunks(scan: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    for start in range(0, scan.select(pl.len()).collect().item(), CHUNK_ROWS):
        yield scan.slice(start, CHUNK_ROWS).collect().with_row_index(LINE, start + 1)


def _archive(frames: Iterator[pl.DataFrame], table: Table) -> Staged:
    if table != "fetches":
        raise RecrawlError(f"this is a crawler's log of fetches: ingest it without --table {table}")
    return frames, _ARCHIVE
