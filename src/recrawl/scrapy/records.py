"""A spider's items as the record of their page. The page's rows are held back until the spider is done with it."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import Any
from uuid import uuid4

from itemadapter import ItemAdapter
from scrapy import Request

from recrawl.content.reading import hash_items
from recrawl.content.unmatched import Unmatched
from recrawl.fetcher.log_rows import Row
from recrawl.scrapy.options import Options
from recrawl.transforms.history.rules import pattern_regex

# In a request's meta, the key of the held page that it fetched, or that it is a part of.
PAGE, PART_OF = "_recrawl_page", "_recrawl_part_of"
LONGEST_WAIT_SECONDS = 600  # for a response that Scrapy may have dropped, which it tells nobody


@dataclass
class _Held:
    rows: list[Row]
    since: float = field(default_factory=monotonic)
    items: list[dict[str, Any]] = field(default_factory=list)
    unparsed: int = 1  # responses: the page's own, and those of its parts


class Records:
    def __init__(self, options: Options, unmatched: Unmatched, write: Callable[[list[Row]], None]) -> None:
        self._names, self._unmatched, self._write = options.fields, unmatched, write
        self._parts = {pattern: re.compile(pattern_regex(pattern)) for pattern in options.parts}
        self._held: dict[str, _Held] = {}
        self._parts_met: set[str] = set()
        self._any_held = False

    def hold(self, request: Request, rows: list[Row]) -> None:
        request.meta[PAGE] = key = uuid4().hex
        self._held[key], self._any_held = _Held(rows), True
        while self._held[oldest := next(iter(self._held))].since < monotonic() - LONGEST_WAIT_SECONDS:
            self._release(oldest, "the spider did not finish the page")

    def is_part(self, request: Request) -> bool:
        return request.meta.get(PART_OF) in self._held

    def charge(self, part: Request, size: int, credits: float | None) -> None:
        """Add the bytes and credits of a further request (RECRAWL_PARTS) to its page's row."""
        row = self._held[part.meta[PART_OF]].rows[-1]
        row["bytes"] += size
        if credits is not None:
            row["credits"] = (row["credits"] or 0) + credits

    def add_request(self, parent: Request, request: Request, url: str) -> bool:
        """Whether a request from a callback matches RECRAWL_PARTS. If so, the page's row waits for its items."""
        patterns = {pattern for pattern, regex in self._parts.items() if regex.match(url)}
        self._parts_met |= patterns
        for copied in (PAGE, PART_OF):
            request.meta.pop(copied, None)
        if patterns and (key := _key(parent)) in self._held:
            request.meta[PART_OF] = key
            self._held[key].unparsed += 1
        return bool(patterns)

    def add_item(self, parent: Request, item: object) -> None:
        if (held := self._held.get(_key(parent))) and ItemAdapter.is_item(item):
            values = ItemAdapter(item)
            # A copy, since pipelines change an item in place.
            held.items.append(json.loads(json.dumps({name: values.get(name) for name in self._names}, default=_plain)))

    def parsed(self, request: Request) -> None:
        if held := self._held.get(key := _key(request)):
            held.unparsed -= 1
            if not held.unparsed:
                self._release(key, None)

    def failed(self, request: Request, problem: str) -> None:
        """Log the page with no hash, since a hash of only some of its items would look like a change."""
        if (key := _key(request)) in self._held:
            self._release(key, problem)

    def close(self) -> None:
        for key in list(self._held):
            self._release(key, "the spider did not finish the page")

    def warnings(self) -> list[str]:
        unmet = [pattern for pattern in self._parts if self._any_held and pattern not in self._parts_met]
        return [f"RECRAWL_PARTS: the spider made no request that matches {pattern!r}" for pattern in unmet]

    def _release(self, key: str, problem: str | None) -> None:
        held = self._held.pop(key)
        row = held.rows[-1]
        record, fields = hash_items(row["url"], self._names, [] if problem else held.items)
        row |= record._asdict() | {"fields": fields} | ({"error": f"extraction failed: {problem}"} if problem else {})
        self._unmatched.note_fields("RECRAWL_FIELDS", self._names, row)
        self._write(held.rows)


def _key(request: Request) -> str:
    return str(request.meta.get(PAGE) or request.meta.get(PART_OF))


def _plain(value: object) -> object:
    """Convert a value that JSON cannot hold, in a way that gives the same hash in every process."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return ItemAdapter(value).asdict() if ItemAdapter.is_item(value) else str(value)
