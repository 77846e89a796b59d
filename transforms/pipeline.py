"""The one wiring, from the state that replay.py folds: summarise, fit, score, select.

`Planner`, a home and a Dask cluster differ only in the `Shards` that they pass in. Only small summaries cross shards.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, ParamSpec, Protocol, TypeVar

import polars as pl

from recrawl.budget import Budget
from recrawl.settings import Settings
from recrawl.tables import PLAN
from recrawl.transforms import billing, schemas
from recrawl.transforms.cycle import Cycle
from recrawl.transforms.history import followup, pages, redirects
from recrawl.transforms.history.arms import IN_CONTROL
from recrawl.transforms.history.state import State, among, within
from recrawl.transforms.hosts import (
    dropouts,
    incidents,
    missing_hashes,
    outages,
    prices,
    stand_ins,
    validators,
    verdicts,
)
from recrawl.transforms.hosts import health as hosts
from recrawl.transforms.hosts.activity import Activity
from recrawl.transforms.hosts.returns import Returns
from recrawl.transforms.hosts.verdicts import Verdicts
from recrawl.transforms.model import estimating, fitting, sampling, timing
from recrawl.transforms.model.evidence import Evidence
from recrawl.transforms.model.history import History
from recrawl.transforms.plan import alarms, allowance, chances, costs, curve, life, scores, selection, table, warnings
from recrawl.transforms.plan import reads as reading
from recrawl.transforms.service import hindsight
from recrawl.transforms.service.hindsight import Correction, Window
from recrawl.transforms.site import frontier
from recrawl.transforms.site.outline import Outline, as_moved

P = ParamSpec("P")
T = TypeVar("T")


class Shard(NamedTuple):
    state: State
    urls: pl.DataFrame  # DESCRIBED
    planned: pl.DataFrame  # AWAITED
    keys: tuple[int, int] = (0, 2**64 - 1)
    outline: Outline = Outline()

    @classmethod
    def of(
        cls, state: State, planned: pl.DataFrame, keys: tuple[int, int], outline: Outline, settings: Settings
    ) -> "Shard":
        return cls(state, outline.applied(pages.describe(state, settings)), planned, keys, outline)


class Shards(Protocol):
    """Where the shards are, and who works on them. Work and its results can be pickled.

    The `last` pass may let go of each shard as it goes.
    """

    @property
    def count(self) -> int: ...
    def map(self, name: str, work: Callable[[Shard], T], /, last: bool = False) -> list[T]: ...
    def once(self, name: str, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...


@dataclass(frozen=True)
class Health:
    """What is true of the hosts, and so what their fetches prove."""

    hosts: pl.DataFrame  # HOSTS
    verdicts: Verdicts
    unhashed_days: pl.Series
    hashes_are_usual: bool
    outages: pl.DataFrame  # OUTAGES
    returns: Returns


@dataclass(frozen=True)
class Fit:
    """What the whole crawl says, which is all that one shard needs to know of the others."""

    health: Health
    groups: pl.DataFrame  # GROUPS
    redirects: pl.DataFrame  # REDIRECTS
    recent_signals: pl.DataFrame  # RECENT_SIGNALS, as passed on to their targets
    followup: pl.DataFrame  # FOLLOWUP
    reporting: pl.DataFrame  # REPORTING
    reads: pl.DataFrame  # READS
    sources: pl.DataFrame  # SOURCES
    model: fitting.Model
    yields: pl.DataFrame  # YIELDS
    dropouts: pl.DataFrame  # DROPOUTS
    frontier: frontier.Frontier


class Offer(NamedTuple):
    """One shard's part in the plan. Its candidates are many, so they may wait on disk until called for."""

    candidates: Callable[[], pl.DataFrame]  # CANDIDATES
    demand: pl.DataFrame  # DEMAND
    read_gains: pl.DataFrame  # READ_GAINS
    tally: pl.DataFrame
    names_in_use: set[tuple[str, str]]


def fit(
    shards: Shards,
    settings: Settings,
    cycle: Cycle,
    activity: Activity,
    ever: Activity,
    found: Verdicts,
    reads: pl.DataFrame,
    sources: Callable[[pl.DataFrame], pl.DataFrame],
) -> tuple[Fit, Shard]:
    """Summarise the shards, and fit the model to a sample of them, which is returned too.

    `activity` is the recent part of `ever`. `sources` gives those of the settings, once it has the verdicts on them.
    """
    unhashed = missing_hashes.days_without(activity)
    counted = zip(*shards.map("count", partial(_count, cycle, unhashed, found.stand_ins)), strict=True)
    sizes, tally, failing, edges, passed, followed = (pl.concat(each, how="diagonal") for each in counted)
    groups, returns = sampling.add_up(sizes), Returns.of(ever, cycle)
    down = outages.find(failing, found.incidents, returns, cycle)
    nominate = (
        partial(_nominate, down, outages.tried(failing, down), unhashed, found.stand_ins) if down.height else None
    )
    sampled = shards.map("sample", partial(_sample, groups, nominate))
    urls, versions, signals, *nominees = map(pl.concat, zip(*sampled, strict=True))
    sample = Shard(State(versions=versions, recent_signals=signals), urls, schemas.AWAITED.to_frame())

    edges = edges.filter(~incidents.excused(edges, found.incidents)) if edges.height else edges
    targets, passed = redirects.resolve(edges, passed)
    tally = hosts.with_targets(hosts.add_tallies([tally]) if shards.count > 1 else tally, targets)
    answers = validators.behaviour(activity).join(activity.map(prices.of_failures), on="host", how="left")
    assessed = hosts.assess(tally, found.incidents, down, answers, reads["source"], settings, cycle)
    plans, reporting = followup.add_up(followed)
    hashing = unhashed, missing_hashes.are_usual(activity)
    health = Health(
        hosts.with_silence(assessed, reporting),
        found,
        *hashing,
        outages.with_probes(down, *nominees) if nominees else down,
        returns,
    )

    history = _history(sample, health, passed, reads)
    model = shards.once("fit", fitting.fit, history, cycle.as_of, cycle.length)
    rest = (
        sources(model.sources),
        model,
        chances.yields(history.urls),
        dropouts.find(history.urls, groups, health.hosts),
        frontier.find(history.urls, cycle),
    )
    return Fit(health, groups, targets, passed, plans, reporting, reads, *rest), sample


def _failing(shard: Shard, unhashed: pl.Series, notices: pl.DataFrame) -> pl.DataFrame:
    urls = missing_hashes.as_visits(shard.urls, unhashed)
    return outages.with_failures(stand_ins.without_stand_ins(urls, shard.state.versions, notices)[0])


def _count(cycle: Cycle, unhashed: pl.Series, notices: pl.DataFrame, shard: Shard) -> tuple[pl.DataFrame, ...]:
    urls = _failing(shard, unhashed, notices)
    edges = shard.outline.inside(redirects.edges(as_moved(urls)), urls)
    urls = _pages_of(urls)
    return (
        prices.tally(urls, cycle),
        hosts.tally(stand_ins.as_missing(urls), cycle),
        outages.tally(urls),
        edges,
        shard.state.recent_signals.filter(among(edges["source_key"])),
        followup.follow_up(shard.planned, shard.urls, shard.state.versions, cycle),
    )


def _nominate(
    down: pl.DataFrame, tried: pl.DataFrame, unhashed: pl.Series, notices: pl.DataFrame, shard: Shard
) -> pl.DataFrame:
    theirs = shard._replace(urls=shard.urls.filter(pl.col("host").is_in(down["host"].implode())))
    return outages.nominees(_failing(theirs, unhashed, notices), down, tried)


def _sample(groups: pl.DataFrame, nominate: Callable[[Shard], pl.DataFrame] | None, shard: Shard) -> list[pl.DataFrame]:
    # What the control group's fetches show would flatter the plans, which are to do without them.
    if (urls := _pages_of(shard.urls).filter(~IN_CONTROL)).height < shard.urls.height:
        shard = _only(shard, urls)
    sample = sampling.take(groups, shard.urls, shard.state.versions, shard.state.recent_signals)
    return [*sample, nominate(shard)] if nominate else sample


def _pages_of(urls: pl.DataFrame) -> pl.DataFrame:
    """What an alias has shown is in its page's history, and must not count twice."""
    return urls.filter(pl.col("alias_of").is_null()) if urls["alias_of"].count() else urls


def _only(shard: Shard, urls: pl.DataFrame) -> Shard:
    state = State(*(rows.filter(among(urls["key"])) for rows in vars(shard.state).values()))
    return shard._replace(state=state, urls=urls)


def in_hindsight(fit: Fit, sample: Shard, cycle: Cycle) -> Fit:
    """The fit by which past changes are placed in their gaps."""
    history = _history(sample, fit.health, fit.recent_signals, fit.reads)
    return replace(fit, model=timing.in_hindsight(fit.model, history, cycle.as_of, cycle.length))


def evidence(shard: Shard, keys: pl.Series, fit: Fit, cycle: Cycle) -> tuple[History, Evidence]:
    """What is known of some of a shard's URLs."""
    history = _history(_only(shard, shard.urls.filter(among(keys))), fit.health, fit.recent_signals, fit.reads)
    group = fit.model.groups.find(history.urls)
    return history, estimating.evidence_of(history, group, fit.model, cycle.as_of, cycle.length)


def for_hindsight(shard: Shard, scored: pl.DataFrame, cycle: Cycle, shards: int) -> tuple[pl.DataFrame, Shard]:
    """The scores of a shard's pages that are looked back on, and the part of it that they are."""
    pages = hindsight.sample(scored, shard.state.facts, shards, cycle)
    return pages, _only(shard, shard.urls.filter(among(pages["key"])))._replace(planned=shard.planned.clear())


def look_back(samples: list[tuple[pl.DataFrame, Shard]], fit: Fit, cycle: Cycle, window: Window) -> pl.DataFrame | None:
    """HINDSIGHT, unless there is no copy."""
    if (pages := pl.concat(pages for pages, _ in samples)).is_empty():
        return None
    state = State(*map(pl.concat, zip(*(vars(each.state).values() for _, each in samples), strict=True)))
    whole = Shard(state, pl.concat(each.urls for _, each in samples), schemas.AWAITED.to_frame())
    return hindsight.look_back(pages, *evidence(whole, pages["key"], fit, cycle), window, Correction.of(fit.followup))


def _history(shard: Shard, health: Health, passed: pl.DataFrame, reads: pl.DataFrame) -> History:
    """What the model may learn from: each fetch and each signal, taken for what it proves."""
    urls, versions = missing_hashes.as_visits(shard.urls, health.unhashed_days), shard.state.versions
    urls, versions = verdicts.of_state(urls, versions, health.verdicts)
    urls, versions = validators.without_false_304s(urls, versions, health.hosts)
    versions = missing_hashes.without_bare_hints(urls, versions) if health.hashes_are_usual else versions
    urls = validators.with_date_trust(outages.with_failures(urls), health.hosts)
    return History(urls, versions, redirects.with_passed_signals(shard.state.recent_signals, passed, urls), reads)


def score(shard: Shard, fit: Fit, settings: Settings, cycle: Cycle, budget: Budget) -> pl.DataFrame:
    """SCORES, in the order of keys. Each line adds the columns that schemas.py lists under its name."""
    if (targets := fit.redirects.filter(within(shard.keys))).height:
        state = shard.state.knowing(targets)
        shard = shard._replace(state=state, urls=shard.outline.applied(pages.describe(state, settings, targets)))
    history = _history(shard, fit.health, fit.recent_signals, fit.reads)
    urls = scores.with_estimate(history.urls, estimating.estimate(history, fit.model, cycle.as_of, cycle.length), cycle)
    urls = hosts.with_host(urls, fit.health.hosts)
    urls = outages.with_outage(urls, fit.health.outages)
    urls = life.with_state(as_moved(urls), history.recent_signals, fit.health.verdicts.incidents, cycle)
    urls = life.with_dates(urls, history.versions)
    urls = followup.with_unreported(urls, shard.planned, fit.followup, cycle)
    urls = chances.with_chance(urls, fit.health.returns, fit.yields, cycle)
    urls = life.with_holds(urls, history.versions, fit.frontier.starved(), cycle)
    urls = costs.with_validators(urls, settings.policy, cycle)
    urls = costs.with_costs(urls, fit.groups, budget.unit, settings.costs)
    urls = scores.with_priority(urls, settings.policy, cycle)
    return reading.with_record(urls, fit.sources, fit.model.sources)


def score_sample(sample: Shard, fit: Fit, settings: Settings, cycle: Cycle, budget: Budget) -> pl.DataFrame:
    """The sample's pages that are kept fresh, each with the `weight` of the URLs that it stands for."""
    scored = score(sample, replace(fit, redirects=fit.redirects.clear()), settings, cycle, budget)
    weighted = sampling.weighted(scored.filter(scores.kept_fresh(), ~scores.given_up()), fit.groups)
    return curve.with_paces(weighted, fit.model, Correction.of(fit.followup).factor, cycle)


def afford(
    weighted: Callable[[], pl.DataFrame],
    fit: Fit,
    ledger: Callable[[], pl.LazyFrame],
    settings: Settings,
    cycle: Cycle,
    budget: Budget,
    spent: float = 0,
    in_flight: float = 0,
) -> allowance.Afforded:
    """This cycle's budget. Only an allowance or a target calls for the `weighted` scores of the sample.

    `in_flight` is what was planned and is not in the log yet.
    """
    if not budget.period and not settings.target:
        return allowance.Afforded(budget, budget.amount)
    sample, used = weighted(), 0.0
    if budget.period:
        start, _ = allowance.period_of(cycle.as_of, budget.period, settings.first_day)
        days = ledger().filter(pl.col("day").is_between(start.date(), cycle.as_of.date()))
        used = days.select(pl.col(budget.unit).sum()).collect().item() + in_flight
    paid = spent + billing.polling_spend(fit.reads, budget.unit, settings, cycle)
    market = _market(reading.gains(sample, cycle.length), fit, settings, cycle, budget)
    return allowance.afford(sample, market, budget, used, paid, settings, cycle)


def _market(gains: pl.DataFrame, fit: Fit, settings: Settings, cycle: Cycle, budget: Budget) -> reading.Market:
    return reading.Market.of(reading.priced(fit.sources, fit.groups, budget.unit, settings), gains, cycle.now, settings)


def plan(
    shards: Shards,
    fit: Fit,
    settings: Settings,
    cycle: Cycle,
    afforded: allowance.Afforded,
    keep: Callable[[Shard, pl.DataFrame, Offer], tuple[Offer, T]],
    spent: float = 0,
) -> tuple[table.Plan, list[T]]:
    """Score each shard, and select. `keep` sees it with its scores, and may put them and its offer aside.

    `spent` is what the cycle's fetches have cost.
    """
    offered = shards.map("score", partial(_offer, fit, settings, cycle, afforded.budget, shards.count, keep), last=True)
    made = shards.once("select", _select, [offer for offer, _ in offered], fit, settings, cycle, afforded, spent)
    return made, [kept for _, kept in offered]


def _offer(
    fit: Fit,
    settings: Settings,
    cycle: Cycle,
    budget: Budget,
    shards: int,
    keep: Callable[[Shard, pl.DataFrame, Offer], T],
    shard: Shard,
) -> T:
    scored = score(shard, fit, settings, cycle, budget)
    candidates = selection.shortlist(selection.candidates(scored, cycle), settings, budget.amount, shards)
    read_gains = reading.gains(scored, cycle.length) if fit.sources.height else schemas.READ_GAINS.to_frame()
    counts = warnings.tally(scored), warnings.names_in_use(scored, settings)
    return keep(
        shard, scored, Offer(partial(pl.DataFrame, candidates), selection.demand(scored, cycle), read_gains, *counts)
    )


def _select(
    offers: list[Offer], fit: Fit, settings: Settings, cycle: Cycle, afforded: allowance.Afforded, spent: float
) -> table.Plan:
    budget, price = afforded.budget, afforded.price
    candidates = selection.combine((each.candidates() for each in offers), settings, budget.amount)
    demand = pl.concat(each.demand for each in offers)
    tally = pl.concat(each.tally for each in offers)
    polling = billing.polling_spend(fit.reads, budget.unit, settings, cycle)
    left = max(budget.amount - polling - spent, 0)
    sources, revisits = PLAN.to_frame(), fit.sources.select("source", cycles=1.0)
    if fit.sources.height:
        market = _market(reading.add_up([each.read_gains for each in offers]), fit, settings, cycle, budget)
        on_merit = left * (1 - settings.reserves.audit - settings.reserves.reestimate)
        price = reading.clearing_price(market, candidates, on_merit) if price is None else price
        sources = reading.buy(market, price, left)
        # A backlog's price is that of a few cycles, and must not keep a source from telling of what is more urgent.
        revisits = reading.revisits(market, afforded.price or min(price, afforded.steady_price))
    on_reads = float(sources["expected_cost"].sum())
    chosen = table.ranked(
        selection.select(candidates, demand, left - on_reads, settings, cycle), fit.health.hosts, cycle
    )
    notes = [
        *warnings.about_the_log(tally, fit.groups, fit.followup, fit.health.unhashed_days, budget),
        *alarms.about_the_hosts(fit.health.hosts, cycle),
        *warnings.about_the_pages(tally, fit.health.verdicts.having("alike"), fit.dropouts),
        *warnings.about_the_spend(tally, demand, chosen, on_reads, left, budget),
        *warnings.about_the_record(fit.sources, fit.model.sources),
        *warnings.about_the_settings(tally, demand, chosen, polling, settings, budget),
        *warnings.about_unmatched_settings([each.names_in_use for each in offers], fit.groups, fit.sources, settings),
    ]
    return table.Plan(*table.visits(sources, chosen, cycle, budget), chosen, polling, tally, revisits, notes)
