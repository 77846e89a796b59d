"""How far each source has earned belief, kind by kind of move, and what that makes of the time between two visits.

A source with recall r leaves (1 − r) of a page's changes silent. One of its moves is real with odds of
lift × (e^(rate × days between reads) − 1), so the same move means more on a lively page.
"""

from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np
import polars as pl

from recrawl.transforms import tuning
from recrawl.transforms.model.signals import LEFT, MASS, NO_SIGNAL, SUMMARY, Entries, Moves
from recrawl.transforms.model.spans import DAY, SECOND, Flags, Floats, Ints, Spans, Visits, firsts, stamps, sums

SURE = -np.expm1(-tuning.SURE_HAZARD)


@dataclass(frozen=True)
class Trust:
    """A column per source, and one more for a source that the fit never saw."""

    recall: Floats
    lift: Floats  # a row per kind
    false_per_day: Floats  # on each page
    usual_rate: Floats  # of its pages
    false_mass_per_day: Floats
    read_days: Floats  # between reads
    punctual: Floats  # the share of its lastmods that lie between the reads that show them
    ahead: Flags  # its lastmods often lie in the future
    mass: Ints  # the slots of mass moves, sorted
    cycle_days: float

    @classmethod
    def blank(cls, reads: pl.DataFrame, entries: Entries, cycle: timedelta) -> "Trust":
        """No belief in any source, but all that can be told of it without a visit."""
        every = np.append(reads["read_every_days"].to_numpy(), np.nan)
        size, moves = len(every), entries.moves
        source, none = entries.source[moves.entry], np.zeros(len(every))
        # A first lastmod is its own window, and so tells nothing of lag.
        timed = np.abs(moves.dated - moves.since) > 2 * SECOND
        timed |= moves.dated_end - moves.dated > 2 * SECOND
        late, early = (
            sums(source, timed & each, size) for each in (moves.dated_end <= moves.since, moves.dated > moves.until)
        )
        count = sums(source, timed, size) + 1
        blank = cls(
            recall=none,
            lift=np.zeros((NO_SIGNAL, size)),
            false_per_day=none,
            usual_rate=none,
            false_mass_per_day=none,
            read_days=np.where(every > 0, every, cycle / DAY),
            punctual=1 - (late + early) / count,
            ahead=early > tuning.SLACK * count,
            mass=np.zeros(0, dtype=np.int64),
            cycle_days=cycle / DAY,
        )
        slots, moved = np.unique(blank._slots(entries), return_counts=True)
        pages = sums(entries.source, entries.listed, size)[(slots + 2**33) >> 34]
        return replace(blank, mass=slots[(moved >= tuning.ENOUGH) & (moved > tuning.MASS_SHARE * pages)])

    def _slots(self, entries: Entries) -> Ints:
        """One number for each move's source and hour."""
        source = entries.source[entries.moves.entry].astype(np.int64)
        return np.asarray(
            (source << 34) + np.floor(entries.moves.until / min(self.cycle_days, 1 / 24)).astype(np.int64)
        )

    def kinds(self, entries: Entries) -> Ints:
        """A build stamps every lastmod, but a listing shows the content itself, and a sale moves most of it."""
        kind = entries.moves.kind
        return np.where(np.isin(self._slots(entries), self.mass) & (kind != SUMMARY), MASS, kind)

    def odds(self, kind: int, rate: Floats, source: Ints) -> Floats:
        """Before the lift. Whether a page that leaves is gone does not depend on how often it changed."""
        odds = np.expm1(np.minimum(rate * self.read_days[source].astype(np.float32), tuning.SURE_HAZARD))
        return np.ones_like(odds) if kind == LEFT else odds

    def real(self, kind: int, rate: Floats, source: Ints) -> Floats:
        """The chance that a move is real."""
        return chance(self.odds(kind, rate, source) * self.lift[kind, source].astype(np.float32))

    def shown_by(self, time: Floats, moves: Moves, source: Ints) -> Floats:
        """The chance that a fetch at that time would see each move's change.

        That is at its lastmod, if the source is punctual. If not, it is at any time up to the read that showed it.
        """
        start, end = (np.clip(each, moves.since, moves.until) for each in (moves.dated, moves.dated_end))
        inside = (moves.dated_end > moves.since) & (moves.dated <= moves.until)
        start, end = np.where(inside, np.fmin(start, end - SECOND), moves.since), np.where(inside, end, moves.until)
        earliest = np.where(self.ahead[source], moves.since, start)
        by_lastmod, by_read = (((time - a) / (b - a)).clip(0, 1) for a, b in ((start, end), (earliest, moves.until)))
        cached = tuning.CACHE_CHANCE * np.exp(np.minimum(end - time, 0) / tuning.CACHE_DAYS)
        return np.asarray((by_read + self.punctual[source] * (by_lastmod - by_read)) * (1 - cached))


def chance(odds: Floats) -> Floats:
    return np.asarray(np.minimum(odds / (1 + odds), SURE), dtype=np.float32)


def hazard(count: Floats, real: Floats) -> Floats:
    """The changes expected from so many moves, the last of which may be only a share of one."""
    whole = np.floor(count)
    return np.asarray(-whole * np.log1p(-real) - np.log1p((whole - count) * real))


@dataclass(frozen=True)
class Coverage:
    """What a source's entry said of its URL during each of some spans."""

    row: Ints  # of the span
    entry: Ints
    covered: Spans  # the part that it vouches for
    moves: Floats  # a row per kind

    def __getitem__(self, rows: Flags) -> "Coverage":
        return Coverage(self.row[rows], self.entry[rows], self.covered[rows], self.moves[:, rows])

    def moved(self) -> Flags:
        return np.asarray(self.moves.any(axis=0))


@dataclass(frozen=True)
class Signals:
    """The entries set against the visits."""

    entries: Entries
    kinds: Ints
    quiet: Coverage
    changed: Coverage
    waiting: Coverage

    @classmethod
    def of(cls, entries: Entries, visits: Visits, trust: Trust) -> "Signals":
        if not len(entries.spans):
            nothing = Coverage(entries.source, entries.source, entries.spans, np.zeros((NO_SIGNAL, 0), np.float32))
            return cls(entries, entries.source, nothing, nothing, nothing)
        parts = (visits.quiet, visits.changed, visits.waiting)
        spans = visits.quiet + visits.changed + visits.waiting
        part = np.repeat(np.arange(3), [len(each) for each in parts])

        # A row for each span and each entry of its URL.
        per_url = np.bincount(entries.spans.url, minlength=len(visits.waiting))
        first_entry, count = (np.cumsum(per_url) - per_url)[spans.url], per_url[spans.url]
        span, entry = _ranges(first_entry, count)
        start = np.maximum(spans.start[span], entries.spans.start[entry])
        covered = Spans(
            spans.url[span], start, np.maximum(np.minimum(spans.end[span], entries.spans.end[entry]), start)
        )

        kinds = trust.kinds(entries)
        move, hit, share = _shares(entries, kinds, spans, part, trust)
        row = (np.cumsum(count) - count - first_entry)[hit] + entries.moves.entry[move]
        moves = sums(kinds[move] * len(span) + row, share, NO_SIGNAL * len(span)).reshape(NO_SIGNAL, -1)
        offsets = np.array([0, len(parts[0]), len(parts[0]) + len(parts[1])])
        whole = Coverage(span - offsets[part[span]], entry, covered, moves.astype(np.float32))
        return cls(entries, kinds, *(whole[part[span] == number] for number in range(3)))

    def fading(self, now: Floats, half_life_days: float) -> Floats:
        moves = self.entries.moves
        return np.asarray(np.exp2(np.minimum(moves.until - now[moves.entry], 0) / half_life_days))

    def faded(self, now: Floats, half_life_days: float) -> tuple[Floats, Floats]:
        """For each entry, as weighed at its `now`: its moves, with a row per kind, and the days that it covered."""
        spans, moves = self.entries.spans, self.entries.moves
        weight = self.fading(now, half_life_days)
        counts = sums(self.kinds * len(spans) + moves.entry, weight, NO_SIGNAL * len(spans)).reshape(NO_SIGNAL, -1)
        return counts, (spans.end - spans.start) * spans.weight(now, half_life_days)


def _ranges(first: Ints, count: Ints) -> tuple[Ints, Ints]:
    """For ranges of numbers: which range each number is of, and the number."""
    owner = np.repeat(np.arange(len(count)), count)
    return owner, np.arange(len(owner)) + (first - np.cumsum(count) + count)[owner]


def _shares(entries: Entries, kinds: Ints, spans: Spans, part: Ints, trust: Trust) -> tuple[Ints, Ints, Floats]:
    """Each move, each span that its change may lie in, and the share of the move that counts there.

    Spans are quiet, changed or waiting, by `part`. A fetch that found a change has most likely seen the move's, and
    leaves little for the next span. One that found none leaves all, if the source is seldom wrong.
    """
    order = np.argsort(stamps(spans.url, spans.end), kind="stable")
    url, moves = entries.spans.url[entries.moves.entry], entries.moves
    first = np.searchsorted(stamps(spans.url, spans.end)[order], stamps(url, moves.since))
    after = np.searchsorted(stamps(spans.url, spans.start)[order], stamps(url, moves.until + 4 * tuning.CACHE_DAYS))
    move, place = _ranges(first, (after - first).clip(0))
    hit, moves, source = order[place], moves[move], entries.source[moves.entry[move]]
    by_end = np.where(part[hit] == 2, 1, trust.shown_by(spans.end[hit], moves, source))
    prior = (by_end - trust.shown_by(spans.start[hit], moves, source)).clip(0)

    everyone = np.arange(len(trust.recall))
    real = np.stack([trust.real(kind, trust.usual_rate, everyone) for kind in range(NO_SIGNAL)])[kinds[move], source]
    own = -np.log1p(-real * prior)
    silent = (trust.usual_rate * (1 - trust.recall))[source] * (spans.end - spans.start)[hit]
    # One move can stand for several changes.
    shared = np.minimum(spans.end[hit], moves.until) - np.maximum(spans.start[hit], moves.since)
    besides = sums(hit, own, len(spans))[hit] - own + silent + trust.usual_rate[source] * shared.clip(0)
    changed_anyway = -np.expm1(-besides)
    found = prior * np.select([part[hit] == 0, part[hit] == 1], [-1, 1 / changed_anyway.clip(1e-3) - 1], 0)
    earlier = np.cumsum(found) - found
    earlier -= earlier[firsts(move)][np.cumsum(firsts(move)) - 1]
    share = np.round(prior / (1 + real * earlier), 3)
    # A build stamps every page, so one just after another is little news.
    built, window = kinds[move] == MASS, 2 * (moves.until - moves.since) / trust.read_days[source]
    window[moves.since == moves.dated] = 1  # a first lastmod lies between no two reads
    share[built] *= window[built].clip(0, 1)
    return move, hit, share
