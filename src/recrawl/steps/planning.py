"""Make a plan from a home: count, sample, fit, score and select, a shard at a time."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from uuid import uuid4

import polars as pl

from recrawl.budget import Budget
from recrawl.errors import RecrawlError
from recrawl.home.folder import Change, Home
from recrawl.home.parts import RESULTS, STATE, Part, Parts, within, write_part
from recrawl.settings import Settings
from recrawl.settings.planning import Policy
from recrawl.sources.catalog import Known
from recrawl.sources.schedule import due_in_plan
from recrawl.steps import folding, publishing
from recrawl.steps.runner import Runner
from recrawl.steps.summary import Summary, summarize
from recrawl.tables import URL_STATS
from recrawl.transforms import census, model
from recrawl.transforms.census import Census, Crawl, Sample, Shard
from recrawl.transforms.health import bills
from recrawl.transforms.history.fold import distinct_reads
from recrawl.transforms.history.followup import PLANS_FOLLOWED
from recrawl.transforms.history.urls import shard_range
from recrawl.transforms.occasion import ACTIVITY_WINDOW, Occasion, cycle_number, in_utc
from recrawl.transforms.plan import curve, notes, scores, selection, stats
from recrawl.transforms.plan import table as plan
from recrawl.transforms.plan.selection import Offer

# What `explain` and the report need of a score, beside the columns of url_stats.
_FACTORS = ("key", "repeats", "bytes", "value", "objective", "gain", "chance", "health", "expected_cost", "priority")
_DETAILS = ("held", "on_peers", "signal", "signal_source", "p_304", "page_bytes", "moved_to", "age_days", "deadline")
_PILED_CANDIDATES = 500_000  # before those that cannot be reached are let go


@dataclass(frozen=True)
class Request:
    """What a user may ask of one plan. The settings fill in the rest."""

    budget: str | float | None = None
    as_of: datetime | None = None
    policy: Policy | None = None
    out: Path | None = None
    remaining: bool = False

    def budget_under(self, settings: Settings) -> Budget:
        if self.budget is not None:
            return Budget.parse(self.budget)
        if settings.budget is None:
            raise RecrawlError("no budget: give --budget, such as 500, 2GB or 5000credits, or set one in recrawl.toml")
        return settings.budget


@dataclass(frozen=True)
class _Job:
    parts: Parts  # the state, and the earlier plans that bear on this one
    shards: int
    occasion: Occasion
    scratch: Path
    kept: dict[int, Shard] | None  # from one pass to the next, where there is room

    def load(self, number: int) -> Shard:
        if self.kept and number in self.kept:
            return self.kept[number]
        keys = shard_range(number, self.shards)
        shard = Shard.of(self.parts.state(keys), self.parts.scan("planned", keys).collect(), self.occasion)
        if self.kept is not None:
            self.kept[number] = shard
        return shard


@dataclass(frozen=True)
class _Scored:
    part: Part
    candidates: Path
    demand: pl.DataFrame
    tally: pl.DataFrame


def make_plan(home: Home, request: Request, runner: Runner | None = None) -> Summary:
    """Write a plan, and keep what was worked out for the views."""
    runner = runner or Runner(home.settings.compute)
    with home.changing() as change:
        job = runner.step("prepare", _prepare, home, change, request, runner)
        counted = census.add_up(runner.over_shards("count", partial(_count, job), job.shards))
        samples = runner.over_shards("sample", partial(_sample, job, counted), job.shards)
        crawl, sample, prices = runner.step("fit", _fit, counted, samples, job.occasion)
        # The activity is large, and all that scoring needs of it is in the hosts' rows.
        light = replace(crawl, occasion=job.occasion.without_activity())
        scored = runner.over_shards(
            "score", partial(_score, replace(job, occasion=light.occasion), light, prices), job.shards
        )
        made, summary = runner.step("select", _select, scored, crawl, job.parts)

        change.swap(change.parts.of(*RESULTS), (each.part for each in scored))
        change.add("sample", sample)
        change.add("chosen", made.visits)
        change.add("host_stats", stats.host_stats(crawl, made.visits))
        change.add("source_stats", stats.source_stats(crawl))
        change.add("followup", crawl.followup)
        return runner.step("publish", publishing.publish, home, change, made, summary, job.occasion, request.out)


def _prepare(home: Home, change: Change, request: Request, runner: Runner) -> _Job:
    settings = home.settings.model_copy(update={"policy": request.policy}) if request.policy else home.settings
    budget, as_of = request.budget_under(settings), in_utc(request.as_of or datetime.now(UTC))
    folding.mend(change, runner)
    known = change
    if any(part.last_at and part.last_at > as_of for part in change.parts.of("fetches", "signals")):
        known = Change(change.root, change.manifest.model_copy(deep=True))  # never committed
        folding.refold(known, runner, until=as_of)

    parts = known.parts
    activity = parts.scan("activity")
    if newest := activity.select(pl.col("day").max()).collect().item():
        activity = activity.filter(pl.col("day") >= newest - ACTIVITY_WINDOW)
    reads = distinct_reads(parts.scan("reads").filter(pl.col("read_at") <= as_of).collect())
    occasion = Occasion(settings, as_of, budget, activity.collect(), reads)
    published = sorted((part.first_at, part.name, part) for part in parts.of("planned") if part.first_at)
    if request.remaining:
        occasion = _in_mid_cycle(occasion, parts, [start for start, _, _ in published])
    earlier = [part for start, _, part in published if cycle_number(start, settings.cycle) < occasion.number]
    home.scratch.mkdir(exist_ok=True)
    needed, shards = parts.only([*parts.of(*STATE), *earlier[-PLANS_FOLLOWED:]]), known.manifest.shards
    return _Job(needed, shards, occasion, home.scratch, {} if runner.can_keep(shards) else None)


def _in_mid_cycle(occasion: Occasion, parts: Parts, starts: list[datetime]) -> Occasion:
    """The cycle began with the plan in force or, if there is none, at its place on the clock."""
    in_force = [start for start in starts if start <= occasion.as_of < start + occasion.cycle]
    start = max(in_force, default=datetime.fromtimestamp(0, UTC) + occasion.number * occasion.cycle)
    fetches = parts.scan("fetches", since=start).filter(pl.col("fetched_at") <= occasion.as_of)
    fetches = fetches.join(parts.scan("repeats"), on="row_id", how="anti")
    spent = fetches.select(bills.fetch_spend(occasion.budget.unit, occasion.settings.costs).sum()).collect().item()
    return replace(occasion, resumes=start, spent=float(spent))


def _count(job: _Job, shard: int) -> Census:
    return census.count(job.load(shard), job.occasion)


def _sample(job: _Job, counted: Census, shard: int) -> Sample:
    return census.sample(job.load(shard), counted)


def _fit(counted: Census, samples: list[Sample], occasion: Occasion) -> tuple[Crawl, pl.DataFrame, dict[str, float]]:
    crawl = census.fit(counted, samples, occasion)
    sample = scores.weighted(census.pool(samples), crawl)
    prices = scores.clearing_prices(sample, crawl, occasion.budget.amount)
    return crawl, curve.thinned(sample), prices


def _score(job: _Job, crawl: Crawl, prices: dict[str, float], shard: int) -> _Scored:
    targets = crawl.redirects.filter(within(shard_range(shard, job.shards)))
    scored = scores.score(job.load(shard).with_targets(targets, job.occasion), crawl)
    scored = scores.with_revisits(scored, crawl, prices)
    kept = scored.select(*dict.fromkeys([*URL_STATS, *_FACTORS, *_DETAILS, *model.FACTORS])).cast(URL_STATS)
    # A cluster may run a shard twice, and the second run must not write over what is being read.
    offered, path = selection.offer(scored, crawl.occasion, job.shards), job.scratch / f"offer-{uuid4().hex}.parquet"
    offered.candidates.write_parquet(path, compression="lz4", statistics=False)
    return _Scored(write_part(job.parts.root, "scores", kept), path, offered.demand, notes.tally(scored))


def _select(scored: list[_Scored], crawl: Crawl, parts: Parts) -> tuple[plan.Plan, Summary]:
    occasion = crawl.occasion
    offers: list[Offer] = []
    for each in scored:
        if sum(offer.candidates.height for offer in offers[1:]) > _PILED_CANDIDATES:
            offers = [selection.combine(offers, occasion)]
        offers.append(Offer(pl.read_parquet(each.candidates, glob=False), each.demand))
    offered = selection.combine(offers, occasion)
    sources, known = occasion.settings.sources, Known.of(parts.scan)
    due = due_in_plan(sources, occasion.reads, crawl.model.sources, occasion.as_of, occasion.cycle, known)
    made = plan.assemble(offered, crawl, due)
    tallies = pl.concat(each.tally for each in scored)
    return made, summarize(made, tallies, notes.warnings(made, offered, tallies, crawl), occasion)
