"""JSON Lines, and JSON arrays of records."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TextIO

import polars as pl

from recrawl.database import query
from recrawl.errors import RecrawlError
from recrawl.readers.columns import HEADER_GROUPS, bare, match
from recrawl.readers.formats.text import lines
from recrawl.readers.staging import FAULT, LINE, NOT_AN_OBJECT, TEXT, fault
from recrawl.settings.logs import Ingest
from recrawl.tables import REQUIRED, Table

MAX_ARRAY_CHARS = 32_000_000
MAX_KEYS = 500
_ARRAY = re.compile(r'\[\s*(?:[\[\]{"]|$)')


def is_json(opening: list[str]) -> bool:
    """Whether a file whose first lines are these is JSON."""
    return any(line.startswith("{") for line in opening) or bool(_ARRAY.match("".join(opening)))


def read_json(stream: TextIO, opening: list[str], table: Table, settings: Ingest) -> Iterator[pl.DataFrame]:
    nested = [*settings.columns.values(), *settings.hash_columns, *(f"{group}." for group in HEADER_GROUPS)]

    def wanted(names: list[str]) -> list[str]:
        """All of them where they are an archive's, or are to be listed in a message."""
        layout = match(names, table, settings)
        return layout.used if "urlkey" not in names and not layout.lacking else names

    seen_one, given, hashed = False, set[str](), False
    for frame in _records(stream, opening):
        rows = with_json_cells(frame, frame[TEXT], wanted, nested)
        if not seen_one and rows.height and not rows[FAULT].has_nulls():
            raise RecrawlError("no line is a whole JSON object, as in JSON Lines")
        # Records leave out the keys that they have no value for, so a block may lack some that the file has.
        layout = match(rows.columns, table, settings)
        absent = [column for column in (*REQUIRED[table], "content_hash") if column in given - layout.sources.keys()]
        given, hashed = given | layout.sources.keys(), hashed or bool(layout.hashed)
        if hashed:
            absent += [name for name in settings.hash_columns if bare(name) not in map(bare, layout.hashed)]
        seen_one = seen_one or rows.height > 0
        yield rows.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)


def with_json_cells(
    frame: pl.DataFrame, text: pl.Series, wanted: Callable[[list[str]], list[str]], nested: Sequence[str] = ()
) -> pl.DataFrame:
    """The frame with a column of text for each wanted key. Keys inside objects are named as in `headers.etag`."""
    objects = query("json_objects", text.to_frame("json"))
    frame = frame.with_columns(fault(pl.lit(objects["json"].is_null()), NOT_AN_OBJECT))
    pointers = dict(_keys(objects, "", "", nested))
    # Records may differ in the case of a key, as servers do in that of a header.
    spellings: dict[str, list[str]] = {}
    for name in pointers:
        spellings.setdefault(bare(name), []).append(name)
    names = list(dict.fromkeys(wanted([same[0] for same in spellings.values()])))
    paths = [pointers[spelling] for name in names for spelling in spellings[bare(name)]]
    if not paths:
        return frame
    cells = pl.lit(query("json_cells", objects, paths=paths).to_series())
    return frame.with_columns(
        pl.coalesce(cells.list.get(paths.index(pointers[each])) for each in spellings[bare(name)]).alias(name)
        for name in names
    )


def _keys(objects: pl.DataFrame, prefix: str, pointer: str, nested: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The name and JSON pointer of each key, and of those inside the objects that `nested` names."""
    for key in query("json_keys", objects, path=pointer or "$", most=MAX_KEYS)["key"]:
        name, inner = prefix + key, f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}"
        if bare(key) and "\0" not in key:
            yield name, inner
            if any(path.lower().startswith(f"{name.lower()}.") for path in nested):
                yield from _keys(objects, f"{name}.", inner, nested)


def _records(stream: TextIO, opening: list[str]) -> Iterator[pl.DataFrame]:
    # An array with a record on each line, as Scrapy writes it, can be of any size.
    line_by_line = re.match(r"\[\n\{.*\},\n\{.*\},?$", "\n".join(opening))
    if _ARRAY.match("".join(opening)) and not line_by_line:
        return _array(stream)
    text = pl.col(TEXT)
    return (frame.filter(~text.is_in(["[", "]"])).with_columns(text.str.strip_suffix(",")) for frame in lines(stream))


def _array(stream: TextIO) -> Iterator[pl.DataFrame]:
    """An array of objects or URLs, or of rows under a row of names as the Wayback Machine gives, as JSON lines."""
    text = stream.read(MAX_ARRAY_CHARS + 1)
    if len(text) > MAX_ARRAY_CHARS:
        raise RecrawlError(f"a JSON array of more than {MAX_ARRAY_CHARS:,} characters: write it as JSON Lines")
    try:
        items = json.loads(text)
        if items and all(isinstance(item, list) for item in items):
            items = [dict(zip(map(str, items[0]), row, strict=False)) for row in items[1:] if row]
        records = [json.dumps({"url": item} if isinstance(item, str) else item) for item in items]
    except (ValueError, RecursionError) as error:
        raise RecrawlError(f"not valid JSON: {error}") from None
    frame = pl.Series(TEXT, records, pl.String).to_frame().with_row_index(LINE, 1)
    yield from frame.with_columns(pl.lit(None, pl.String).alias(FAULT)).iter_slices(1_000_000)
