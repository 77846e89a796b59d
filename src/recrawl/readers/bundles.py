"""Small CSV logs with one header, read as one file: for a few rows, nearly all of a reader's time is set-up."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import polars as pl

from recrawl.errors import RecrawlError
from recrawl.readers.columns import layout_of
from recrawl.readers.conform import conform
from recrawl.readers.delimited import Header, read_delimited, with_decimal_mark
from recrawl.readers.endings import OpenEnd
from recrawl.readers.files import LogFile
from recrawl.readers.hashes import SAMPLE_ROWS
from recrawl.readers.staging import LINE
from recrawl.readers.table import small_csv, with_undecodable_marked
from recrawl.readers.times import needs_its_file
from recrawl.settings.logs import Ingest
from recrawl.tables import REJECTS

SMALL_BYTES, SMALL_LINES = 200_000, 1000
BUNDLE_LINES = SAMPLE_ROWS - SMALL_LINES  # so that the style of every file's hashes is seen
FILE = "file"  # a row's file, by its place in the bundle


@dataclass(frozen=True)
class Small:
    """A small log. Those of the same `shape` can be read together."""

    header: Header
    decimal_comma: bool | None
    lines: list[str]  # below the header
    open_end: OpenEnd | None

    @classmethod
    def of(cls, file: LogFile, settings: Ingest) -> "Small | None":
        if not (found := small_csv(file, SMALL_BYTES, settings)):
            return None
        header, lines, open_end = found
        # A line with an odd number of quotes may take in the next.
        if len(lines) > SMALL_LINES or (header.quoted and any(line.count('"') % 2 for line in lines)):
            return None
        return cls(header, with_decimal_mark(settings, lines, header).decimal_comma, lines[header.line :], open_end)

    @property
    def shape(self) -> tuple[Header, bool | None]:
        return self.header, self.decimal_comma

    @property
    def rows(self) -> int:
        nothing = " \t" + self.header.separator
        return sum(bool(line.strip(nothing)) for line in self.lines)


@dataclass(frozen=True)
class Bundle:
    """Rows and rejects, each with its FILE, and how each file ends."""

    rows: pl.DataFrame
    rejects: pl.DataFrame
    open_ends: list[OpenEnd | None]


def read_bundle(files: Sequence[Small], settings: Ingest) -> Bundle | None:
    """Just what the files would give one by one. None where that is in doubt, or where one would be refused."""
    header, settings = files[0].header, settings.model_copy(update={"decimal_comma": files[0].decimal_comma})
    text = io.StringIO("".join(line + "\n" for file in files for line in file.lines))
    layout = layout_of(header.names, "fetches", settings)
    try:
        frames = list(read_delimited(text, replace(header, line=0), "fetches", settings))
        if not frames:
            return None
        frame = with_undecodable_marked(pl.concat(frames))
        if any(needs_its_file(frame[name], settings) for name in (layout.sources["fetched_at"], layout.day) if name):
            return None
        batch = conform(frame, "fetches", settings)
    except (RecrawlError, ValueError, pl.exceptions.PolarsError):
        return None

    rejects = REJECTS.to_frame() if batch.rejects is None else batch.rejects
    return _by_file(files, frame[LINE].cast(pl.Int64), batch.rows, rejects)


def _by_file(files: Sequence[Small], lines: pl.Series, rows: pl.DataFrame, rejects: pl.DataFrame) -> Bundle | None:
    """`lines` are those of the rows and rejects together, in the joined text."""
    starts = pl.Series([*accumulate((len(file.lines) for file in files), initial=1)])
    place = (starts.search_sorted(lines, "right") - 1).cast(pl.Int64).alias(FILE)
    usable = ~lines.is_in(rejects["line"].implode())
    counts = dict(place.value_counts().iter_rows())
    a_row_a_line = all(file.rows == counts.get(n, 0) for n, file in enumerate(files))
    if not a_row_a_line or place.filter(usable).n_unique() < len(counts):
        return None
    origins = pl.DataFrame({FILE: place, "line": lines - starts[place] + files[0].header.line + 1})
    rows = rows.with_columns(place.filter(usable))

    last_rows = rows.select(FILE, "key", at="fetched_at").unique(FILE, keep="last")
    last_rejects = origins.filter(place.is_last_distinct(), ~usable).select(FILE, rejected_line="line")
    last = {row.pop(FILE): row for found in (last_rows, last_rejects) for row in found.iter_rows(named=True)}
    ends = [replace(file.open_end, **last[n]) if file.open_end and n in last else None for n, file in enumerate(files)]
    return Bundle(rows, rejects.with_columns(origins.filter(~usable)), ends)
