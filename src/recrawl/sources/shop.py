"""Read the pages that one pattern matches, a listing at a time."""

from collections import deque
from collections.abc import Awaitable, Callable, Collection
from time import monotonic

from recrawl.settings.sources import Source
from recrawl.sources.reading import Reading, mark_ends
from recrawl.sources.remote import MAX_FAILURES


class Shop:
    """`read` reads one page. `waiting` are the pages that are not to be read even if another links to them."""

    def __init__(self, block: Source, read: Callable[[Source], Awaitable[Reading]], waiting: Collection[str]) -> None:
        self._block, self._read, self._waiting = block, read, waiting
        self._pages = self._failures = 0
        self.stopped: str | None = None

    async def read_listing(self, due: list[str]) -> list[Reading]:
        """The pages that are due, and those that they lead to."""
        readings: list[Reading] = []
        queue, asked = deque(due), set(due)
        items: set[int] = set()
        deadline = monotonic() + self._block.max_time.total_seconds()
        while queue and self._may_go_on():
            self._pages += 1
            readings.append(page := await self._read(self._block.page(queue.popleft())))
            self._failures = 0 if page.entries or page.blank else self._failures + 1
            # Some sites link on for ever, and show their last page again.
            if page.next_page and items.issuperset(page.keys):
                page.next_page = None
            items.update(page.keys)
            if (link := page.next_page) and link not in asked and link not in self._waiting:
                asked.add(link)
                queue.appendleft(link)
            if queue and monotonic() > deadline:
                page.problems.append("its listing was not read in time; max_time allows longer")
                break
        if queue and readings and self.stopped:
            readings[-1].problems.append("the pages after it were not read")
        mark_ends(readings)
        return readings

    def _may_go_on(self) -> bool:
        if self._failures >= MAX_FAILURES:
            self.stopped = f"gave up after {MAX_FAILURES} pages in a row had failed"
        elif self._pages >= self._block.max_files:
            self.stopped = f"more than {self._block.max_files:,} pages; max_files allows more"
        return self.stopped is None
