"""Write an ingest's parts on other threads, while its next rows are read."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from threading import Semaphore

import polars as pl

from recrawl.store.addresses import AddressBook
from recrawl.store.home import Change
from recrawl.store.parts import Part, write_part
from recrawl.tables import null
from recrawl.transforms.history.state import key_order


class Writer:
    """No more parts pile up than it has `threads`."""

    def __init__(self, change: Change, pool: ThreadPoolExecutor, threads: int) -> None:
        self._change, self._pool, self._room = change, pool, Semaphore(threads)
        self._pending: list[Future[Part]] = []
        self._book: AddressBook | None = None

    def write(self, table: str, rows: pl.DataFrame) -> None:
        if table != "fetches":
            self._start(table, lambda: rows)
            return
        order = key_order(rows["key"].to_numpy())
        self._book, new = (self._book or AddressBook.of(self._change.parts)).entering(rows, order)
        if new.height:
            self.write("addresses", new)
        rows = rows.with_columns(null("url", pl.String()))
        self._start(table, lambda: rows.rechunk()[order])

    def _start(self, table: str, rows: Callable[[], pl.DataFrame]) -> None:
        self._room.acquire()
        self._pending.append(self._pool.submit(lambda: write_part(self._change.root, table, rows())))
        self._pending[-1].add_done_callback(lambda _: self._room.release())

    @contextmanager
    def all_or_none(self) -> Iterator[Callable[[str, pl.DataFrame], None]]:
        before = list(self._pending), self._book
        try:
            yield self.write
        except BaseException:
            self._pending, self._book = before
            raise

    def written(self) -> list[Part]:
        """The parts since the last call. They must be in the change before more are written."""
        pending, self._pending, self._book = self._pending, [], None
        return [each.result() for each in pending]
