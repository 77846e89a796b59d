"""Make a plan from a home: hand its files to the pipeline, and keep what comes back."""

import io
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from uuid import uuid4

import polars as pl

from recrawl.budget import Budget, parse_target
from recrawl.home.folder import Change, Home
from recrawl.home.parts import RESULTS, STATE, Part, Parts, write_part
from recrawl.settings import Settings
from recrawl.settings.planning import Policy
from recrawl.sources.catalog import Known
from recrawl.sources.schedule import sources_of
from recrawl.steps import folding, publishing
from recrawl.steps.runner import Runner
from recrawl.steps.shards import HomeShards
from recrawl.steps.summary import Summary, summarize
from recrawl.storage.places import Place, save
from recrawl.tables import URL_STATS
from recrawl.transforms import pipeline, tuning
from recrawl.transforms.cycle import Cycle, in_utc
from recrawl.transforms.health import bills
from recrawl.transforms.history.fold import distinct_reads
from recrawl.transforms.pipeline import Offer
from recrawl.transforms.plan import curve, scores, stats
from recrawl.transforms.plan.allowance import Afforded, period_of
from recrawl.transforms.schemas import FACTORS

# What `explain` and the report need of a score, beside the columns of url_stats.
_FACTORS = ("key", "repeats", "bytes", "value", "objective", "gain", "chance", "health", "expected_cost", "priority")
_DETAILS = ("held", "on_peers", "signal", "signal_source", "p_304", "page_bytes", "moved_to", "age_days", "deadline")


@dataclass(frozen=True)
class Request:
    """What a user may ask of one plan. The settings fill in the rest."""

    budget: str | float | None = None
    as_of: datetime | None = None
    policy: Policy | None = None
    out: Place | None = None
    remaining: bool = False
    target: str | float | None = None

    def over(self, settings: Settings) -> tuple[Settings, Budget]:
        asked = {"policy": self.policy, "target": None if self.target is None else parse_target(self.target)}
        settings = settings.model_copy(update={name: value for name, value in asked.items() if value})
        return settings, settings.spending(self.budget)


def make_plan(home: Home, request: Request, runner: Runner | None = None) -> Summary:
    """Write a plan, and keep what was worked out for the views."""
    settings, budget = request.over(home.settings)
    runner = runner or Runner(settings.compute)
    with home.changing() as change:
        cycle = Cycle(in_utc(request.as_of or datetime.now(UTC)), settings.cycle)
        known = runner.step("prepare", _known_at, cycle.as_of, change, runner)
        parts, spent = known.parts, 0.0
        if request.remaining:
            cycle = _in_mid_cycle(cycle, parts)
            spent = _spent_in(cycle, parts, budget, settings)
        activity = folding.recent_activity(parts).collect()
        reads = distinct_reads(parts.scan("reads").filter(pl.col("read_at") <= cycle.as_of).collect())
        needed = parts.only([*parts.of(*STATE), *_earlier_plans(parts, cycle)])
        shards = HomeShards(needed, known.manifest.shards, settings, runner)

        sources = partial(sources_of, settings, reads, Known.of(parts.scan), cycle.as_of)
        fit, sample = pipeline.fit(shards, settings, cycle, activity, reads, sources)
        weighted = pipeline.score_sample(sample, fit, settings, cycle, budget)
        afforded = Afforded(budget, budget.amount)
        if budget.period or settings.target:
            in_flight = _in_flight(fit.followup, parts, budget, settings, cycle)
            afforded = pipeline.afford(weighted, fit, activity, settings, cycle, budget, spent, in_flight)
        budget = afforded.budget
        prices = scores.clearing_prices(weighted, afforded.steady, settings.policy, cycle.length)
        keep = partial(_keep, home.root, home.scratch, prices, settings)
        made, scored = pipeline.plan(shards, fit, settings, cycle, budget, keep, spent)

        change.swap(change.parts.of(*RESULTS), scored)
        change.add("sample", curve.thinned(weighted))
        change.add("chosen", made.visits)
        change.add("host_stats", stats.host_stats(fit.health.hosts, fit.model.best_hours(), made.visits))
        change.add("source_stats", stats.source_stats(reads, fit.model.sources, made.revisits, cycle.length))
        change.add("followup", fit.followup)
        summary = summarize(made, cycle.as_of, afforded, spent, settings.costs)
        return runner.step(
            "publish", publishing.publish, home, change, made, summary, cycle, settings.policy, request.out
        )


def _known_at(as_of: datetime, change: Change, runner: Runner) -> Change:
    """The home's state or, if its record goes on past the as-of time, one that is folded for the purpose."""
    folding.mend(change, runner)
    if not any(part.last_at and part.last_at > as_of for part in change.parts.of("fetches", "signals")):
        return change
    known = Change(change.root, change.manifest.model_copy(deep=True), change.settings)  # never committed
    folding.refold(known, runner, until=as_of)
    return known


def _earlier_plans(parts: Parts, cycle: Cycle) -> list[Part]:
    published = sorted((part.first_at, part.name, part) for part in parts.of("planned") if part.first_at)
    earlier = [part for start, _, part in published if Cycle(start, cycle.length).number < cycle.number]
    return earlier[-tuning.PLANS_FOLLOWED :]


def _in_mid_cycle(cycle: Cycle, parts: Parts) -> Cycle:
    """The cycle began with the plan in force or, if there is none, at its place on the clock."""
    starts = (part.first_at for part in parts.of("planned") if part.first_at)
    in_force = [start for start in starts if start <= cycle.as_of < start + cycle.length]
    return replace(cycle, resumes=max(in_force, default=datetime.fromtimestamp(0, UTC) + cycle.number * cycle.length))


def _spent_in(cycle: Cycle, parts: Parts, budget: Budget, settings: Settings) -> float:
    fetches = parts.scan("fetches", since=cycle.starts).filter(pl.col("fetched_at") <= cycle.as_of)
    fetches = fetches.join(parts.scan("repeats"), on="row_id", how="anti")
    return bills.fetch_spend(fetches, budget.unit, settings)


def _in_flight(followup: pl.DataFrame, parts: Parts, budget: Budget, settings: Settings, cycle: Cycle) -> float:
    """What this period's earlier plans may yet be billed for, since the log has not told of it."""
    if not budget.period:
        return 0.0
    start, _ = period_of(cycle.as_of, budget.period, settings.first_day)
    plans = parts.scan("plan_stats").filter(pl.col("as_of") >= start, budget_unit=budget.unit).collect()
    plans = plans.unique("as_of", keep="last").join(followup, left_on="as_of", right_on="planned_at")
    return float((plans["expected_spend"] * (1 - plans["reported"] / plans["planned"])).sum())


def _keep(
    root: Place, scratch: Place, prices: dict[str, float], settings: Settings, scored: pl.DataFrame, offer: Offer
) -> tuple[Offer, Part]:
    scored = scores.with_revisits(scored, prices, settings.policy, settings.cycle)
    kept = scored.select(*dict.fromkeys([*URL_STATS, *_FACTORS, *_DETAILS, *FACTORS])).cast(URL_STATS)
    # A cluster may run a shard twice, and the second run must not write over what is being read.
    path = scratch / f"offer-{uuid4().hex}.parquet"
    offer.candidates().write_parquet(file := io.BytesIO(), compression="lz4", statistics=False)
    save(path, file.getbuffer())
    return offer._replace(candidates=partial(_set_aside, path)), write_part(root, "scores", kept)


def _set_aside(path: Place) -> pl.DataFrame:
    return pl.read_parquet(path.read_bytes())
