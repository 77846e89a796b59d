"""Apply the fitted model to each URL of a shard."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from recrawl.transforms import tuning
from recrawl.transforms.model import grid
from recrawl.transforms.model.curves import harmonic, keep_days, one_or_more, two_or_more
from recrawl.transforms.model.dates import Dates
from recrawl.transforms.model.evidence import Evidence, best
from recrawl.transforms.model.fitting import Model
from recrawl.transforms.model.history import History
from recrawl.transforms.model.signals import MASS, NO_SIGNAL, WORDS, Entries
from recrawl.transforms.model.spans import Floats, Ints, Spans, Visits, sums
from recrawl.transforms.model.trust import Signals

BLOCK_URLS = 16_384  # so that their beliefs stay in the processor's cache


def estimate(history: History, model: Model, as_of: datetime, cycle: timedelta) -> pl.DataFrame:
    """A row for each row of `history.urls`, which depends on that URL and the model alone."""
    group = model.groups.find(history.urls)
    groups = np.split(group, range(BLOCK_URLS, len(group), BLOCK_URLS))
    blocks = zip(history.split(BLOCK_URLS), groups, strict=True)
    rows = pl.concat(_estimate(*block, model, as_of, cycle) for block in blocks)
    of_groups = {
        "peer_rate": grid.mean_rate(grid.rates(cycle), model.priors, cycle),
        "last_pace": model.clocks.behind(cycle),
    }
    return rows.rechunk().with_columns(pl.Series(name, each[group], pl.Float64) for name, each in of_groups.items())


def evidence_of(history: History, group: Ints, model: Model, as_of: datetime, cycle: timedelta) -> Evidence:
    rates, visits = grid.rates(cycle), Visits.of(history, as_of)
    signals = Signals.of(Entries.of(history, visits, model.reads, as_of), visits, model.trust)
    fitted = model.clocks, model.youth, model.trust, Dates.of(history.urls, as_of), model.credit
    return Evidence(rates, model.groups.host[group], group, visits, signals, *fitted)


def _estimate(history: History, group: Ints, model: Model, as_of: datetime, cycle: timedelta) -> pl.DataFrame:
    evidence = evidence_of(history, group, model, as_of, cycle)
    rates, visits, signals, host = evidence.rates, evidence.visits, evidence.signals, evidence.host
    waiting = visits.waiting
    belief = grid.normalised(grid.likelihood(evidence.log_likelihood()) * model.priors.take(group, axis=1))
    # The mean allows for the few fast pages, which visits soon find. Where visits show nothing, they never will.
    on_peers = ~evidence.informed()
    blind = on_peers & (history.urls["visits"].to_numpy() >= tuning.FEW)
    rate = np.where(blind, grid.typical_rate(rates, belief), grid.mean_rate(rates, belief, cycle))
    low, high = grid.quantiles(rates, belief, 0.05, 0.95)

    elapsed, share = model.clocks.elapsed(waiting, group), evidence.silent_share(waiting, signals.waiting)
    silent = np.where(visits.visited, rate * elapsed * share, tuning.SURE_HAZARD)
    young = model.youth.hazard(waiting, visits, host) * share
    hazards = rates * (elapsed * share).astype(np.float32) + young.astype(np.float32)
    hazards[:, ~visits.visited] = tuning.SURE_HAZARD
    url, by_rate, word, source = _strongest(evidence, belief, share)
    hazards[:, url] += by_rate
    signalled = np.zeros(len(rate))
    signalled[url] = grid.total(belief.take(url, axis=1) * by_rate)
    hazard = silent + young + signalled
    # A signal is named only where it matters to the estimate.
    told = signalled[url] > np.minimum(silent[url], 1 - tuning.MOST)
    # A build that is no surer than the time it covers is no reason for a visit.
    told &= (word != MASS) | (signalled[url] > tuning.FAR_OVER * (rate * elapsed)[url])
    words, sources = (np.full(len(rate), none, np.uint32) for none in (NO_SIGNAL, model.reads.height))
    words[url[told]], sources[url[told]] = word[told], source[told]

    pace_ahead = model.clocks.ahead(cycle)[group]
    tomorrow = Spans(waiting.url, waiting.end, waiting.end + 1)
    rate_ahead = rate * pace_ahead + model.youth.hazard(tomorrow, visits, host)
    numbers = {
        "change_rate": rate,
        "rate_low": np.minimum(low, rate),
        "rate_high": np.maximum(high, rate),
        "hazard": hazard,
        "p_changed": np.where(visits.visited, grid.total(belief * one_or_more(hazards)).clip(0, 1), 1),
        "freshness_gain": harmonic(hazard) / rate_ahead * keep_days(rate_ahead, cycle),
        "changes_gain": grid.total(belief * two_or_more(hazards)),
        "site_pace": (elapsed + 1e-9) / (1e-9 - waiting.start),
        "site_pace_ahead": pace_ahead,
        "silent_hazard": silent,
        "young_hazard": young,
        "signal_hazard": signalled,
    }
    return pl.DataFrame(
        {
            **{name: values.astype(np.float64) for name, values in numbers.items()},
            "on_peers": on_peers,
            "signal": WORDS[words],
            "signal_source": model.reads["source"].extend_constant(None, 1)[sources],
            **_best_source(evidence, rate, model.reads["source"]),
        }
    )


def _best_source(evidence: Evidence, rate: Floats, names: pl.Series) -> dict[str, pl.Series | Floats]:
    """What reading each URL's best source would tell of it, and how long ago that last vouched for it."""
    entries, trust = evidence.signals.entries, evidence.trust
    lead = np.flatnonzero(evidence.lead & entries.listed)
    url, source = entries.spans.url[lead], entries.source[lead]
    unread = Spans(
        url, np.maximum(entries.spans.end[lead], evidence.visits.waiting.start[url]).clip(max=0), np.zeros(len(url))
    )
    facts = {
        "recall": trust.recall[source],
        "precision": evidence.precision(rate)[lead],
        "unread_days": evidence.clocks.elapsed(unread, evidence.group),
        "arrival_rate": np.exp(entries.arrived[lead] / tuning.HALF_LIFE_DAYS) / tuning.HALF_LIFE_DAYS,
    }
    numbers = np.full(len(rate), len(names), np.uint32)
    numbers[url] = source
    spread: dict[str, pl.Series | Floats] = {name: sums(url, values, len(rate)) for name, values in facts.items()}
    return {"source": names.extend_constant(None, 1)[numbers], **spread}


def _strongest(evidence: Evidence, belief: Floats, silent_share: Floats) -> tuple[Ints, Floats, Ints, Ints]:
    """For visited URLs with a signal since: the strongest source's hazards on the grid, its word and the source."""
    coverage = evidence.signals.waiting
    coverage = coverage[coverage.moved() & evidence.visits.visited[coverage.covered.url]]
    # A build stands for the time that it covers, so it counts only for what a better source would have missed.
    coverage.moves[MASS] *= np.where(evidence.lead[coverage.entry], 1, silent_share[coverage.covered.url])
    # A copy that is surely stale is no staler for more moves.
    url, hazards = coverage.covered.url, np.minimum(evidence.move_hazard(coverage), tuning.SURE_HAZARD)
    top = best(url, grid.total(belief.take(url, axis=1) * hazards))
    source = evidence.signals.entries.source[coverage.entry[top]]
    worth = evidence.trust.lift[:, source] * coverage.moves[:, top]
    return url[top], hazards[:, top], worth.argmax(axis=0), source
