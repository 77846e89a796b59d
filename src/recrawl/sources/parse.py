"""From the bytes of a source's file to its document. The content tells the format: names and media types often lie."""

import json
import re
from codecs import BOM_UTF8
from dataclasses import replace
from itertools import islice
from typing import Any

from protego import Protego

from recrawl.errors import RecrawlError
from recrawl.readers.files import LogFile
from recrawl.settings.sources import Source
from recrawl.sources.document import (
    MAX_BYTES,
    MAX_ENTRIES,
    MAX_TREE_BYTES,
    PROTOCOL_BYTES,
    PROTOCOL_ENTRIES,
    Document,
    document,
)
from recrawl.sources.listings import read_html, read_json
from recrawl.sources.markup import read_xml
from recrawl.web.charsets import as_page
from recrawl.web.decoding import BadBodyError, gunzip
from recrawl.web.robots import MAX_ROBOTS_BYTES

_GZIP = b"\x1f\x8b"
_LINE = re.compile(r"\S[^\r\n]*")
_AFTER_THE_URL = re.compile(r"(?:\t| #).*")  # another column, or a comment
_ROBOTS_LINE = re.compile(r"^\s{0,20}(?:user-agent|sitemap)\s*:", re.IGNORECASE | re.MULTILINE)


def parse_file(file: LogFile, base_url: str | None, source: Source) -> Document:
    with file.open() as stream:
        return parse(stream.read(MAX_BYTES + 1), base_url, source)


def parse(data: bytes, base_url: str | None, source: Source, content_type: str | None = None) -> Document:
    """What the bytes hold. Whatever is wrong with them is the document's `problem`, never an exception."""
    try:
        if len(data := _unpacked(data)) > MAX_BYTES:
            return Document("unknown", problem=f"larger than {MAX_BYTES:,} bytes, unpacked")
        found = read_xml(data, base_url, content_type) or _read_other(data, base_url, source, content_type)
    except (RecrawlError, BadBodyError) as error:
        return Document("unknown", problem=str(error))
    except RecursionError:
        return Document("unknown", problem="the JSON is nested too deeply")
    oversized = len(found.entries) > PROTOCOL_ENTRIES or len(data) > PROTOCOL_BYTES
    if oversized and found.complete and found.kind in ("urlset", "sitemapindex", "text"):
        overrun = f"{len(found.entries):,} entries in {len(data):,} bytes is more than the sitemap protocol allows"
        found = replace(found, warnings=(*found.warnings, f"{overrun} (50,000 and 50 MiB); read all the same"))
    return found


def _unpacked(data: bytes) -> bytes:
    """The content, to just past the limit. Servers sometimes gzip a .gz file again."""
    for _ in range(2):
        if data.startswith(_GZIP) and len(data) <= MAX_BYTES:
            data = gunzip(data, MAX_BYTES)
    return data


def _read_other(data: bytes, base_url: str | None, source: Source, content_type: str | None) -> Document:
    head = data[:4096].decode("utf-8-sig", "replace").lstrip()
    if not head:
        return Document("unknown", problem="the file is empty")
    if head.startswith(("<", "{", "[")) and len(data) > MAX_TREE_BYTES:
        return Document("unknown", problem=f"HTML or JSON larger than {MAX_TREE_BYTES:,} bytes")
    if head.startswith("<"):
        # The byte order mark keeps the parser from taking the page's own word for its charset.
        page = as_page(data, content_type)
        return read_html(
            BOM_UTF8 + (page.encode("utf-8", "replace") if isinstance(page, str) else page), base_url, source
        )
    if head.startswith(("{", "[")):
        return _read_json(data, base_url, source)
    text = data.decode("utf-8-sig", "replace")
    if _ROBOTS_LINE.search(head):
        return document("robots", list(Protego.parse(text[:MAX_ROBOTS_BYTES]).sitemaps), base_url)
    if "\x00" in head or not re.search(r"^[ \t]*https?://", head, re.IGNORECASE | re.MULTILINE):
        return Document("unknown", problem="not a sitemap, feed or listing, or not UTF-8 text")
    lines = [line[0] for line in islice(_LINE.finditer(text), MAX_ENTRIES + 1)]
    # No base URL: the protocol asks for full URLs, and any stray line would pass for a relative one.
    found = document("text", [_AFTER_THE_URL.sub("", line) for line in lines[:MAX_ENTRIES] if line[0] != "#"], None)
    return found.failing(f"more than {MAX_ENTRIES:,} entries in one file" if len(lines) > MAX_ENTRIES else None)


def _read_json(data: bytes, base_url: str | None, source: Source) -> Document:
    try:
        page = json.loads(data, strict=False)
    except ValueError as error:
        return Document("unknown", problem=f"the JSON is broken: {error}")
    if source.items is not None:
        return read_json(page, base_url, source)
    if not (
        isinstance(page, dict) and "jsonfeed.org" in str(page.get("version")) and isinstance(page.get("items"), list)
    ):
        return Document("unknown", problem="JSON that is not a JSON Feed; for a listing, set items")
    items = [item for item in page["items"][:MAX_ENTRIES] if isinstance(item, dict)]
    links = [_string(item, "url") or _permalink(_string(item, "id")) for item in items]
    dates = [_string(item, "date_modified") or _string(item, "date_published") for item in items]
    return document("jsonfeed", links, base_url, dates)


def _string(item: dict[str, Any], name: str) -> str | None:
    return value.encode(errors="replace").decode() if isinstance(value := item.get(name), str) else None


def _permalink(name: str | None) -> str | None:
    return name if name and name.startswith(("http://", "https://")) else None
