"""Where each result is written the moment that it comes, so that a killed fetcher loses and repeats nothing."""

import json
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from itertools import chain, islice
from typing import Any

import polars as pl

from recrawl.errors import TransientError
from recrawl.settings.logs import Ingest
from recrawl.storage.appending import lines_at
from recrawl.storage.faults import reaching
from recrawl.storage.locks import HeldError, locked
from recrawl.storage.places import Place, save
from recrawl.store.home import Home
from recrawl.tables import COPY_COLUMN, FETCHES, LINKS_COLUMN, OF_THE_BODY

log = logging.getLogger("recrawl")

_PATH = "fetching/journal.jsonl"
_BATCH_ROWS, _BATCH_CHARS = 100_000, 32_000_000
_PLANS_REMEMBERED = 100
_AS_WRITTEN = dict(FETCHES) | {"fetched_at": pl.String(), **OF_THE_BODY}


class Journal:
    """A line of JSON per visit: its log `rows`, and what it `spent` of its plan.

    Once the rows are in the record, one line of totals takes the place of all.
    """

    def __init__(self, home: Home, path: Place) -> None:
        self._home, self._lines = home, lines_at(path)
        self.spent: Counter[str] = Counter()

    def append(self, rows: list[dict[str, Any]], spent: dict[str, float]) -> None:
        self._lines.append(json.dumps({"rows": rows, "spent": spent}).encode())

    def settle(self) -> None:
        """Move the rows into the record. After a kill half-way they are offered again, which adds nothing."""
        # Here, since every plan looks for a journal and few find one.
        from recrawl.fetcher.bodies import Bodies
        from recrawl.ingest.inputs import ingest_batches
        from recrawl.readers.conform import conform

        self.spent = Counter()
        batches = (conform(rows, "fetches", Ingest()) for rows in self._frames())
        if (first := next(batches, None)) is None:
            return
        ingest_batches(self._home, "recrawl fetch", chain([first], batches))
        Bodies(self._home.root / "bodies").settle(self._home.parts)
        totals = {"rows": [], "spent": dict(list(self.spent.items())[-_PLANS_REMEMBERED:])}
        self._lines.replace(json.dumps(totals).encode())

    def _frames(self) -> Iterator[pl.DataFrame]:
        rows = self._rows()
        while batch := list(_some(rows)):
            yield pl.DataFrame(batch, schema=_AS_WRITTEN)

    def _rows(self) -> Iterator[dict[str, Any]]:
        for entry in self._entries():
            self.spent.update(entry["spent"])
            yield from entry["rows"]

    def _entries(self) -> Iterator[dict[str, Any]]:
        for line in self._lines.read():
            with suppress(ValueError):
                yield json.loads(line)


def _some(rows: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    chars = 0
    for row in islice(rows, _BATCH_ROWS):
        yield row
        if (chars := chars + sum(len(row.get(name) or "") for name in (COPY_COLUMN, LINKS_COLUMN))) > _BATCH_CHARS:
            return


@contextmanager
def open_journal(home: Home) -> Iterator[Journal]:
    """The home's journal, for one fetcher at a time. It is settled before the block and, come what may, after it."""
    path = home.root / _PATH
    with _alone(home), reaching(home.root):
        if not path.exists():
            save(path, b"")
        journal = Journal(home, path)
        journal.settle()
        try:
            yield journal
        finally:
            try:
                journal.settle()
            except TransientError as error:
                raise TransientError(f"{error}. The results are safe: the next plan or fetch takes them in") from None


def take_in_journal(home: Home) -> None:
    """Put what a killed fetcher left into the record, or a plan would ask for those pages again."""
    if not (path := home.root / _PATH).exists():
        return
    with ExitStack() as held:
        try:
            held.enter_context(_alone(home))
        except HeldError:
            log.warning("a fetch is still running: its results are not in this plan")
        else:
            Journal(home, path).settle()


def _alone(home: Home) -> AbstractContextManager[object]:
    return locked((home.root / _PATH).with_name("lock"), f"another `recrawl fetch` is running on {home.root}, in")
