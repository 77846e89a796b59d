"""The revisit rules of other crawlers, held to a budget: new pages first, then the most overdue.

Nutch and StormCrawler fetch whatever is due, at any cost. Under a budget, "most overdue" can mean the longest past its
due time or the most intervals since its visit, and a first interval has to be chosen. `VARIANTS` lists the ways.
"""

from collections.abc import Callable
from datetime import timedelta
from functools import partial

import numpy as np
import polars as pl

from recrawl.backtest.replay import NO_COPY, Answers, Crawler, News
from recrawl.budget import Budget
from recrawl.tables import SIGNALS
from recrawl.transforms.model.spans import Flags, Floats, Ints
from recrawl.transforms.runs import as_before

MINUTE, HOUR, DAY = 1 / 1440, 1 / 24, 1.0


class RoundRobin:
    """The oldest copy first, which is what a fixed interval comes to. Times are in days."""

    def __init__(self, size: int, cycle: timedelta, first_wait: float = DAY, by_due_time: bool = True) -> None:
        self.cycle_days, self.by_due_time = cycle / timedelta(days=1), by_due_time
        self.now = -self.cycle_days
        self.wanted = np.zeros(size, dtype=bool)
        self.visited_at, self.wait = np.full(size, -np.inf), np.full(size, first_wait)

    def hear(self, news: News) -> None:
        self.now += self.cycle_days
        self.wanted[news.arrived], self.wanted[news.dropped] = True, False

    def read(self, budget: Budget) -> list[str]:
        return []

    def see(self, signals: pl.DataFrame) -> None:
        """Ignore the signals: this rule goes by age alone."""

    def choose(self, budget: Budget) -> tuple[Ints, Flags]:
        pages = np.flatnonzero(self.wanted)
        age, wait = self.now - self.visited_at[pages], np.maximum(self.wait[pages], self.cycle_days)
        overdue = age - wait if self.by_due_time else age / wait
        return pages[np.argsort(-overdue, kind="stable")], np.ones(len(pages), dtype=bool)

    def learn(self, answers: Answers) -> None:
        self.adapt(answers.pages[answers.revisit], answers.changed[answers.revisit])
        self.visited_at[answers.pages] = self.now
        self.wanted[answers.pages[answers.version == NO_COPY]] = False

    def adapt(self, pages: Ints, changed: Flags) -> None:
        """Set the wait of pages that have just been compared with their copies."""


class WhenMoved(RoundRobin):
    """Fetch a page when its listing or its lastmod has moved, and go round those that no source tells of."""

    def __init__(self, size: int, cycle: timedelta) -> None:
        super().__init__(size, cycle)
        self.moved, self.covered = np.zeros((2, size), dtype=bool)
        self.known = pl.DataFrame(schema={"page": pl.Int64, "url": pl.String})
        self.shown = SIGNALS.to_frame()

    def hear(self, news: News) -> None:
        super().hear(news)
        if len(news.arrived):
            self.known = pl.concat([self.known, news.facts.select(page=news.arrived, url="url")])

    def see(self, signals: pl.DataFrame) -> None:
        pair, values = ("url", "source"), ("lastmod", "summary_hash", "present")
        rows = pl.concat([self.shown, signals.with_columns(pl.col("present").fill_null(True))])
        rows = rows.sort(*pair, "seen_at", maintain_order=True)
        self.shown = rows.unique(pair, keep="last")
        self.note(self._pages(rows.filter(as_before(*pair), ~as_before(*values))))
        self.covered[:] = False
        self.covered[
            self._pages(self.shown.filter("present", pl.coalesce("summary_hash", "lastmod").is_not_null()))
        ] = True

    def note(self, moved: Ints) -> None:
        self.moved[moved] = True

    def choose(self, budget: Budget) -> tuple[Ints, Flags]:
        pages, conditional = super().choose(budget)
        urgent = self.moved[pages] | np.isinf(self.visited_at[pages])
        pages = np.r_[pages[urgent], pages[~urgent & ~self.covered[pages]]]
        return pages, conditional[: len(pages)]

    def learn(self, answers: Answers) -> None:
        super().learn(answers)
        self.moved[answers.pages] = False

    def _pages(self, signals: pl.DataFrame) -> Ints:
        return self.known.join(signals, on="url", how="semi")["page"].to_numpy()


class Nutch(RoundRobin):
    """Apache Nutch's AdaptiveFetchSchedule, with the values of nutch-default.xml.

    The interval shrinks by a fifth on a change and grows by two fifths otherwise, and is at least the time since the
    last change. The next visit is brought forward by three tenths of that time. An interval that passes 90 days is
    cut to nine tenths of that, and the page's history is forgotten.
    """

    SHRINK, GROW, SYNC, LONGEST = 0.2, 0.4, 0.3, 90 * DAY

    def __init__(self, size: int, cycle: timedelta, first_wait: float, by_due_time: bool) -> None:
        super().__init__(size, cycle, first_wait, by_due_time)
        self.interval: Floats = self.wait.copy()
        self.modified_at = np.full(size, np.inf)

    def adapt(self, pages: Ints, changed: Flags) -> None:
        modified_at = np.where(changed, self.now, np.minimum(self.modified_at[pages], self.visited_at[pages]))
        unmodified = self.now - modified_at
        interval = self.interval[pages] * np.where(changed, 1 - self.SHRINK, 1 + self.GROW)
        interval = np.maximum(interval, np.maximum(unmodified, MINUTE))
        too_long = interval > self.LONGEST
        self.wait[pages] = np.minimum(interval - self.SYNC * unmodified, self.LONGEST)
        self.interval[pages] = np.where(too_long, 0.9 * self.LONGEST, interval)
        self.modified_at[pages] = np.where(too_long, self.now, modified_at)


class StormCrawler(RoundRobin):
    """Apache StormCrawler's AdaptiveScheduler, with its defaults.

    A change takes the interval half of the way down to an hour. No change adds half to it, up to two weeks.
    """

    SHRINK, GROW, SHORTEST, LONGEST = 0.5, 0.5, HOUR, 14 * DAY

    def adapt(self, pages: Ints, changed: Flags) -> None:
        wait = self.wait[pages]
        shorter, longer = wait - self.SHRINK * (wait - self.SHORTEST), np.minimum(wait * (1 + self.GROW), self.LONGEST)
        self.wait[pages] = np.where(changed, shorter, longer)


ROUND_ROBIN, WHEN_MOVED = "round-robin", "when-moved"
VARIANTS: dict[str, list[Callable[[int, timedelta], Crawler]]] = {
    ROUND_ROBIN: [RoundRobin],
    WHEN_MOVED: [WhenMoved],
    "nutch": [partial(Nutch, first_wait=wait, by_due_time=due) for wait in (DAY, 30 * DAY) for due in (True, False)],
    "stormcrawler": [partial(StormCrawler, by_due_time=due) for due in (True, False)],
}
