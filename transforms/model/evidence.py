"""What a URL's own record says about its rate, and how many changes it expects since the last visit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recrawl.transforms import tuning
from recrawl.transforms.model import dates, grid
from recrawl.transforms.model.clock import Clocks
from recrawl.transforms.model.curves import one_or_more
from recrawl.transforms.model.dates import Dates
from recrawl.transforms.model.signals import EDITS, MASS
from recrawl.transforms.model.spans import SECOND, Flags, Floats, Ints, Spans, Visits, firsts, sums
from recrawl.transforms.model.trust import SURE, Coverage, Signals, Trust, hazard
from recrawl.transforms.model.youth import Youth


@dataclass(frozen=True)
class Evidence:
    """The record of some URLs, with the fitted parts through which it is read."""

    rates: Floats
    host: Ints
    group: Ints
    visits: Visits
    signals: Signals
    clocks: Clocks
    youth: Youth
    trust: Trust
    dates: Dates
    credit: tuple[Floats, Floats]  # what is left of the belief in each host's dates, and in each source's

    @cached_property
    def lead(self) -> Flags:
        """The entry that each URL learns from, so that a change seen by two sources is not two: the best of late."""
        spans = self.signals.entries.spans
        lately = np.exp(spans.end / 7) - np.exp(spans.start / 7) / 2
        return best(spans.url, (self.trust.recall[self.signals.entries.source] + 0.01) * lately)

    def silent_share(self, spans: Spans, coverage: Coverage) -> Floats:
        """The share of each span's changes that its source would have missed."""
        coverage = coverage[self.lead[coverage.entry]]
        length = np.maximum(spans.end[coverage.row] - spans.start[coverage.row], SECOND)
        recall = self.trust.recall[self.signals.entries.source[coverage.entry]]
        share = np.ones(len(spans), dtype=np.float32)
        share[coverage.row] -= recall * (coverage.covered.end - coverage.covered.start) / length
        return share

    def move_hazard(self, coverage: Coverage) -> Floats:
        """The changes that each row's moves lead one to expect, at each rate."""
        source, everyone = self.signals.entries.source[coverage.entry], np.arange(len(self.trust.recall))
        result = np.zeros((len(self.rates), len(source)), dtype=np.float32)
        for kind in np.flatnonzero(coverage.moves.any(axis=1)).tolist():
            rows = np.flatnonzero(coverage.moves[kind])
            real = self.trust.real(kind, self.rates, everyone).take(source[rows], axis=1)
            hazards = hazard(coverage.moves[kind, rows], real)
            if kind == MASS:  # all builds move every page, and only the site's clock tells a large one from a small
                spans = coverage.covered[rows]
                hazards *= (self.clocks.elapsed(spans, self.group) + 1e-3) / (spans.end - spans.start + 1e-3)
            result[:, rows] += hazards
        return result

    def log_likelihood(self) -> Floats:
        """After a hazard of H, unchanged has probability e^(−H)."""
        visits, signals = self.visits, self.signals
        quiet, size = visits.quiet, len(visits.waiting)
        silent_days = self.clocks.elapsed(quiet, self.group) * self.silent_share(quiet, signals.quiet)
        result = self._of_changes()
        result -= self.rates * sums(quiet.url, silent_days * visits.quiet_weight, size).astype(np.float32)
        dated, belief = self._dated
        result[:, dated.url] += dates.log_likelihood(self.rates, dated, belief, self.youth.since[self.host[dated.url]])
        if self.lead.any():
            coverage = self._moved(signals.quiet)
            hazards = self.move_hazard(coverage) * visits.quiet_weight[coverage.row]
            result -= grid.column_sums(hazards, quiet.url[coverage.row], size)
            result[:, signals.entries.spans.url[self.lead]] += self._of_moves()
        return result

    @cached_property
    def _dated(self) -> tuple[Spans, Floats]:
        """From each URL's most credible date to its first fetch, if the date is the earlier; and the belief in it."""
        entries, trust, first_seen = self.signals.entries, self.trust, self.visits.first_seen
        dated = self.dates.last_modified.copy()
        belief = np.where(dated < first_seen, self.dates.belief * self.credit[0][self.host], 0)
        url, source, lastmod = entries.spans.url[self.lead], entries.source[self.lead], entries.first_lastmod[self.lead]
        shown = trust.recall * trust.usual_rate
        precision = shown / (shown + trust.false_per_day + trust.false_mass_per_day + 1e-12)
        # A source's date only stands in for the page's own record: kept for good, it would cast doubt on true moves.
        theirs = (trust.recall * precision * self.credit[1])[source] * np.exp(first_seen[url] / tuning.HALF_LIFE_DAYS)
        better = (lastmod < first_seen[url]) & (theirs > belief[url])
        dated[url[better]], belief[url[better]] = lastmod[better], theirs[better]
        url = np.flatnonzero(belief > 0)
        return Spans(url, dated[url], first_seen[url]), belief[url]

    def _of_changes(self) -> Floats:
        """Each URL's first change, then each one's second, and so on: adding whole rows is far quicker than runs."""
        visits, changed = self.visits, self.visits.changed
        share, coverage = self.silent_share(changed, self.signals.changed), self._moved(self.signals.changed)
        silent_days = self.clocks.elapsed(changed, self.group).astype(np.float32) * share
        young = self.youth.hazard(changed, visits, self.host).astype(np.float32) * share + 1e-12
        counts = np.bincount(changed.url, minlength=len(visits.waiting))
        busiest = np.argsort(-counts.astype(np.int16), kind="stable")
        first = (np.cumsum(counts) - counts)[busiest]
        moves = np.zeros((len(self.rates), len(coverage.row) + 1), dtype=np.float32)
        moves[:, 1:] = self.move_hazard(coverage)
        move = np.zeros(len(changed), dtype=np.int64)
        move[coverage.row] = np.arange(len(coverage.row)) + 1
        result = np.zeros((len(self.rates), len(counts)), dtype=np.float32)
        for number in range(counts.max(initial=0)):
            rows = first[: np.count_nonzero(counts > number)] + number
            hazards = self.rates * silent_days[rows]
            hazards += young[rows]
            if len(coverage.row):
                hazards += moves.take(move[rows], axis=1)
            np.log(one_or_more(hazards), out=hazards)
            hazards *= visits.changed_weight[rows]
            result[:, : len(rows)] += hazards
        place = np.empty_like(busiest)
        place[busiest] = np.arange(len(busiest))
        return result.take(place, axis=1)

    def _moved(self, coverage: Coverage) -> Coverage:
        return coverage[self.lead[coverage.entry] & coverage.moved()]

    @cached_property
    def _told(self) -> tuple[Flags, Flags]:
        """The moves that could stand for a change, and those that are taken to: a mass move only if such have."""
        entries, kinds, trust = self.signals.entries, self.signals.kinds, self.trust
        real = trust.real(MASS, trust.usual_rate, np.arange(len(trust.recall)))[entries.source[entries.moves.entry]]
        edits, mass = kinds < EDITS.stop, kinds == MASS
        return edits | mass, edits | mass & (real > 0.5)

    def _of_moves(self) -> Floats:
        """Moves teach a page's rate with no visit: they come at recall × rate, plus the source's false alarms."""
        entries, trust = self.signals.entries, self.trust
        spans, moves, half_life = entries.spans, entries.moves, tuning.RATE_HALF_LIFE_DAYS
        made, believed = (self.signals.fading(spans.end, half_life) * each for each in self._told)
        window = moves.until - moves.since
        count, moving, unknown = (
            sums(moves.entry, each, len(spans)) for each in (believed, believed * window, made * window)
        )
        still = ((spans.end - spans.start) * spans.weight(spans.end, half_life) - unknown).clip(0)
        # One move between two reads in quick succession does not make a page fast.
        each_took = np.maximum(moving, min(trust.cycle_days, 1)) / (count + 1e-3)
        count, each_took, still = (each[self.lead].astype(np.float32) for each in (count, each_took, still))
        per_day = (trust.recall * self.rates + trust.false_per_day + 1e-9).astype(np.float32)
        per_day = per_day.take(entries.source[self.lead], axis=1)
        return np.asarray(np.log(one_or_more(per_day * each_took)) * count - per_day * still)

    def precision(self, rate: Floats) -> Floats:
        """For each entry, the chance that its next move is real."""
        entries, trust = self.signals.entries, self.trust
        shown = trust.recall[entries.source] * rate[entries.spans.url]
        false = (trust.false_per_day + trust.false_mass_per_day)[entries.source]
        return np.asarray(np.minimum(shown / (shown + false + 1e-12), SURE))

    def best_timed(self, rate: Floats) -> tuple[Spans, Spans]:
        """When pages changed, and when they did not: by their source where it is trusted, and else by the visits.

        Pages are fetched because they moved, so the visits alone would make the hours after each read look busy.
        """
        entries, visits, (made, believed) = self.signals.entries, self.visits, self._told
        trusted = self.lead & (self.trust.recall[entries.source] > tuning.HONEST) & (self.precision(rate) > 0.5)
        if not trusted.any():
            return visits.changed, visits.quiet
        covered = entries.spans[trusted]
        made = made & trusted[entries.moves.entry]
        moves = entries.moves[made]
        moved = Spans(entries.spans.url[moves.entry], moves.since, moves.until)
        # Within each URL, a still stretch runs from the start or a move to the next move or the end.
        starts, ends = np.r_[covered.start, moved.end], np.r_[moved.start, covered.end]
        by_start, by_end = (
            np.argsort(np.r_[a.url, b.url], kind="stable") for a, b in ((covered, moved), (moved, covered))
        )
        still = Spans(np.r_[covered.url, moved.url][by_start], starts[by_start], ends[by_end])
        first, last = np.full((2, len(rate)), np.inf)
        first[covered.url], last[covered.url] = covered.start, covered.end
        changed, quiet = (
            spans[(spans.end <= first[spans.url]) | (spans.start >= last[spans.url])]
            for spans in (visits.changed, visits.quiet)
        )
        return changed + moved[believed[made]], quiet + still[still.end > still.start]

    def informed(self) -> Flags:
        """Whether each URL has any evidence of its own."""
        result = np.zeros(len(self.visits.waiting), dtype=bool)
        covered = self.signals.entries.spans
        believed = (covered.end > covered.start) & (self.trust.recall[self.signals.entries.source] > 1 - tuning.MOST)
        dated, belief = self._dated
        for urls in (
            self.visits.quiet.url,
            self.visits.changed.url,
            covered.url[believed],
            dated.url[belief > 1 - tuning.MOST],
        ):
            result[urls] = True
        return result


def best(url: Ints, merit: Floats) -> Flags:
    """Marks each URL's row of highest merit, the first among equals. `url` is sorted."""
    starts = firsts(url)
    top = np.maximum.reduceat(merit, np.flatnonzero(starts))[np.cumsum(starts) - 1]
    rows = np.flatnonzero(merit == top)
    result = np.zeros(len(url), dtype=bool)
    result[rows[firsts(url[rows])]] = True
    return result
