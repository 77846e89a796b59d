"""WARC files: a fetch for each response and revisit record."""

import hashlib
from collections.abc import Iterator
from itertools import islice
from typing import Any, BinaryIO

import polars as pl
from fastwarc.warc import ArchiveIterator

from recrawl.errors import RecrawlError
from recrawl.readers.hashes import raw_digest
from recrawl.readers.staging import FAULT, LINE, NOT_A_FETCH, TEXT
from recrawl.tables import RAW_BYTES

MAX_HEADER_BYTES = 1 << 20
_CUT_SHORT = "cut short"
_RECORDS_IN_A_FRAME = 50_000
_HEADERS = {
    "etag": "ETag",
    "last_modified": "Last-Modified",
    "cache_control": "Cache-Control",
    "retry_after": "Retry-After",
    "location": "Location",
}
_ROW = pl.Schema(
    dict.fromkeys((TEXT, FAULT, "url", "fetched_at", "content_hash", *_HEADERS), pl.String)
    | dict.fromkeys((LINE, "status", "bytes"), pl.Int64)
)
# These describe the file, or a fetch that has a record of its own.
_COMPANIONS = ("warcinfo", "request", "metadata", "continuation")


def read_warc(stream: BinaryIO) -> Iterator[pl.DataFrame]:
    rows = _rows(stream)
    while chunk := list(islice(rows, _RECORDS_IN_A_FRAME)):
        frame = pl.DataFrame(chunk, _ROW)
        digests = raw_digest(frame["content_hash"])
        yield frame.with_columns(digests, extractor=pl.when(digests.is_not_null()).then(pl.lit(RAW_BYTES)))


def _rows(stream: BinaryIO) -> Iterator[dict[str, Any]]:
    number = 0
    try:
        records = ArchiveIterator(stream, parse_http=False, max_header_len=MAX_HEADER_BYTES, stream_detect=False)
        for number, record in enumerate(records, 1):
            kind = record.headers.get("WARC-Type") or ""
            if kind.lower() not in _COMPANIONS:
                yield {LINE: number, **_fetch(record, kind.lower())}
    except (OSError, ValueError) as error:
        raise RecrawlError(f"the WARC is damaged after record {number}: {error}") from None


def _fetch(record: Any, kind: str) -> dict[str, Any]:
    about = record.headers
    url, date = (about.get("WARC-Target-URI") or "").removeprefix("<").removesuffix(">"), about.get("WARC-Date")
    row = {TEXT: f"{kind} {date} {url}", "url": url, "fetched_at": date}
    if "Content-Length" not in about:
        return row | {FAULT: _CUT_SHORT}
    if kind not in ("response", "revisit") or not url.lower().startswith(("http:", "https:")):
        return row | {FAULT: NOT_A_FETCH}
    stored_bytes = record.content_length
    headers = _http_headers(record) if stored_bytes else None
    status = headers.status_code if headers is not None else None
    if (about.get("WARC-Profile") or "").rstrip(">").endswith("server-not-modified"):
        status = 304
    elif kind == "revisit" and not stored_bytes:
        status = 200
    # A revisit is stored without the body that was sent, and the digest of a part is not the page's.
    whole = kind == "response" and not about.get("WARC-Truncated") and not about.get("WARC-Segment-Number")
    digest, payload_bytes = about.get("WARC-Payload-Digest"), record.content_length
    if whole and not digest:
        digest, found_bytes = _sha1(record.reader)
    else:
        found_bytes = record.consume()
    if found_bytes < payload_bytes:
        return row | {FAULT: _CUT_SHORT}
    if status is None:
        return row | {FAULT: "no HTTP response"}
    if headers is not None:
        for column, name in _HEADERS.items():
            values = headers.get_multiple(name)
            row[column] = ", ".join(values if column == "cache_control" else values[:1])
    if status == 304 or about.get("WARC-Truncated"):
        digest = None
    return row | {"status": status, "content_hash": digest, "bytes": stored_bytes if whole else None}


def _http_headers(record: Any) -> Any:
    record.is_http = True
    try:
        record.parse_http(auto_decode="none", max_header_len=MAX_HEADER_BYTES, quirks_mode=True)
    except (OSError, ValueError):
        return None
    return record.http_headers


def _sha1(payload: BinaryIO) -> tuple[str, int]:
    """The payload's digest and size."""
    digest, size = hashlib.sha1(usedforsecurity=False), 0
    while block := payload.read(1 << 20):
        digest.update(block)
        size += len(block)
    return digest.hexdigest(), size
