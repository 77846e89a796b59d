"""Whatever a file or frame holds, it gives rows that keep the table's promises, or a RecrawlError."""

import json
from contextlib import suppress

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from log_files import read_content, warc_record
from polars.testing.parametric import series

from recrawl.errors import RecrawlError
from recrawl.readers.conform import conform
from recrawl.readers.values.times import EARLIEST, LATEST
from recrawl.settings.logs import Ingest
from recrawl.tables import FETCH_INPUTS

URL = "http://a.example/"
ROW = {"url": URL, "fetched_at": "2024-03-01 10:00:00", "status": 200, "location": "/b", "bytes": 5, "price": "9,90"}
SETTINGS = {"hash_columns": "price", "timezone": "Europe/Berlin"}
SAMPLES = {
    "csv": pl.DataFrame([ROW] * 3).write_csv().encode(),
    "json lines": (json.dumps(ROW | {"headers": {"etag": "x"}}) + "\n").encode() * 3,
    "json array": json.dumps([ROW] * 2).encode(),
    "cdx": f"k 20240301100000 {URL} text/html 200 AB 9\nk 20240301100001 {URL} warc/revisit - AB 9\n".encode(),
    "cdxj": f'k 20240301100000 {{"url": "{URL}", "mime": "warc/revisit", "digest": "AB"}}\n'.encode() * 2,
    "heritrix": f"2024-03-01T10:00:09.000Z 200 12 {URL} - - text/html #001 20240301100000000+2 sha1:AB - -\n".encode()
    * 2,
    "items": (json.dumps({"url": URL, "ts": 1709287200, "price": 1, "headers": "{'ETag': ['x']}"}) + "\n").encode() * 3,
    "scrapy": (
        f"2024-03-01 10:00:00 [scrapy.core.engine] DEBUG: Crawled (200) <GET {URL}> (referer: None)\n"
        f"2024-03-01 10:00:00 [scrapy.core.scraper] DEBUG: Scraped from <200 {URL}>\n{{'price': Decimal('9.90')}}\n"
    ).encode()
    * 2,
    "warc": warc_record("response", URL, b"HTTP/1.1 200 OK\r\nETag: x\r\n\r\nbody") * 2,
}
PIECES = st.sampled_from(
    [*(bytes([c]) for c in b'\n\r\t\0\xff",;:{}[]\\-#*^$ 09'), b"9" * 20, b"\\ud800", b"null", b""]
)
EDITS = st.lists(st.tuples(st.integers(0, 999), st.integers(0, 12), PIECES), min_size=1, max_size=4)
WORDS = st.lists(st.sampled_from([*"0139-/.:,T +Ze", "2024", "99999", "mar", "pm", "12:30", "\u0663"])).map("".join)


def assert_promises(rows):
    assert all(
        FETCH_INPUTS[name] == dtype
        for name, dtype in rows.drop("key", "written_time", "variants", strict=False).schema.items()
    )
    assert rows["url"].str.contains(r"^https?://\S+$").all(ignore_nulls=False)
    assert rows["fetched_at"].is_between(EARLIEST, LATEST).all(ignore_nulls=False)
    assert rows["status"].is_between(100, 999).all()


@pytest.mark.parametrize("format", SAMPLES)
@given(edits=EDITS)
def test_damaged_files(tmp_path, format, edits):
    content = bytearray(SAMPLES[format])
    for place, length, piece in edits:
        start = place * len(content) // 1000
        content[start : start + length] = piece
    try:
        rows, _ = read_content(tmp_path, bytes(content), **SETTINGS)
    except RecrawlError as error:
        # A query of ours that fails must not pass for damage.
        assert not isinstance(error.__context__, pl.exceptions.PolarsError)
    else:
        assert rows.is_empty() or assert_promises(rows) is None


@pytest.mark.parametrize("column", [*ROW, "content_hash", "rendered", "last_modified", "headers"])
@given(values=series(min_size=1, max_size=4) | st.lists(WORDS, min_size=1, max_size=4).map(pl.Series))
def test_columns_of_any_type(column, values):
    frame = pl.DataFrame([ROW | {"url": f"{URL}{n}"} for n in range(len(values))]).with_columns(values.alias(column))
    with suppress(RecrawlError):
        batch = conform(frame, "fetches", Ingest(**SETTINGS))
        assert batch.rows.height + (0 if batch.rejects is None else batch.rejects.height) == len(values)
        assert_promises(batch.rows)
