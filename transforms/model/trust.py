"""How far each source has earned belief: its misses and its false alarms, learned apart from the visits that followed.

A source with recall r leaves (1 − r) of a page's changes silent. One of its moves is real with odds of
lift × (e^(rate × days between reads) − 1), so the same move means more on a lively page. Mass moves, where most of a
source moves at once, have a lift of their own.
"""

from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np
import polars as pl

from recrawl.transforms import tuning
from recrawl.transforms.model import grid
from recrawl.transforms.model.signals import Entries
from recrawl.transforms.model.spans import DAY, SECOND, Flags, Floats, Ints, Spans, Visits, sums

MISSES = np.array([1, 0.92, 0.8, 0.65, 0.5, 0.35, 0.22, 0.12, 0.06, 0.03, 0.015], dtype=np.float32)[:, None]
LOG_ODDS = np.linspace(-9, 9, 19, dtype=np.float32)[:, None]  # that a move is real, on the source's average page
SOURCES = pl.Schema({"source": str, "pages": int, "precision": float, "recall": float, "verdict": str})


@dataclass(frozen=True)
class Trust:
    """An entry per source, and one more for a source that the fit never saw."""

    recall: Floats
    lift: Floats
    mass_lift: Floats
    false_per_day: Floats  # on each page
    read_days: Floats  # between reads
    mass: Ints  # the slots of mass moves, sorted
    slot_days: float

    @classmethod
    def blank(cls, reads: pl.DataFrame, entries: Entries, cycle: timedelta) -> "Trust":
        """No belief in any source, but its mass moves found."""
        every = np.append(reads["read_every_days"].to_numpy(), np.nan)
        none = np.zeros(len(every))
        read_days = np.where(every > 0, every, cycle / DAY)
        blank = cls(none, none, none, none, read_days, np.zeros(0, dtype=np.int64), min(cycle / DAY, 1 / 24))
        slots, moved = np.unique(blank.slots(entries), return_counts=True)
        pages = sums(entries.source, entries.listed, len(every))[(slots + 2**33) >> 34]
        return replace(blank, mass=slots[(moved >= tuning.MASS_PAGES) & (moved > tuning.MASS_SHARE * pages)])

    def slots(self, entries: Entries) -> Ints:
        """One number for each move's source and hour."""
        source = entries.source[entries.moves.entry].astype(np.int64)
        return np.asarray((source << 34) + np.floor(entries.moves.at / max(self.slot_days, SECOND)).astype(np.int64))

    def is_mass(self, entries: Entries) -> Flags:
        return np.isin(self.slots(entries), self.mass)

    def move_hazards(self, rate: Floats, source: Ints) -> tuple[Floats, Floats]:
        """What one lone move and one mass move are worth, in expected changes."""
        odds = _odds(rate, self.read_days[source].astype(np.float32))
        lone, mass = (_worth(odds * lift[source].astype(np.float32)) for lift in (self.lift, self.mass_lift))
        return lone, mass


def _odds(rate: Floats, read_days: Floats) -> Floats:
    return np.asarray(np.expm1(np.minimum(rate * read_days, tuning.MAX_MOVE_HAZARD)))


def _worth(odds: Floats) -> Floats:
    return np.asarray(np.minimum(np.log1p(odds), tuning.MAX_MOVE_HAZARD))


@dataclass(frozen=True)
class Coverage:
    """What a source's entry said of its URL during each of some spans."""

    row: Ints  # of the span
    entry: Ints
    covered: Spans
    lone: Floats
    mass: Floats

    @classmethod
    def during(cls, spans: Spans, entries: Entries, is_mass: Flags) -> "Coverage":
        """A row for each span and each entry of its URL."""
        if not len(entries.spans):
            return cls(entries.source, entries.source, entries.spans, entries.spans.end, entries.spans.end)
        per_url = np.bincount(entries.spans.url, minlength=spans.url.max(initial=0) + 1)
        first, count = (np.cumsum(per_url) - per_url)[spans.url], per_url[spans.url]
        row = np.repeat(np.arange(len(spans)), count)
        entry = np.arange(len(row)) + np.repeat(first - (np.cumsum(count) - count), count)
        spans = spans[row]
        lone, mass = (entries.moves[kind].within(entry, spans).astype(np.float32) for kind in (~is_mass, is_mass))
        return cls(row, entry, entries.days_covered(entry, spans), lone, mass)

    def __getitem__(self, rows: Flags) -> "Coverage":
        return Coverage(self.row[rows], self.entry[rows], self.covered[rows], self.lone[rows], self.mass[rows])


@dataclass(frozen=True)
class Signals:
    """The entries set against the visits."""

    entries: Entries
    is_mass: Flags
    quiet: Coverage
    changed: Coverage
    waiting: Coverage

    @classmethod
    def of(cls, entries: Entries, visits: Visits, trust: Trust) -> "Signals":
        is_mass = trust.is_mass(entries)
        coverage = (
            Coverage.during(spans, entries, is_mass) for spans in (visits.quiet, visits.changed, visits.waiting)
        )
        return cls(entries, is_mass, *coverage)

    def moves(self, now: Floats | float, half_life_days: float) -> tuple[Floats, Floats, Floats]:
        """For each entry, faded: lone moves, mass moves, days covered."""
        spans, moves = self.entries.spans, self.entries.moves
        now = np.broadcast_to(now, len(spans))
        weight = np.exp2(np.minimum(moves.at - now[moves.entry], 0) / half_life_days)
        lone, mass = (sums(moves.entry, weight * kind, len(spans)) for kind in (~self.is_mass, self.is_mass))
        return lone, mass, (spans.end - spans.start) * spans.weight(now, half_life_days)


def refit(trust: Trust, signals: Signals, visits: Visits, rate: Floats) -> Trust:
    """The trust that best explains the visits, given each URL's rate."""
    entries, size = signals.entries, len(trust.recall)
    page_rate, read_days = rate[entries.spans.url], trust.read_days[entries.source]
    odds = _odds(page_rate, read_days).astype(np.float32)
    pages = np.bincount(entries.source, minlength=size)
    mean_odds = (sums(entries.source, odds, size) + 0.01) / (pages + 1)
    now = _newest(entries, size)
    lone_moves, mass_moves, covered_days = signals.moves(now[entries.source], tuning.TRUST_HALF_LIFE_DAYS)

    # One row for each span that a source was covering, the changed ones first, in order of source.
    parts = [(signals.changed, visits.changed), (signals.quiet, visits.quiet)]
    entry = np.concatenate([coverage.entry for coverage, _ in parts])
    covered = np.concatenate([coverage.covered.end - coverage.covered.start for coverage, _ in parts])
    length = np.concatenate([(spans.end - spans.start)[coverage.row] for coverage, spans in parts])
    weight = np.concatenate(
        [
            coverage.covered.weight(now[entries.source[coverage.entry]], tuning.TRUST_HALF_LIFE_DAYS)
            for coverage, _ in parts
        ]
    )
    counts = [np.concatenate([getattr(coverage, kind) for coverage, _ in parts]) for kind in ("lone", "mass")]
    changed = np.arange(len(entry)) < len(signals.changed.row)
    order = np.argsort(entries.source[entry], kind="stable")
    entry, changed, weight = entry[order], changed[order], weight[order].astype(np.float32)
    source, counts = entries.source[entry], [count[order] for count in counts]
    vouched = (page_rate[entry] * covered[order]).astype(np.float32)
    unwatched = (page_rate[entry] * (length - covered)[order]).clip(0).astype(np.float32)

    def fits(hazard: Floats, rows: Ints) -> Floats:
        """The log-likelihood of each source's rows, under each row of hazards."""
        hazard = np.maximum(hazard, 1e-9)
        each = np.where(changed[rows], np.log(-np.expm1(-hazard)), -hazard) * weight[rows]
        return grid.column_sums(each, source[rows], size)

    def mean(values: Floats, log_belief: Floats) -> Floats:
        return grid.total(grid.normalised(grid.likelihood(log_belief)) * values)

    miss, lifts = np.where(trust.recall > 0, 1 - trust.recall, 0.5), [trust.lift, trust.mass_lift]
    signalled = [count * _worth(odds[entry] * lift[source]) for count, lift in zip(counts, lifts, strict=True)]
    silent = unwatched + vouched * miss[source]
    # A mass move starts out as worth no more than the time that it covers.
    for kind, centre in enumerate((np.log(tuning.FIRST_ODDS), np.log(mean_odds / 2))):
        rows = np.flatnonzero(counts[kind])
        relative = (odds[entry] / mean_odds[source])[rows].astype(np.float32)
        rest = (silent + signalled[1 - kind])[rows].astype(np.float32)
        fit = fits(rest + counts[kind][rows] * _worth(np.exp(LOG_ODDS) * relative), rows)
        lifts[kind] = np.exp(mean(LOG_ODDS, fit - 2 * np.log1p(((LOG_ODDS - centre) / 3) ** 2))) / mean_odds
        signalled[kind] = counts[kind] * _worth(odds[entry] * lifts[kind][source])
    rest = (unwatched + signalled[0] + signalled[1]).astype(np.float32)
    fit = fits(rest + MISSES * vouched, np.arange(len(entry)))
    # A source cannot have caught far more changes than it has made moves.
    due = (1 - MISSES) * sums(entries.source, -np.expm1(-page_rate * read_days) / read_days * covered_days, size) / 2
    made = sums(entries.source, lone_moves + mass_moves, size) + 0.5
    fit = fit - np.where(due > made, due - made - made * np.log(np.maximum(due / made, 1)), 0)

    exposure = sums(entries.source, covered_days, size) + 1
    false_moves = lone_moves * np.exp(-_worth(odds * lifts[0][entries.source]))
    return replace(
        trust,
        recall=np.maximum(1 - mean(MISSES, fit), 1e-6),
        lift=lifts[0],
        mass_lift=lifts[1],
        false_per_day=(sums(entries.source, false_moves, size) + 0.01) / exposure,
    )


def _newest(entries: Entries, size: int) -> Floats:
    """When each source last vouched. Its record fades from then, so a source that is seldom read keeps its verdict."""
    newest = np.full(size, -np.inf)
    np.maximum.at(newest, entries.source, entries.spans.end)
    return newest


def verdicts(reads: pl.DataFrame, trust: Trust, signals: Signals, rate: Floats) -> pl.DataFrame:
    """A row per source: source, pages, precision, recall, verdict."""
    if reads.is_empty():
        return pl.DataFrame(schema=SOURCES)
    entries, size = signals.entries, len(trust.recall)
    source = entries.source
    lone, mass, _ = signals.moves(_newest(entries, size)[source], tuning.TRUST_HALF_LIFE_DAYS)
    lone_hazard, mass_hazard = trust.move_hazards(rate[entries.spans.url], source)
    real = lone * -np.expm1(-lone_hazard) + mass * -np.expm1(-mass_hazard)
    changed, quiet = signals.changed, signals.quiet
    tallies = {
        "pages": sums(source, entries.listed, size),
        "moves": sums(source, lone + mass, size),
        "mass": sums(source, mass, size),
        "real": sums(source, real, size),
        "changes": sums(source[changed.entry], changed.covered.end > changed.covered.start, size),
        "checked": sum(
            sums(source[coverage.entry], coverage.lone + coverage.mass > 0, size) for coverage in (changed, quiet)
        ),
        "recall": trust.recall,
    }
    table = reads.with_columns(pl.Series(name, np.asarray(values)[:-1], pl.Float64) for name, values in tallies.items())
    precision, recall = pl.col("real") / pl.col("moves"), pl.col("recall")
    worthless = (pl.col("moves") == 0) | (precision < 0.02)
    scattershot = (precision < tuning.SCATTERED) & ((recall < 0.2) | (pl.col("mass") > 0.8 * pl.col("moves")))
    return table.select(
        "source",
        pl.col("pages").cast(pl.Int64),
        precision=pl.when((pl.col("checked") > 0) & (pl.col("moves") > 0)).then(precision),
        recall=pl.when(pl.col("changes") > 0).then(recall),
        verdict=pl.when(pl.col("broken"))
        .then(pl.lit("broken"))
        .when(pl.max_horizontal("checked", "changes") < tuning.TESTED_VISITS)
        .then(pl.lit("untested"))
        .when(worthless | scattershot)
        .then(pl.lit("useless"))
        .when((precision >= tuning.HONEST) & (recall >= tuning.HONEST))
        .then(pl.lit("honest"))
        .when(precision >= tuning.HONEST)
        .then(pl.lit("partial"))
        .otherwise(pl.lit("noisy")),
    )
