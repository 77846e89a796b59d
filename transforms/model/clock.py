"""Each busy site keeps its own clock, which runs fast on the days when its pages change and slowly on the others.

A page's hazard is its rate × the time that passed on its clock. A host's pace on a day is a weekly rhythm, corrected
by what the visits that span that day found. Each of its page types corrects that again, and the hosts that are too
small to tell share one clock.
"""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import numpy as np

from recrawl.transforms import tuning
from recrawl.transforms.model.spans import DAY, Flags, Floats, Ints, Spans, Visits, sums

DAYS = 7 * tuning.CLOCK_WEEKS
STEPS = 8  # of EM


@dataclass(frozen=True)
class Clocks:
    """A row per clock."""

    of_group: Ints
    pace: Floats  # on each of the last `DAYS` days
    week: Floats  # the pace expected on each of the next seven

    @classmethod
    def plain(cls, groups: int) -> "Clocks":
        return cls(np.zeros(groups, dtype=np.int64), np.ones((1, DAYS)), np.ones((1, 7)))

    def elapsed(self, spans: Spans, group: Ints) -> Floats:
        """The length of each span on its clock. `group` is each URL's."""
        if len(self.pace) == 1:
            return spans.end - spans.start
        row = (self.of_group[group] * DAYS + DAYS - 1)[spans.url]

        def lead_at(time: Floats) -> Floats:
            time = time.clip(1e-9 - DAYS, 0)
            base, slope = self._lead.take(row + time.astype(np.int64), axis=0).T
            return np.asarray(base + slope * time)

        return np.maximum(spans.end - spans.start + lead_at(spans.end) - lead_at(spans.start), 0)

    @cached_property
    def _lead(self) -> Floats:
        """How far each clock is ahead of the plain one: a straight line in time for each day."""
        slope = self.pace - 1
        return np.stack([slope.cumsum(axis=1) - slope * np.arange(1 - DAYS, 1), slope], axis=-1).reshape(-1, 2)

    def ahead(self, cycle: timedelta) -> Floats:
        """Each group's pace over the next few days."""
        weight = np.exp(-np.arange(7) / max(tuning.AHEAD_DAYS, cycle / DAY))
        return np.asarray((self.week * weight).sum(axis=1) / weight.sum())[self.of_group]


def fit(visits: Visits, group: Ints, host: Ints, rate: Floats) -> Clocks:
    """`group` and `rate` are each URL's, and `host` is each group's. Row 0 of the result is the plain clock."""
    pages, changes = (np.bincount(each, minlength=len(host)) for each in (group, group[visits.changed.url]))
    apart = _busiest(np.bincount(host, pages), np.bincount(host, changes), tuning.CLOCK_CHANGES)
    site = _numbered(apart)[host]
    site_pages, site_changes = np.bincount(site, pages), np.bincount(site, changes)
    kept = _busiest(site_pages, site_changes, tuning.CLOCK_CHANGES)
    if not kept.any():
        return Clocks.plain(len(host))
    of_group = _numbered(kept)[site]
    days = _Days(visits, of_group[group], kept.sum() + 1, rate)
    week = days.week()
    pace = days.pace(np.tile(week, tuning.CLOCK_WEEKS))

    typed = _busiest(pages, changes * (kept[site] & (pages < site_pages[site])), 1)
    if typed.any():
        parent, own = np.r_[0, of_group[typed]], _numbered(typed)
        of_group = np.where(typed, len(pace) + own, of_group)
        pace = np.vstack([pace, _Days(visits, own[group], len(parent), rate).pace(pace[parent])])
        week = np.vstack([week, week[parent]])
    scale = week.mean(axis=1, keepdims=True)
    return Clocks(of_group, pace / scale, week / scale)


def _busiest(pages: Floats | Ints, changes: Floats | Ints, min_changes: int) -> Flags:
    """Those that have enough to go by, up to the limit."""
    result = (pages >= tuning.CLOCK_PAGES) & (changes >= min_changes)
    result[np.argsort(-changes * result, kind="stable")[tuning.MAX_CLOCKS :]] = False
    return result


def _numbered(chosen: Flags) -> Ints:
    """1, 2, 3 and so on for the chosen, and 0 for the rest."""
    return np.where(chosen, np.cumsum(chosen), 0)


class _Days:
    """What the visits say of each day on each of some clocks. URLs on clock 0 are left out."""

    def __init__(self, visits: Visits, clock: Ints, clocks: int, rate: Floats) -> None:
        self.clock, self.shape, self.rate = clock, (clocks, DAYS + 1), rate
        self.first, self.after, self.daily = self._cells(visits.changed[np.flatnonzero(visits.changed.start > -DAYS)])
        self.damping = tuning.CLOCK_DAMPING * self._by_day(self.first, self.after, self.daily)
        self.against = self._by_day(*self._cells(visits.quiet)) + self.damping

    def week(self) -> Floats:
        def by_weekday(values: Floats) -> Floats:
            return np.asarray(
                (values / (1 + self.against / tuning.DAY_WORTH)).reshape(-1, tuning.CLOCK_WEEKS, 7).sum(axis=1)
            )

        week, against = np.ones((self.shape[0], 7)), by_weekday(self.against) + tuning.WEEK_DOUBT
        for _ in range(STEPS):
            week = (week * by_weekday(self._support(np.tile(week, tuning.CLOCK_WEEKS))) + tuning.WEEK_DOUBT) / against
        # Seven numbers differ by chance alone. Only the spread beyond that is a rhythm (James and Stein).
        level, expected = week.mean(axis=1, keepdims=True), self.against.reshape(-1, tuning.CLOCK_WEEKS, 7).sum(axis=1)
        seen = (week / level - 1) * against / (against - tuning.WEEK_DOUBT + 1e-9)
        spread = (expected * seen**2).sum(axis=1, keepdims=True)
        return np.asarray(level + (week - level) * (1 - 6 / spread.clip(6)))

    def pace(self, usual: Floats) -> Floats:
        pace, against = usual, self.against + tuning.DAY_DOUBT / usual
        for _ in range(STEPS):
            pace = (pace * self._support(pace) + tuning.DAY_DOUBT) / against
        return pace

    def _support(self, pace: Floats) -> Floats:
        """What the changes say for a faster pace. The likelihood peaks where this equals `against`."""
        total = np.zeros(self.shape)
        np.cumsum(pace, axis=1, out=total[:, 1:])
        hazard = (self.daily * (total.take(self.after) - total.take(self.first))).astype(np.float32)
        return self._by_day(self.first, self.after, self.daily / np.expm1(hazard.clip(1e-9, 30))) + self.damping

    def _cells(self, spans: Spans) -> tuple[Ints, Ints, Floats]:
        """The whole days that each span covers, at least one, and its page's hazard on each of them."""
        spans = spans[np.flatnonzero((self.clock[spans.url] > 0) & (spans.end > -DAYS))]
        start = np.maximum(spans.start, -DAYS)
        first = np.minimum(np.rint(start).astype(np.int64), -1)
        after = np.rint(spans.end).astype(np.int64).clip(first + 1, 0)
        row = self.clock[spans.url] * self.shape[1] + DAYS
        return row + first, row + after, self.rate[spans.url] * (spans.end - start) / (after - first)

    def _by_day(self, first: Ints, after: Ints, values: Floats) -> Floats:
        size = self.shape[0] * self.shape[1]
        steps = sums(first, values, size) - sums(after, values, size)
        return steps.reshape(self.shape).cumsum(axis=1)[:, :-1].clip(0)
