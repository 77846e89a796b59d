"""Check each source against the visits that followed its moves and its silences."""

from dataclasses import replace

import numpy as np
import polars as pl

from recrawl.transforms import tuning
from recrawl.transforms.model import grid
from recrawl.transforms.model.signals import EDITS, LEFT, MASS, NO_SIGNAL, Entries
from recrawl.transforms.model.spans import Floats, Ints, Visits, sums
from recrawl.transforms.model.trust import Signals, Trust, chance, hazard

MISSES = np.array([1, 0.92, 0.8, 0.65, 0.5, 0.35, 0.22, 0.12, 0.06, 0.03, 0.015], dtype=np.float32)[:, None]
LOG_ODDS = np.linspace(-9, 9, 19, dtype=np.float32)[:, None]  # that a move is real, on the source's average page
STEPS = 4  # of EM, on what a host's sources have in common
SOURCES = pl.Schema({"source": str, "pages": int, "precision": float, "recall": float, "verdict": str})


def refit(trust: Trust, signals: Signals, visits: Visits, rate: Floats, host: Ints) -> Trust:
    """The trust that best explains the visits, given each URL's rate and host."""
    entries, size = signals.entries, len(trust.recall)
    page_rate = rate[entries.spans.url]
    pages = np.bincount(entries.source, minlength=size)
    now = _newest(entries, size)[entries.source]
    made, covered_days = signals.faded(now, tuning.HALF_LIFE_DAYS)
    family = np.full(size, host.max(initial=0) + 1)
    family[entries.source] = host[entries.spans.url]

    # One row for each span that a source covered, in order of source. A page that is gone bears out its leaving.
    lost = signals.waiting[visits.lost[signals.waiting.covered.url] & (signals.waiting.moves[LEFT] > 0)]
    parts = [(signals.changed, visits.changed), (lost, visits.waiting), (signals.quiet, visits.quiet)]
    entry = np.concatenate([each.entry for each, _ in parts])
    order = np.argsort(entries.source[entry], kind="stable")
    covered, length, weight, counts = (
        np.concatenate(columns, axis=-1)[..., order].astype(np.float32)
        for columns in (
            [each.covered.end - each.covered.start for each, _ in parts],
            [(spans.end - spans.start)[each.row] for each, spans in parts],
            [each.covered.weight(now[each.entry], tuning.HALF_LIFE_DAYS) for each, _ in parts],
            [each.moves for each, _ in parts],
        )
    )
    changed, entry = order < len(signals.changed.row) + len(lost.row), entry[order]
    source, row_rate = entries.source[entry], page_rate[entry].astype(np.float32)
    vouched, unvouched = row_rate * covered, row_rate * (length - covered).clip(0)

    def fits(hazards: Floats, rows: Ints) -> Floats:
        """The log-likelihood of each source's rows, under each row of hazards."""
        hazards = np.maximum(hazards, 1e-9)
        each = np.where(changed[rows], np.log(-np.expm1(-hazards)), -hazards) * weight[rows]
        return grid.column_sums(each, source[rows], size)

    lift = trust.lift.copy()
    signalled = np.zeros_like(counts)
    for kind in np.flatnonzero(counts.any(axis=1)).tolist():
        signalled[kind] = hazard(counts[kind], trust.real(kind, row_rate, source))
    silent = unvouched + vouched * np.where(trust.recall > 0, 1 - trust.recall, 0.5)[source].astype(np.float32)
    for kind in range(NO_SIGNAL):
        odds = trust.odds(kind, page_rate, entries.source)
        usual = (sums(entries.source, odds, size) + trust.odds(kind, np.full(size, 0.01), np.arange(size))) / (
            pages + 1
        )
        # A mass move starts out as worth no more than the time that it covers.
        centre = np.log(usual / 2 if kind == MASS else tuning.FIRST_ODDS)
        if not len(rows := np.flatnonzero(counts[kind])):
            lift[kind] = np.exp(centre) / usual
            continue
        relative = (odds[entry[rows]] / usual[source[rows]]).astype(np.float32)
        rest = silent[rows] + signalled[:, rows].sum(axis=0) - signalled[kind, rows]
        fit = fits(rest + hazard(counts[kind, rows], chance(np.exp(LOG_ODDS) * relative)), rows)
        lift[kind] = np.exp(_mean(LOG_ODDS, fit, (1 + ((LOG_ODDS - centre) / 3) ** 2) ** -2, family)) / usual
        signalled[kind, rows] = hazard(counts[kind, rows], chance(odds[entry[rows]] * lift[kind, source[rows]]))
    fit = fits(unvouched + signalled.sum(axis=0) + MISSES * vouched, np.arange(len(entry)))

    trust = replace(trust, lift=lift)
    false = made * (1 - np.stack([trust.real(kind, page_rate, entries.source) for kind in range(NO_SIGNAL)]))
    exposure = sums(entries.source, covered_days, size) + 1
    return replace(
        trust,
        recall=np.maximum(1 - _mean(MISSES, fit, np.ones_like(MISSES), family), 1e-6),
        false_per_day=(sums(entries.source, false[EDITS].sum(axis=0), size) + 0.01) / exposure,
        false_mass_per_day=sums(entries.source, false[MASS], size) / exposure,
        usual_rate=sums(entries.source, page_rate, size) / pages.clip(1),
    )


def _mean(values: Floats, log_likelihood: Floats, first: Floats, family: Ints) -> Floats:
    """Each source's expected value. A shop's listing pages each say little, but are much like one another."""
    likelihood, first = grid.likelihood(log_likelihood), grid.normalised(first)
    belief = grid.normalised(likelihood * first)
    for _ in range(STEPS if np.bincount(family).max() > 1 else 0):
        others = np.stack([np.bincount(family, row)[family] for row in belief]) - belief
        belief = grid.normalised(likelihood * (others.clip(0) + tuning.FIRST_PEERS * first))
    return grid.total(belief * values)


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
    source, changed, kinds = entries.source, signals.changed, [*range(EDITS.stop), MASS]
    made, _ = signals.faded(_newest(entries, size)[source], tuning.HALF_LIFE_DAYS)
    real = np.sum([made[kind] * trust.real(kind, rate[entries.spans.url], source) for kind in kinds], axis=0)
    tallies = {
        "pages": sums(source, entries.listed, size),
        "moves": sums(source, made[kinds].sum(axis=0), size),
        "mass": sums(source, made[MASS], size),
        "real": sums(source, real, size),
        "changes": sums(source[changed.entry], changed.covered.end > changed.covered.start, size),
        "checked": sum(
            sums(source[each.entry], each.moves[kinds].sum(axis=0) > 0.5, size) for each in (changed, signals.quiet)
        ),
        "recall": trust.recall,
    }
    table = reads.with_columns(pl.Series(name, np.asarray(values)[:-1], pl.Float64) for name, values in tallies.items())
    precision, recall = pl.col("real") / pl.col("moves"), pl.col("recall")
    worthless = (pl.col("moves") == 0) | (precision < 0.02)
    scattershot = (precision < 1 - tuning.HONEST) & (
        (recall < 1 - tuning.MOST) | (pl.col("mass") > tuning.MOST * pl.col("moves"))
    )
    return table.select(
        "source",
        pl.col("pages").cast(pl.Int64),
        precision=pl.when((pl.col("checked") > 0) & (pl.col("moves") > 0)).then(precision),
        recall=pl.when(pl.col("changes") > 0).then(recall),
        verdict=pl.when(pl.col("broken"))
        .then(pl.lit("broken"))
        .when(pl.max_horizontal("checked", "changes") < tuning.ENOUGH)
        .then(pl.lit("untested"))
        .when(worthless | scattershot)
        .then(pl.lit("useless"))
        .when((precision >= tuning.HONEST) & (recall >= tuning.HONEST))
        .then(pl.lit("honest"))
        .when(precision >= tuning.HONEST)
        .then(pl.lit("partial"))
        .otherwise(pl.lit("noisy")),
    )
