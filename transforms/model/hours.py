"""The hours of the day at which each host's pages change, as far as visits at any spacing show them."""

import numpy as np

from recrawl.transforms import tuning
from recrawl.transforms.model.cells import Cells
from recrawl.transforms.model.spans import Floats, Ints, Spans, sums

STEPS = 12  # of EM
BELIEFS = np.array([0, 0.25, 0.5, 0.75, 0.9, 0.99])


def fit(changed: Spans, quiet: Spans, clock: Ints, clocks: int, rate: Floats, phase: float) -> Floats:
    """A row per clock: the share of a day's changes in each hour of UTC. `phase` is how far into its day now is.

    A profile is believed as far as that of every other day foretells the days between, so one release makes none.
    """
    flat = np.full((clocks, 24), 1 / 24)
    changed, quiet = (spans[clock[spans.url] > 0] for spans in (changed, quiet))
    length = changed.end - changed.start
    if np.count_nonzero(np.abs(length - np.rint(length)) > 1 / 24) < tuning.CLOCK_CHANGES:
        return flat  # whole days tell nothing of hours

    def cells(spans: Spans) -> tuple[Cells, Floats]:
        return Cells.of(flat.shape, clock[spans.url], 24 * (spans.start + phase), 24 * (spans.end + phase)), rate[
            spans.url
        ]

    def profile(spans: Cells, rates: Floats, against: Floats) -> Floats:
        shares, exposure = flat, against + spans.spread(rates)
        for _ in range(STEPS):
            found = shares * (spans.support(rates, shares) + exposure - against)
            shares = (found + tuning.PACE_DOUBT) / (exposure + 24 * tuning.PACE_DOUBT)
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    def fits(shares: Floats, spans: Cells, rates: Floats) -> Floats:
        found = np.log(-np.expm1(-(rates * spans.total(shares)).clip(1e-12)))
        return np.asarray(sums(spans.row, found, clocks) - (shares * against).sum(axis=1) / 2)

    unchanged, rates = cells(quiet)
    against, odd = unchanged.spread(rates), np.floor(changed.end + phase) % 2 == 1
    halves = cells(changed[odd]), cells(changed[~odd])
    learned = [profile(*half, against / 2) for half in halves]
    foretold = np.array(
        [sum(fits(flat + belief * (learned[n] - flat), *halves[1 - n]) for n in (0, 1)) for belief in BELIEFS]
    )
    belief = BELIEFS[foretold.argmax(axis=0)] * (foretold.max(axis=0) > foretold[0] + tuning.ENOUGH)
    return np.asarray(flat + belief[:, None] * ((learned[0] + learned[1]) / 2 - flat))


def warped(spans: Spans, clock: Ints, shares: Floats, phase: float) -> Spans:
    """The spans on a clock that runs through each hour by its share. Now and each whole day before it stay put."""
    if (shares == shares[0, 0]).all():
        return spans
    row, now = clock[spans.url], np.full(len(spans), 24 * phase)
    start, end = (
        -Cells.of((len(shares), 24), row, 24 * time + now, now).total(shares) for time in (spans.start, spans.end)
    )
    return Spans(spans.url, start, end)


def best_hour(shares: Floats) -> Floats:
    """The hour of UTC at which a daily visit keeps copies freshest, or NaN where the hour hardly matters."""
    waited = (np.arange(24)[:, None] - np.arange(24) - 0.5) % 24  # by the hour of the visit, and of the change
    hours_stale = shares @ waited.T
    return np.where(hours_stale.min(axis=1) < 12 * (1 - tuning.NOTABLE), hours_stale.argmin(axis=1), np.nan)
