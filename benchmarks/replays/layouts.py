"""The ways in which a repository holds a site's pages, and the history that its commits then make."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from typing import Any, NamedTuple, Protocol
from urllib.parse import quote, unquote, urlsplit

import polars as pl

from recrawl.content.html import parse_html, words
from recrawl.errors import RecrawlError
from recrawl.settings.sources import Source
from recrawl.sources.parse import parse
from replays.git import Files, Repository
from replays.history import SCHEMAS, History

Read = Callable[[str], bytes]


class Page(NamedTuple):
    page_type: str
    content: object  # two versions differ where this does
    blob: str | None = None  # that gives its size
    lastmod: str | None = None


Updates = dict[str, Page | None]  # by URL, with None for a page that went


class Layout(Protocol):
    def updates(self, steps: Iterable[Files], read: Read) -> Iterator[Updates]:
        """What each commit did to the pages."""


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")


def section(path: str) -> str:
    return slug(path.partition("/")[0]) if "/" in path else "top"


@dataclass(frozen=True)
class FilePerPage:
    """A page changes when its file does. The pattern has a group `path`, and `host` if none is given."""

    pattern: str
    host: str = ""
    page_type: Callable[[str], str] = section

    def updates(self, steps: Iterable[Files], read: Read) -> Iterator[Updates]:
        for files in steps:
            found: Updates = {}
            # Deletions come first, so that a page whose file moved is still there.
            for path, blob in sorted(files.items(), key=lambda file: file[1] is not None):
                if match := re.fullmatch(self.pattern, path):
                    host = self.host or slug(match["host"])
                    page = Page(self.page_type(match["path"]), blob, blob) if blob else None
                    found[f"https://{host}.example/{quote(match['path'])}"] = page
            yield found


@dataclass(frozen=True)
class RecordPerPage:
    """One JSON file holds a poll of all pages. A poll that is missing, broken or empty is passed over."""

    path: str
    pages: Callable[[Any], dict[str, Page]]

    def updates(self, steps: Iterable[Files], read: Read) -> Iterator[Updates]:
        last: dict[str, Page] = {}
        for files in steps:
            try:
                now = self.pages(json.loads(read(blob))) if (blob := files.get(self.path)) else {}
            except ValueError:
                now = {}
            yield _difference(last, now) if now else {}
            last = now or last


@dataclass(frozen=True)
class BuiltSite:
    """Each commit is a deploy. The pages are those of its sitemap, and change when their main text does."""

    sitemap: str
    host: str
    main: str = "body"
    furniture: str = "nav, header, footer, aside"

    def updates(self, steps: Iterable[Files], read: Read) -> Iterator[Updates]:
        root, tree, last = self.sitemap[: self.sitemap.rfind("/") + 1], {}, {}
        entries, text = cache(lambda blob: self._entries(read(blob))), cache(lambda blob: self.text(read(blob)))
        for files in steps:
            tree |= {path.removeprefix(root): blob for path, blob in files.items() if path.startswith(root)}
            listed = entries(blob) if (blob := tree.get(self.sitemap.removeprefix(root))) else {}
            now = {
                f"https://{self.host}.example/{path}": Page(section(path), text(blob), blob, lastmod)
                for path, blob, lastmod in _served(listed, tree)
            }
            yield _difference(last, now) if now else {}
            last = now or last

    def _entries(self, data: bytes) -> dict[str, str | None]:
        found = parse(data, None, Source(url=self.sitemap))
        if found.kind == "sitemapindex":
            raise RecrawlError(f"{self.sitemap} is an index: name one of the sitemaps that it lists")
        rows = found.entries.select("url", "lastmod").iter_rows() if found.complete else ()
        return {urlsplit(url).path[1:]: lastmod and lastmod.isoformat() for url, lastmod in rows}

    def text(self, data: bytes) -> int:
        page = parse_html(data)
        for node in reversed(page.css(f"script, style, {self.furniture}")):
            node.decompose()
        return hash(words(page.css_first(self.main) or page.root))


def _served(listed: dict[str, str | None], tree: Files) -> list[tuple[str, str, str | None]]:
    """The listed paths that have a file. A site may be served from under a folder or two that its files lack."""

    def under(depth: int) -> Iterator[tuple[str, str, str | None]]:
        for whole, lastmod in listed.items():
            name = unquote(path := whole.split("/", depth)[-1])
            files = (name, f"{name}.html", f"{name.rstrip('/')}/index.html".lstrip("/"))
            if blob := next(filter(None, map(tree.get, files)), None):
                yield path, blob, lastmod

    return max((list(under(depth)) for depth in range(3)), key=lambda pages: len({path for path, *_ in pages}))


def _difference(last: dict[str, Page], now: dict[str, Page]) -> Updates:
    return dict.fromkeys(last.keys() - now.keys()) | {url: page for url, page in now.items() if page != last.get(url)}


def build(
    name: str, repository: Repository, layout: Layout, revision: str, days: int, end: datetime | None = None
) -> History:
    """The days before `end`, by default the midnight before the last commit. A page that comes back never went."""
    times = repository.commits(revision)
    commits = list(times)
    end = end or _midnight(times[commits[-1]])
    start = max(end - timedelta(days=days), _midnight(times[commits[0]]) + timedelta(days=1))
    before = [commit for commit in commits if times[commit] <= start]
    walked = [before[-1], *(commit for commit in commits if start < times[commit] <= end)]

    latest: dict[str, Page] = {}
    born, gone, changes, entries = {}, {}, [], []
    with repository.reader() as read:
        for commit, updates in zip(walked, layout.updates(repository.steps(walked), read), strict=True):
            at = max(times[commit], start)
            for url, page in updates.items():
                old = latest.get(url)
                if page:
                    if old and old.content != page.content:
                        changes.append((url, at))
                    if gone.pop(url, None) or not old or old.lastmod != page.lastmod:
                        entries.append((url, at, page.lastmod, True))
                    latest[url], born[url] = page, born.get(url, at)
                elif old:
                    gone[url] = at
                    entries.append((url, at, None, False))
    if not latest:
        raise RecrawlError(f"{name} has no such pages between {start:%Y-%m-%d} and {end:%Y-%m-%d}")
    sizes = repository.sizes([page.blob for page in latest.values() if page.blob])
    pages = [(url, page.page_type, born[url], gone.get(url), sizes.get(page.blob)) for url, page in latest.items()]
    rows = {"pages": pages, "changes": changes} | ({"sitemap": entries} if isinstance(layout, BuiltSite) else {})
    tables = {table: pl.DataFrame(each, SCHEMAS[table], orient="row") for table, each in rows.items()}
    tables = {table: frame.sort("url", maintain_order=True) for table, frame in tables.items()}
    return History(name, start, end, {"commit": commits[-1]}, **tables)


def _midnight(time: datetime) -> datetime:
    return time.replace(hour=0, minute=0, second=0)
