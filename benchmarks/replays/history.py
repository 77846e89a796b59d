"""When each page of a site appeared, changed and went.

A history is a folder, and has its name. Times are in UTC, and `SCHEMAS` has each file's columns.

- `about.json` has `window_start` and `window_end`, as ISO 8601 midnights, and `source_repo`, `commit` and `licence`.
- `pages.parquet` has a row for each page, whose `gone_at` and `size_bytes` may be null.
- `changes.parquet` has a row for each change.
- `sitemap.parquet` and `log.parquet` are there if the site had a sitemap, or a crawler logged it.
"""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import polars as pl

from recrawl.errors import RecrawlError
from recrawl.tables import TIME, schema_of

HEADERS = ("etag", "last_modified", "cache_control", "content_type", "retry_after", "age")
SCHEMAS = {
    "pages": schema_of(
        {"url": pl.String, "page_type": pl.String, "born_at": TIME, "gone_at": TIME, "size_bytes": pl.Int64}
    ),
    "changes": schema_of({"url": pl.String, "changed_at": TIME}),
    "sitemap": schema_of({"url": pl.String, "at": TIME, "lastmod": pl.String, "present": pl.Boolean}),
    "log": schema_of(
        {"url": pl.String, "fetched_at": TIME, "status": pl.Int16}
        | dict.fromkeys(("content_hash", "error", *HEADERS), pl.String)
    ),
}


@dataclass(frozen=True)
class History:
    name: str
    start: datetime
    end: datetime
    about: dict[str, Any]  # its source_repo, commit and licence
    pages: pl.DataFrame
    changes: pl.DataFrame
    sitemap: pl.DataFrame | None = None  # a row for each time that a page's entry differed from its last
    log: pl.DataFrame | None = None  # a real crawler's fetch of each page on each day

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            about = json.loads((folder / "about.json").read_text(encoding="utf-8"))
            start, end = (_in_utc(about.pop(key)) for key in ("window_start", "window_end"))
            tables = {
                name: pl.read_parquet(folder / f"{name}.parquet", columns=schema.names(), glob=False).cast(schema)
                for name, schema in SCHEMAS.items()
                if name in ("pages", "changes") or (folder / f"{name}.parquet").exists()
            }
        except (OSError, ValueError, TypeError, KeyError, pl.exceptions.PolarsError) as error:
            raise RecrawlError(f"{folder} is not a history: {error!r}") from error
        urls = tables["pages"]["url"]
        if urls.is_duplicated().any() or tables["pages"]["born_at"].has_nulls():
            raise RecrawlError(f"{folder}: pages.parquet must have each URL once, with its born_at")
        if not tables["changes"]["url"].is_in(urls.implode()).all() or tables["changes"]["changed_at"].has_nulls():
            raise RecrawlError(f"{folder}: each row of changes.parquet needs a URL of pages.parquet, and a time")
        return cls(folder.name, start, end, about, **tables)

    def write(self, folder: Path) -> None:
        """`about.json` comes last, so a folder that has one is whole."""
        folder.mkdir(parents=True, exist_ok=True)
        for name in SCHEMAS:
            if (table := getattr(self, name)) is not None:
                table.write_parquet(folder / f"{name}.parquet")
        window = {"window_start": self.start.isoformat(), "window_end": self.end.isoformat()}
        (folder / "about.json").write_text(json.dumps(self.about | window, indent=2), encoding="utf-8")


def read_all(folder: Path) -> list[History]:
    """The histories at any depth in a folder, by name."""
    found = sorted((about.parent for about in folder.resolve().rglob("about.json")), key=lambda each: each.name)
    if not found:
        raise RecrawlError(f"{folder} holds no history: there is no about.json in it")
    return [History.read(each) for each in found]


def _in_utc(written: str) -> datetime:
    time = datetime.fromisoformat(written)
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
