"""Fit what URLs share: priors on rates, clocks, what youth means on each host, and trust in sources."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import polars as pl

from recrawl.transforms.model import checking, clock, dates, grid, hours, priors, trust
from recrawl.transforms.model.evidence import Evidence
from recrawl.transforms.model.history import History
from recrawl.transforms.model.signals import Entries, source_reads
from recrawl.transforms.model.spans import Floats, Visits
from recrawl.transforms.model.youth import Youth

SIGNAL_ROUNDS = 3  # rates and trust each need the other
PRIOR_STEPS = 6


@dataclass(frozen=True)
class Model:
    groups: priors.Groups
    priors: Floats  # a column per group
    clocks: clock.Clocks
    youth: Youth
    trust: trust.Trust
    credit: tuple[Floats, Floats]  # what is left of the belief in each host's dates, and in each source's
    reads: pl.DataFrame
    sources: pl.DataFrame  # source, pages (in the sample), precision, recall, verdict

    def best_hours(self) -> pl.DataFrame:
        """Each host's `best_hour`, where it has one."""
        own = self.groups.codes[:-1] % (len(self.groups.page_types) + 1) == len(self.groups.page_types)
        best = hours.best_hour(self.clocks.hours)[self.clocks.of_group[:-1][own]]
        return pl.DataFrame({"host": self.groups.hosts, "best_hour": pl.Series(best, nan_to_null=True).cast(pl.Int64)})


def fit(sample: History, as_of: datetime, cycle: timedelta) -> Model:
    """Fit from nothing, so that the same record always gives the same model."""
    rates, visits, reads = grid.rates(cycle), Visits.of(sample, as_of), source_reads(sample)
    groups, group = priors.Groups.of(sample.urls)
    host, hosts = groups.host[group], len(groups.hosts) + 1
    entries = Entries.of(sample, visits, reads, as_of)
    untried = trust.Trust.blank(reads, entries, cycle)
    signals = trust.Signals.of(entries, visits, untried)
    plain = clock.Clocks.plain(len(groups.codes))
    dated, young = dates.Dates.of(sample.urls, as_of), Youth.blank(visits, host, hosts)
    sources = len(untried.recall)
    credit = (
        dates.variety(host, dated.last_modified, hosts),
        dates.variety(entries.source, entries.first_lastmod, sources) * dates.borne_out(entries, visits, sources),
    )
    known = Evidence(rates, host, group, visits, signals, plain, young, untried, dated, credit)
    start = grid.first_belief(rates, cycle)
    prior = start.repeat(len(groups.codes), axis=1)
    rounds = SIGNAL_ROUNDS if reads.height else 1
    for number in range(rounds):
        if number:
            known = replace(known, signals=trust.Signals.of(entries, visits, known.trust))
        likelihood = grid.likelihood(known.log_likelihood())
        prior = priors.refit(prior, likelihood, known.informed(), group, groups, start, max(PRIOR_STEPS // rounds, 3))
        belief = grid.normalised(likelihood * prior.take(group, axis=1))
        rate = grid.mean_rate(rates, belief, cycle)
        clocks = clock.fit(*known.best_timed(rate), group, groups.host, rate, as_of, cycle)
        youth = known.youth.refit(visits, host, group, rate, clocks)
        believed = checking.refit(known.trust, known.signals, visits, rate, host) if reads.height else untried
        known = replace(known, clocks=clocks, youth=youth, trust=believed)
    verdicts = checking.verdicts(reads, known.trust, known.signals, rate)
    return Model(groups, prior, known.clocks, known.youth, known.trust, credit, reads, verdicts)
