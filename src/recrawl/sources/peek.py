"""Look at one file of a source, without a home."""

import asyncio
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from recrawl.errors import RecrawlError
from recrawl.readers.files import LogFile
from recrawl.settings import Settings
from recrawl.settings.sources import Source
from recrawl.sources.document import MAX_BYTES, Document, document
from recrawl.sources.parse import parse, parse_file
from recrawl.web.client import Client


def peek(source: Source, settings: Settings) -> Document:
    """What the source's first file holds. Nothing that it links to is read."""
    if not source.is_local:
        found = asyncio.run(_download(source, settings))
    elif Path(source.url).is_file() or Path(source.url).is_fifo():
        found = parse_file(LogFile(source.url, stamp=""), source.base(), source)
    else:
        raise RecrawlError(f"{source.url}: no such file; a URL starts with https://")
    if found.kind == "listing" and found.complete and found.entries.is_empty():
        return found.failing(f"items ({source.items}) matches nothing")
    empty = [f"the field {name!r} matches nothing in any item" for name, count in found.filled.items() if not count]
    return replace(found, warnings=(*found.warnings, *empty))


async def _download(source: Source, settings: Settings) -> Document:
    async with Client(settings.http, settings.for_host) as client:
        if source.is_root:
            sitemaps, reply = await client.sitemaps(source.page_url())
            if not reply.error:
                return document("robots", sitemaps or [f"{source.folder}sitemap.xml"], None)
        elif (reply := await client.get(source.page_url(), max_bytes=MAX_BYTES)).ok:
            return parse(reply.body, source.base() or reply.url, source, reply.content_type)
    if reply.failure in ("too_large", "body"):
        return Document("unknown", problem=reply.problem)
    raise RecrawlError(f"{source.url}: {reply.problem}")


def as_json(found: Document) -> dict[str, Any]:
    entries = [
        {
            "url": url,
            "lastmod": lastmod and lastmod.isoformat().replace("+00:00", "Z"),
            **({} if summary is None else {"fields": json.loads(summary, parse_constant=str)}),
        }
        for url, lastmod, summary in found.entries.select("url", "lastmod", "summary").iter_rows()
    ]
    return {
        "kind": found.kind,
        "complete": found.complete,
        "problem": found.problem,
        "next": found.next_url,
        "entries": entries,
    }
