"""Each busy site keeps its own clock, which runs fast on the days when its pages change and slowly on the others.

A page's hazard is its rate × the time that passed on its clock. A host's pace is a daily and a weekly rhythm, corrected
by what the visits that span each day found, or each cycle of the last week. Each of its page types corrects that again,
and the hosts that are too small to tell share one clock.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np

from recrawl.transforms import tuning
from recrawl.transforms.model import hours
from recrawl.transforms.model.cells import Cells
from recrawl.transforms.model.spans import DAY, Flags, Floats, Ints, Spans, firsts

DAYS = 7 * tuning.CLOCK_WEEKS
STEPS = 8  # of EM


@dataclass(frozen=True)
class Clocks:
    """A row per clock."""

    of_group: Ints
    pace: Floats  # in each cell of the last `DAYS` days
    week: Floats  # the pace expected on each of the next seven
    hours: Floats  # the share of a day's changes in each hour of UTC
    phase: float = 0  # how far into its day now is
    cuts: int = 1  # cells in each day of the last week

    @classmethod
    def plain(cls, groups: int) -> "Clocks":
        return cls(np.zeros(groups, dtype=np.int64), np.ones((1, DAYS)), np.ones((1, 7)), np.ones((1, 24)) / 24)

    def elapsed(self, spans: Spans, group: Ints) -> Floats:
        """The length of each span on its clock. `group` is each URL's."""
        if len(self.pace) == 1 or not len(spans):
            return spans.end - spans.start
        clock = self.of_group[group]
        spans = hours.warped(spans, clock, self.hours, self.phase)
        before = np.minimum(spans.end, -DAYS) - np.minimum(spans.start, -DAYS)
        cells = _cells(spans, clock, len(self.pace), self.cuts)
        return np.asarray(before + cells.total(*self._days))

    @cached_property
    def _days(self) -> tuple[Floats, Floats]:
        """The days that pass on each clock in each cell, and up to its end."""
        days = self.pace * _widths(self.cuts)
        return days, days.cumsum(axis=1)

    def behind(self, cycle: timedelta) -> Floats:
        """Each group's pace over the last cycle."""
        groups, now = np.arange(len(self.of_group)), np.zeros(len(self.of_group))
        return self.elapsed(Spans(groups, now - cycle / DAY, now), groups) / (cycle / DAY)

    def felt(self, rate: Floats, group: Ints, days: int) -> Floats:
        """The steady pace that would have spoilt as many copies as each URL's clock did over its last days.

        Changes that come in a burst overwrite one another. For a fast page a burst is a day, and for a slow one a week.
        """
        paces = np.add.reduceat(self._days[0], np.flatnonzero(firsts(_days(self.cuts))), axis=1)[:, -max(days, 1) :]
        daily, weekly = (_felt(paces, min(length, paces.shape[1]), rate, self.of_group[group]) for length in (1, 7))
        return np.asarray(daily + (weekly - daily) * (np.log(0.5 / rate) / np.log(7)).clip(0, 1))

    def ahead(self, cycle: timedelta) -> Floats:
        """Each group's pace over the next few days."""
        weight = np.exp(-np.arange(7) / max(tuning.AHEAD_DAYS, cycle / DAY))
        return np.asarray((self.week * weight).sum(axis=1) / weight.sum())[self.of_group]


def fit(
    changed: Spans,
    quiet: Spans,
    group: Ints,
    host: Ints,
    rate: Floats,
    as_of: datetime,
    cycle: timedelta,
    caution: float = 1,
) -> Clocks:
    """`group` and `rate` are each URL's, and `host` is each group's. Row 0 of the result is the plain clock."""
    pages, changes = (np.bincount(each, minlength=len(host)) for each in (group, group[changed.url]))
    apart = _busiest(np.bincount(host, pages), np.bincount(host, changes), tuning.CLOCK_CHANGES)
    site = _numbered(apart)[host]
    site_pages, site_changes = np.bincount(site, pages), np.bincount(site, changes)
    kept = _busiest(site_pages, site_changes, tuning.CLOCK_CHANGES)
    if not kept.any():
        return Clocks.plain(len(host))
    of_group, phase = _numbered(kept)[site], as_of.timestamp() / 86_400 % 1
    clock, cuts = of_group[group], int(np.clip(round(DAY / cycle), 1, 24))
    # Spans of one clock touch the same few cells, which then stay in the processor's cache.
    changed, quiet = (spans[np.argsort(clock[spans.url].astype(np.int16), kind="stable")] for spans in (changed, quiet))
    shares = hours.fit(changed, quiet, clock, kept.sum() + 1, rate, phase)
    changed, quiet = (hours.warped(spans, clock, shares, phase) for spans in (changed, quiet))
    days = _Days(changed, quiet, clock, len(shares), rate, cuts)
    week = days.week(tuning.DAY_WORTH / caution, tuning.WEEK_DOUBT * caution)
    pace = days.pace(week[:, _days(cuts) % 7])

    typed = _busiest(pages, changes * (kept[site] & (pages < site_pages[site])), 1)
    if typed.any():
        parent, own = np.r_[0, of_group[typed]], _numbered(typed)
        of_group = np.where(typed, len(pace) + own, of_group)
        pace = np.vstack([pace, _Days(changed, quiet, own[group], len(parent), rate, cuts).pace(pace[parent])])
        week, shares = (np.vstack([each, each[parent]]) for each in (week, shares))
    scale = week.mean(axis=1, keepdims=True)
    return Clocks(of_group, pace / scale, week / scale, shares, phase, cuts)


def _felt(paces: Floats, days: int, rate: Floats, clock: Ints) -> Floats:
    """Over stretches of so many days. The busiest stand alone, and the others are taken in ever larger lots."""
    stretches = -np.sort(-np.lib.stride_tricks.sliding_window_view(paces, days, axis=1).sum(axis=2))
    borders = np.unique(np.geomspace(1, stretches.shape[1] + 1, 12).round().astype(int)) - 1
    sizes = np.diff(borders)
    means = np.add.reduceat(stretches, borders[:-1], axis=1) / sizes
    spared = np.exp(-rate[:, None] * means[clock]) @ sizes / sizes.sum()
    return np.asarray(-np.log(spared.clip(1e-300, 1 - 1e-12)) / rate / days)


def _days(cuts: int) -> Ints:
    """The day that each cell is of."""
    return np.concatenate([np.arange(DAYS - 7), np.arange(DAYS - 7, DAYS).repeat(cuts)])


def _widths(cuts: int) -> Floats:
    return np.where(_days(cuts) < DAYS - 7, 1, 1 / cuts)


def _cells(spans: Spans, clock: Ints, clocks: int, cuts: int, days: int = DAYS) -> Cells:
    times = (time.clip(-days, -1e-9) for time in (spans.start, spans.end))
    start, end = (time + days + (cuts - 1) * (time + 7).clip(0) for time in times)
    return Cells.of((clocks, days + 7 * (cuts - 1)), clock[spans.url], start, end)


def _busiest(pages: Floats | Ints, changes: Floats | Ints, min_changes: int) -> Flags:
    """Those that have enough to go by, up to the limit."""
    result = (pages >= tuning.ENOUGH) & (changes >= min_changes)
    result[np.argsort(-changes * result, kind="stable")[tuning.MAX_CLOCKS :]] = False
    return result


def _numbered(chosen: Flags) -> Ints:
    """1, 2, 3 and so on for the chosen, and 0 for the rest."""
    return np.where(chosen, np.cumsum(chosen), 0)


class _Days:
    """What the visits say of each cell on each of some clocks. URLs on clock 0 are left out.

    So are the weeks before the first visit, of which nothing is said.
    """

    def __init__(self, changed: Spans, quiet: Spans, clock: Ints, clocks: int, rate: Floats, cuts: int) -> None:
        changed = changed[(clock[changed.url] > 0) & (changed.start > -DAYS)]
        weeks = -min(changed.start.min(initial=0), quiet.start.min(initial=0)) // 7 + 1
        days = 7 * int(np.clip(weeks, 2, tuning.CLOCK_WEEKS))
        self.changed, self.rate = _cells(changed, clock, clocks, cuts, days), rate[changed.url]
        self.widths, self.day = _widths(cuts)[DAYS - days :], _days(cuts)[DAYS - days :]
        self.damping = tuning.CLOCK_DAMPING * self.changed.spread(self.rate) * self.widths
        exposure = _cells(quiet, clock, clocks, cuts, days).spread(rate[quiet.url] * (clock[quiet.url] > 0))
        self.against = exposure * self.widths + self.damping

    def week(self, day_worth: float, doubt: float) -> Floats:
        def by_day(values: Floats) -> Floats:
            return np.add.reduceat(values, np.flatnonzero(firsts(self.day)), axis=1).reshape(len(values), -1, 7)

        expected = by_day(self.against)
        weight = 1 / (1 + expected / day_worth)
        week, against = np.ones((len(expected), 7)), (expected * weight).sum(axis=1) + doubt
        for _ in range(STEPS):
            excess = (by_day(self._support(week[:, self.day % 7])) - expected) * weight
            # One release makes no rhythm: what a day has beyond its weekday's second busiest counts for all seven.
            most = np.sort(excess, axis=1)[:, -2:-1].clip(0) + 2 * np.sqrt(expected) * weight
            kept = np.minimum(excess, most)
            spilt = (week * (excess - kept).sum(axis=1)).sum(axis=1, keepdims=True) / against.sum(axis=1, keepdims=True)
            week = (week * (expected * weight + kept).sum(axis=1) + doubt) / against + spilt
        # Seven numbers differ by chance alone. Only the spread beyond that is a rhythm (James and Stein).
        level = week.mean(axis=1, keepdims=True)
        seen = (week / level - 1) * against / (against - doubt + 1e-9)
        spread = (expected.sum(axis=1) * seen**2).sum(axis=1, keepdims=True)
        return np.asarray(level + (week - level) * (1 - 6 / spread.clip(6)))

    def pace(self, usual: Floats) -> Floats:
        earlier, pace = np.hsplit(usual, [-len(self.day)])
        against = self.against + tuning.PACE_DOUBT / pace
        for _ in range(STEPS):
            pace = (pace * self._support(pace) + tuning.PACE_DOUBT) / against
        return np.hstack([earlier, pace])

    def _support(self, pace: Floats) -> Floats:
        """What the changes say for a faster pace. The likelihood peaks where this equals `against`."""
        return self.changed.support(self.rate, pace * self.widths) * self.widths + self.damping
