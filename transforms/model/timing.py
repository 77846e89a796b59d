"""When, between two visits, a page changed. Every figure of past freshness and of delay follows from this.

A good plan visits a page just after it changes, so a change must not be spread evenly over its gap. It is placed by
the host's clock, the page's youth, the moves of its source, and the date that its server gave.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from recrawl.transforms import tuning
from recrawl.transforms.model import clock, estimating
from recrawl.transforms.model.evidence import Evidence
from recrawl.transforms.model.fitting import Model
from recrawl.transforms.model.history import History
from recrawl.transforms.model.spans import SECOND, Floats, Spans, sums

STEPS = 28  # into which a span is cut: a gap of one, two or four weeks then falls into whole days
_SHARES = np.linspace(0, 1, STEPS + 1)


def in_hindsight(model: Model, sample: History, as_of: datetime, cycle: timedelta) -> Model:
    """The model, with clocks that believe a weekly rhythm as soon as the visits show it."""
    if len(model.clocks.pace) == 1:
        return model
    group = model.groups.find(sample.urls)
    rate = estimating.estimate(sample, model, as_of, cycle)["change_rate"].to_numpy()
    spans = estimating.evidence_of(sample, group, model, as_of, cycle).best_timed(rate)
    clocks = clock.fit(*spans, group, model.groups.host, rate, as_of, cycle, tuning.HINDSIGHT_CAUTION)
    return replace(model, clocks=clocks)


@dataclass(frozen=True)
class Timing:
    """A row per span, and a column for its start and for the end of each of its steps."""

    spans: Spans
    hazard: Floats  # the changes to be expected since the start

    @classmethod
    def of(cls, evidence: Evidence, rate: Floats, spans: Spans) -> "Timing":
        steps, url = _steps(spans), np.repeat(spans.url, STEPS)
        usual = rate[url] * evidence.clocks.elapsed(steps, evidence.group)
        usual += evidence.youth.hazard(steps, evidence.visits, evidence.host)
        silent = (usual * _unwatched(evidence, steps) + 1e-12).reshape(-1, STEPS).cumsum(axis=1)
        hazard = np.pad(silent, ((0, 0), (1, 0))) + _of_moves(evidence, rate, spans)
        return cls(spans, hazard)

    @property
    def steps(self) -> Spans:
        return _steps(self.spans)

    def given_a_change(self, evidence: Evidence) -> Floats:
        """The chance that the first change had come by each time, for spans that are known to hold one."""
        by_hazard = np.expm1(-self.hazard) / np.expm1(-self.hazard[:, -1:])
        url, dates = self.spans.url, evidence.dates
        dated = dates.last_modified[url]
        # A page that is made for each request is always a moment old.
        inside = (self.spans.start < dated) & (dated < self.spans.end - 60 * SECOND)
        belief = (inside * dates.belief[url])[:, None]
        width = (self.spans.end - self.spans.start)[:, None] / STEPS
        passed = np.nan_to_num((_times(self.spans) - dated[:, None]) / width + 0.5).clip(0, 1)
        passed[:, 0], passed[:, -1] = 0, 1
        return np.asarray(by_hazard + belief * (1 - (1 - passed) * np.exp(-self.hazard) - by_hazard))

    def when(self, rising: Floats, level: Floats) -> Floats:
        """The time in each span at which a quantity that rises through it reaches a level, or infinity."""
        step = (rising < level[:, None]).sum(axis=1).clip(1, STEPS)
        low, high = (np.take_along_axis(rising, each[:, None], axis=1)[:, 0] for each in (step - 1, step))
        share = (step - 1 + (level - low) / np.maximum(high - low, 1e-300)) / STEPS
        time = self.spans.start + share.clip(0, 1) * (self.spans.end - self.spans.start)
        return np.where(level <= rising[:, -1], time, np.inf)

    def hazard_at(self, time: Floats) -> Floats:
        place = (STEPS * (time - self.spans.start) / (self.spans.end - self.spans.start)).clip(0, STEPS)
        return np.asarray((np.diff(self.hazard) * (place[:, None] - np.arange(STEPS)).clip(0, 1)).sum(axis=1))


def _times(spans: Spans) -> Floats:
    return np.asarray(spans.start[:, None] + (spans.end - spans.start)[:, None] * _SHARES)


def _steps(spans: Spans) -> Spans:
    times = _times(spans)
    return Spans(np.repeat(spans.url, STEPS), times[:, :-1].ravel(), times[:, 1:].ravel())


def _unwatched(evidence: Evidence, steps: Spans) -> Floats:
    """The share of each step's changes that its page's best source would have missed."""
    entries, urls = evidence.signals.entries, len(evidence.group)
    watched = entries.spans[evidence.lead]
    facts = watched.start, watched.end, evidence.trust.recall[entries.source[evidence.lead]]
    start, end, recall = (sums(watched.url, each, urls)[steps.url] for each in facts)
    middle = (steps.start + steps.end) / 2
    return np.asarray(1 - recall * ((start <= middle) & (middle <= end)))


def _of_moves(evidence: Evidence, rate: Floats, spans: Spans) -> Floats:
    """The changes since the start of each span that the moves of its page's best source stand for."""
    entries, trust, result = evidence.signals.entries, evidence.trust, np.zeros((len(spans), STEPS + 1))
    lead = evidence.lead[entries.moves.entry]
    moves, kinds = entries.moves[lead], evidence.signals.kinds[lead]
    url, source = entries.spans.url[moves.entry], entries.source[moves.entry]
    real = np.zeros(len(url))
    for kind in np.unique(kinds).tolist():
        real[kinds == kind] = trust.real(kind, rate[url[kinds == kind]], source[kinds == kind])
    pairs = (
        pl.DataFrame(vars(spans))
        .with_row_index("span")
        .join(pl.DataFrame({"url": url, "since": moves.since, "until": moves.until}).with_row_index("move"), on="url")
        .filter(pl.col("since") < pl.col("end"), pl.col("start") < pl.col("until"))
    )
    span, move = pairs["span"].to_numpy(), pairs["move"].to_numpy()
    shown = trust.shown_by(_times(spans[span]).T, moves[move], source[move]).T
    hazard = np.minimum(-np.log1p(-real[move]), tuning.SURE_HAZARD)
    np.add.at(result, span, (shown - shown[:, :1]) * hazard[:, None])
    return result
