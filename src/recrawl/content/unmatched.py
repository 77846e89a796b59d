"""Selectors that found nothing on any page of a run. With one, a change would go unseen, or noise would count."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from recrawl.errors import suggest
from recrawl.settings.fetching import Fetch
from recrawl.words import counted

MATCHED = "matched"  # where a row has its reading's `matched`, until it is noted
_ENOUGH_PAGES = 5  # fewer may all lack a field by chance, such as a sale price
_TYPES_SHOWN = 10


@dataclass
class Unmatched:
    """`setting` is what the user knows `fetch.extract` as."""

    setting: str = "fetch.extract"
    types: set[str] = field(default_factory=set)
    _pages: Counter[str] = field(default_factory=Counter)
    _missing: dict[str, set[str]] = field(default_factory=dict)

    def note(self, fetch: Fetch, page_type: str | None, row: dict[str, Any]) -> None:
        """Take in the last row of a visit, before it is logged."""
        matched = row.pop(MATCHED, ())
        self.types |= {page_type} if page_type else set()
        if (fields := fetch.fields_for(page_type)) and row.get("extractor"):
            setting = f"{self.setting}.{page_type if page_type in fetch.extract else '*'}"
            self.note_fields(setting, (*fields.css, *fields.jmespath), row)
            if row.get("content_hash"):
                self._count(f"{setting}.ignore", fields.ignore, matched)
                self._count(f"{setting}.watch", fields.watch, matched)

    def note_fields(self, setting: str, names: Iterable[str], row: dict[str, Any]) -> None:
        found = json.loads(row["fields"] or "{}")
        self._count(setting, names, (name for name, value in found.items() if value is not None))

    def _count(self, setting: str, names: Iterable[str], found: Iterable[str]) -> None:
        self._pages[setting] += 1
        self._missing.setdefault(setting, set(names)).difference_update(found)

    def warnings(self, fetch: Fetch) -> Iterator[str]:
        yield from self.unused_types(self.setting, fetch.extract)
        yield from self.selectors()

    def selectors(self) -> Iterator[str]:
        for setting, missing in self._missing.items():
            if (pages := self._pages[setting]) >= _ENOUGH_PAGES:
                yield from (f"{setting}: {name!r} is in none of {counted(pages, 'page')}" for name in sorted(missing))

    def unused_types(self, setting: str, named: Collection[str]) -> list[str]:
        """A type that no visit has is a likely slip if other visits had a type that is not named."""
        others = sorted(self.types - set(named))
        unused = [name for name in named if others and name not in {"*", *self.types}]
        return [
            f"{setting}.{name}: no visit has this page type;"
            f" {suggest(name, [each for each in others if name in each][:1] or others[:_TYPES_SHOWN])}"
            for name in unused
        ]
