"""One read of a source: the files that it took, what went wrong, and the rows that follow from it."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from hashlib import sha256
from itertools import chain

import polars as pl

from recrawl.readers.values.fields import from_values
from recrawl.secrets import hidden
from recrawl.settings.sources import Source
from recrawl.sources import feeds
from recrawl.sources.cache import Cache
from recrawl.sources.document import INDEXES, Document
from recrawl.sources.paging import is_sibling, listing_of, place_of, regex_of
from recrawl.storage.places import Place
from recrawl.tables import READS, TIME, Batch
from recrawl.transforms.history.thinning import FEEDS, UNMAPPED
from recrawl.transforms.history.urls import canonical, identify

MAX_DEPTH = 5  # of indexes within indexes. The protocol allows one, and real sites have two or three.
USUAL_SHARE = 0.9  # a field that so many of a listing's items had cannot vanish unless its selector has broken
SHOWN_WARNINGS = 3  # of one source
SHOWN_COMPLAINTS = 50  # of all


class LimitError(Exception):
    """The read stops here."""


class Reading:
    """Files are added as they are read. Their entries stay in the cache until `batches` hands them on.

    `blocks` are all the sources in the settings, whose patterns may claim the children of an index.
    """

    def __init__(self, source: Source, cache: Cache, blocks: Sequence[Source] = ()) -> None:
        self.source, self.cache = source, cache
        self._patterns = [regex_of(block) for block in blocks if block.match and not block.items]
        self.apart: list[pl.DataFrame] = []  # the children that are sources of their own
        self.strays = False  # it was given more files than it links to
        self.requests = self.bytes = self.files = 0
        self.problems: list[str] = []
        self.warnings: list[str] = []
        self.paths: list[Place] = []
        self._parts: list[Place] = []
        self._kinds: list[str] = []
        self._filled: Counter[str] = Counter()
        self.entries = 0
        # Of a site:
        self.address: str | None = None
        self.links: list[str] = []  # that page and those that it links to, if this read looked at it
        self.found: str | None = None  # what that look found, in words
        self._listed = self._unmapped = False
        # Of a page that a pattern matched:
        self.keys: list[int] = []
        self.next_page: str | None = None  # the link to the page after it, which is a source of its own
        self.blank = False  # it answered, with no items

    @property
    def kind(self) -> str:
        """The format of the source's root, or of its feeds if it holds nothing else."""
        if self._unmapped:
            return UNMAPPED
        lists = [kind for kind in self._kinds if kind not in INDEXES]
        if lists and all(kind in FEEDS for kind in lists):
            return lists[0]
        return next((kind for kind in self._kinds if kind not in FEEDS), "unknown")

    @property
    def error(self) -> str | None:
        if len(self.problems) > 1:
            return f"{self.problems[0]} (and {len(self.problems) - 1:,} more)"
        return next(iter(self.problems), None)

    def complaints(self) -> list[str]:
        """What the user should hear of, in a few lines."""
        lines = [f"not read in full: {self.error}"] if self.error else []
        lines += self.warnings[:SHOWN_WARNINGS]
        if len(self.warnings) > SHOWN_WARNINGS:
            lines.append(f"and {len(self.warnings) - SHOWN_WARNINGS:,} more warnings")
        return [f"{self.source.url}: {line}" for line in lines]

    def expect(self, files: int) -> None:
        """Count files that are about to be read, and refuse more than the source may have."""
        self.files += files
        if self.files > self.source.max_files:
            raise LimitError(f"more than {self.source.max_files:,} files; max_files allows more")

    def fail(self, location: str, problem: str) -> None:
        self.problems.append(self._about(location, problem))

    def warn(self, location: str, warning: str) -> None:
        self.warnings.append(self._about(location, warning))

    def add(self, location: str, document: Document) -> None:
        """Take in a file, which the cache holds if it has any entries."""
        if self.source.match:
            self.keys += document.entries["key"].to_list()
            self.blank = not self.keys and (document.final or (document.complete and not document.items))
            if document.next_url and self.keys and is_sibling(self.source, document.next_url):
                self.next_page = document.next_url
        if document.problem is not None:
            self.fail(location, document.problem)
        for warning in document.warnings:
            self.warn(location, warning)
        if document.kind != "unknown":
            self._kinds.append(document.kind)
        self.paths.append(self.cache.path(location))
        if document.kind not in INDEXES and not document.entries.is_empty():
            self._parts.append(self.paths[-1])
            self.entries += len(document.entries)
            self._filled.update(document.filled)
            self._listed |= document.kind not in FEEDS

    def to_follow(self, index: Document) -> pl.DataFrame:
        """An index's children, less those that a pattern fits. The read lists those, as it would pages."""
        children = index.entries.group_by("url", maintain_order=True).max()
        fits = pl.any_horizontal(False, *map(pl.col("url").str.contains, self._patterns))
        if len(apart := children.filter(fits, pl.col("url") != self.source.url)):
            self.apart.append(apart)
            self.entries += len(apart)
        return children.join(apart, on="url", how="anti", maintain_order="left")

    def only_repeats(self, location: str) -> bool:
        """Whether a file has said nothing that the files before it had not."""
        if (own := self.cache.path(location)) not in self._parts:
            return False
        return feeds.only_repeats(_entries(own), map(_entries, self._parts[: self._parts.index(own)]))

    def close(self) -> None:
        """Judge the read as a whole. A source that shows nothing is broken, not empty."""
        if self.address and (self.links or self._kinds[1:] or not self.problems):
            self._settle_site()
        if self.entries:
            self._check_fields()
        elif not self.problems and self.kind not in FEEDS:
            items = self.source.items
            self.problems.append(f"items ({items}) matches nothing" if items else "it lists no URL")

    def _settle_site(self) -> None:
        """A site that has had a sitemap is without one only when that is gone, and not while it is broken or empty."""
        outline = self.cache.load_outline()
        broken = self.problems or any(kind not in (*INDEXES, *FEEDS) for kind in self._kinds)
        mapped = bool(self._listed or self.apart or (outline.mapped and broken))
        self._unmapped = not mapped
        if mapped != outline.mapped:
            self.cache.save_outline(replace(outline, mapped=mapped))
        if self.found:
            follows = self._unmapped if self.source.follow_links is None else self.source.follow_links
            self.found += ". Its links are followed" if follows else ""
        if self._unmapped and self.source.follow_links is False and not self.entries:
            self.problems.append("it has no sitemap, and follow_links is false")

    def end(self, problem: str | None = None) -> None:
        """Close a page that shows nothing. With no problem, it is empty or lies past the end of its listing."""
        self.problems, self._kinds = [problem] if problem else [], ["listing"]

    def batches(self, read_at: datetime) -> Iterator[Batch]:
        """The signals, a file at a time, and then the read itself."""
        keys = pl.Series(dtype=pl.UInt64)
        for entries in chain(map(_entries, self._parts), self.apart):
            keys.append(entries["key"])
            yield Batch("signals", _signals(entries, self.source, read_at))
        if self.links and self.source.follow_links is not False:
            yield Batch("links", identify(pl.Series(self.links)).with_columns(seen_at=pl.lit(read_at, TIME)))
        read = {"source": self.source.url, "read_at": read_at, "kind": self.kind, "complete": not self.problems}
        counts = {
            "entries": keys.n_unique() or int(self._unmapped),
            "unchanged": 0,
            "requests": self.requests,
            "bytes": self.bytes,
        }
        yield Batch("reads", pl.DataFrame([{**read, **counts, "error": self.error, "files": self.files}], schema=READS))

    def _check_fields(self) -> None:
        fields, outline = self.source.fields, self.cache.load_outline()
        if not fields or self.kind != "listing":
            return
        empty = [name for name in fields if not self._filled[name]]
        lost = empty if len(empty) == len(fields) else [name for name in empty if name in outline.usual_fields]
        for name in empty:
            (self.problems if name in lost else self.warnings).append(f"the field {name!r} matches nothing in any item")
        if lost:
            self._parts.clear()  # every summary would seem to have moved
        elif not self.problems:
            usual = tuple(name for name in fields if self._filled[name] >= USUAL_SHARE * self.entries)
            self.cache.save_outline(replace(outline, usual_fields=usual))

    def _about(self, location: str, text: str) -> str:
        is_root = location in (self.source.url, canonical(self.source.page_url()))
        return hidden(self.cache.masked(text if is_root else f"{location}: {text}"))


def abridged(complaints: list[str]) -> list[str]:
    more = len(complaints) - SHOWN_COMPLAINTS
    return complaints[:SHOWN_COMPLAINTS] + [f"and {more:,} more; the view `reads` has each source's error"] * (more > 0)


def mark_ends(pages: list[Reading]) -> int | None:
    """If a listing's last page with items links nowhere, give its number, and excuse the blank pages after it."""
    numbers = {page: place_of(page.source.url)[1] for page in pages}
    last = max((page for page in pages if page.entries), key=numbers.__getitem__, default=None)
    if last is None or last.next_page or last.problems:
        return None
    for page in pages:
        if page.blank and numbers[page] > numbers[last]:
            page.end()
    return numbers[last]


def mark_empty(readings: Sequence[Reading], catalog: pl.DataFrame) -> None:
    """Excuse the blank pages of a pattern's listings that show no item, where its selectors are known to work.

    A listing that has had items may be behind a captcha, so that takes a second such read, beside one that shows some.
    """
    col, pages = pl.col, [each for each in readings if each.source.match]
    if not any(each.blank and each.problems for each in pages):
        return
    shown = catalog.filter("matched", col("read_at").is_not_null())
    had_items, warned = set(shown["listing"]), set(shown.filter(col("failing_since").is_not_null())["listing"])
    working = {each.source.match for each in pages if each.entries}
    patterns = {each.source.match: each.source for each in pages}
    proven = working | {name for name, page in patterns.items() if shown["url"].str.contains(regex_of(page)).any()}
    listings: defaultdict[str, list[Reading]] = defaultdict(list)
    urls = pl.lit(pl.Series([each.source.url for each in pages]))
    for page, listing in zip(pages, pl.select(listing_of(urls)).to_series(), strict=True):
        listings[listing].append(page)
    for listing, its_pages in listings.items():
        pattern = its_pages[0].source.match
        believed = pattern in working and listing in warned if listing in had_items else pattern in proven
        if believed and all(each.blank for each in its_pages):
            for page in its_pages:
                page.end()


def _entries(part: Place) -> pl.DataFrame:
    return pl.read_parquet(part.read_bytes())


def _signals(entries: pl.DataFrame, source: Source, seen_at: datetime) -> pl.DataFrame:
    hashes = entries["summary"].map_elements(lambda text: sha256(text.encode()).hexdigest()[:16], pl.String)
    rows = entries.select("url", "key", "lastmod", seen_at=pl.lit(seen_at, TIME), source=pl.lit(source.url))
    if source.record:
        rows = rows.with_columns(
            fields=entries["summary"].map_elements(lambda text: from_values(json.loads(text)), pl.String)
        )
    return rows.with_columns(summary_hash=hashes, present=True)
