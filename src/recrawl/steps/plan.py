"""Make a plan from a home: hand its files to the pipeline, and keep what comes back."""

import io
import math
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple
from uuid import uuid4

import polars as pl

from recrawl.budget import Budget, Unit, parse_target
from recrawl.checks import Check
from recrawl.runner import Runner, pool
from recrawl.settings import Settings
from recrawl.settings.planning import Policy
from recrawl.sources.catalog import Known
from recrawl.sources.schedule import sources_of
from recrawl.state import activity, aliases, update, verdicts
from recrawl.state.shards import HomeShards
from recrawl.steps import accounts, plan_files, terms
from recrawl.steps.summary import Summary, summarize
from recrawl.storage.places import Place, save
from recrawl.store import check_log
from recrawl.store.home import Change, Home
from recrawl.store.parts import Part, Parts, write_part
from recrawl.store.tables import RESULTS, STATE
from recrawl.store.takedowns import Takedown
from recrawl.tables import URL_STATS
from recrawl.transforms import pipeline
from recrawl.transforms.cycle import Cycle, in_utc
from recrawl.transforms.history import followup
from recrawl.transforms.history.fold import distinct_reads
from recrawl.transforms.hosts.activity import Activity
from recrawl.transforms.pipeline import Fit, Offer, Shard
from recrawl.transforms.plan import alarms, curve, scores, stats
from recrawl.transforms.plan.table import Plan
from recrawl.transforms.schemas import FACTORS, LEVELS
from recrawl.transforms.service import freshness, pilot, promises
from recrawl.transforms.service.hindsight import Correction, Window
from recrawl.transforms.site.outline import ONLY_LINKED, Outline

# What `explain` and the report need of a score, beside the columns of url_stats.
_FACTORS = (
    "key",
    "repeats",
    "bytes",
    "unsized",
    "value",
    "objective",
    "gain",
    "chance",
    "health",
    "expected_cost",
    "priority",
)
_DETAILS = ("held", "on_peers", "signal", "signal_source", "p_304", "page_bytes", "moved_to", "age_days", "deadline")
_ON_RECORD = ("on_record", "source", "full_cost")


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


class Draft(NamedTuple):
    made: Plan
    summary: Summary
    settings: Settings
    cycle: Cycle
    unheard: pl.Expr  # true of the visits to hosts that have not been reporting


def make_plan(home: Home, request: Request, runner: Runner | None = None, *, dry_run: bool = False) -> Summary:
    """Publish a plan. A what-if only moves the statistics views, and a backfill or a `dry_run` not even those."""
    runner = runner or Runner(home.settings.compute)
    with home.lock():
        with home.changing() as change:
            summary = _settle(home, change, draft(home, change, request, runner), request.out, dry_run)
        if summary.published:
            runner.step("publish", plan_files.publish, home, summary)
    return summary


def plan_discoveries(home: Home, request: Request, first: Summary, runner: Runner) -> Summary | None:
    """Publish a plan for the rest of the `first` one's budget, if that buys any URL that fetches have led to since."""
    col, since = pl.col, first.as_of
    links = home.parts.scan("links", since=since).select("url")
    moves = home.parts.as_stored("fetches", since=since).select(url="refresh_url").drop_nulls()
    if pl.concat([links, moves]).head(1).collect().is_empty():
        return None
    with home.lock():
        with home.changing() as change:
            drafted = draft(home, change, replace(request, remaining=True), runner)
            asked = change.parts.scan("planned", since=since).filter(col("planned_at") >= since).select("url").collect()
            if drafted.made.visits.filter(lane="discovery").join(asked, on="url", how="anti").is_empty():
                change.abandoned = True
                return None
            summary = _settle(home, change, drafted, None, False)
        runner.step("publish", plan_files.publish, home, summary)
    return summary


def draft(home: Home, change: Change, request: Request, runner: Runner, settings: Settings | None = None) -> Draft:
    """Work a plan out, and put what the views show of it in the change. `settings` take the place of the home's."""
    settings, budget = request.over(settings or home.settings)
    cycle = Cycle(in_utc(request.as_of or datetime.now(UTC)), settings.cycle)
    known = runner.step("prepare", update.as_of, change, runner, cycle.as_of)
    parts, spent = known.parts, 0.0
    leased = accounts.leased(home, known, cycle, settings.lease)
    if request.remaining:
        cycle = accounts.in_mid_cycle(cycle, parts)
        spent = accounts.spent_since(cycle.starts, cycle, parts, budget.unit, settings)
        spent += float(leased.filter(pl.col("planned_at") >= cycle.starts)["expected_cost"].sum())
    recent = activity.recent(parts, runner, cycle.as_of)
    reads = distinct_reads(parts.scan("reads").filter(pl.col("read_at") <= cycle.as_of).collect())
    needed = parts.only([*parts.of(*STATE), *accounts.earlier_plans(parts, cycle, settings.lease)])
    outline = Outline.of(aliases.stored(parts).merged, reads, settings, cycle)
    shards = HomeShards(needed, known.manifest.shard_keys, settings, runner, outline)

    sources = partial(sources_of, settings, reads, accounts.reads_asked(parts, cycle), Known.of(parts.scan), cycle)
    ever = activity.between(parts, runner, last=cycle.as_of.date())
    fit, sample = pipeline.fit(shards, settings, cycle, recent, ever, verdicts.stored(parts), reads, sources)
    fit = replace(fit, sources=Takedown.of(parts).barring(accounts.without_leased(fit.sources, leased)))
    with pool(1) as aside:  # for hindsight, on which no plan depends
        past = aside.submit(pipeline.in_hindsight, fit, sample, cycle)
        weighted = pipeline.score_sample(sample, fit, settings, cycle, budget)
        ledger, owed = partial(parts.scan, "ledger"), accounts.owed(home, known, cycle, budget)
        afforded = pipeline.afford(lambda: weighted, fit, ledger, settings, cycle, budget, spent, owed)
        prices = scores.clearing_prices(weighted, afforded.steady, settings.policy, cycle.length)
        afforded = replace(afforded, steady_price=max(prices.values(), default=math.inf))
        scratch = None if runner.can_keep(shards.count) else home.scratch
        keep = partial(_keep, home.root, scratch, prices, settings, cycle, shards.count)
        made, kept = pipeline.plan(shards, fit, settings, cycle, afforded, keep, spent)
        window = Window.of(cycle.as_of, parts.newest_fetch_at(cycle.as_of) or cycle.as_of)
        pages = aside.submit(pipeline.look_back, [sampled for _, sampled in kept], past.result(), cycle, window)
        change.swap(change.parts.of(*RESULTS), [part for part, _ in kept])
        _add_results(change, made, few := curve.thinned(weighted), fit, cycle)
        found = _checks(fit, recent, parts, settings, cycle)

    levels = _add_hindsight(change, parts, pages.result(), fit, window, budget.unit, settings)
    summary = summarize(made, levels, cycle.as_of, afforded, spent, settings)
    found += promises.broken(levels, fit.followup, settings, cycle)
    summary = replace(summary, checks=[*found, *summary.checks], unfollowed=_unfollowed(parts, outline))
    doubt = {"curve_doubt": str(curve.pace_doubt(few, fit.model, cycle))}
    pace = plan_files.terms(budget, afforded, settings.target)
    change.manifest.last_plan = plan_files.metadata_of(summary) | pace | doubt
    return Draft(made, summary, settings, cycle, followup.unheard(fit.followup, fit.reporting))


def _add_results(change: Change, made: Plan, sample: pl.DataFrame, fit: Fit, cycle: Cycle) -> None:
    change.add("sample", sample)
    change.add("chosen", made.visits)
    change.add("host_stats", stats.host_stats(fit.health.hosts, fit.model.best_hours(), made.visits))
    change.add("source_stats", stats.source_stats(fit.reads, fit.model.sources, made.revisits, cycle.length))
    change.add("followup", fit.followup)


def _add_hindsight(
    change: Change, parts: Parts, pages: pl.DataFrame | None, fit: Fit, window: Window, unit: Unit, settings: Settings
) -> pl.DataFrame:
    """Gives the LEVELS."""
    if pages is None:
        return LEVELS.to_frame()
    correction = Correction.of(fit.followup)
    change.add("levels", levels := freshness.levels(pages, window, correction))
    if share := settings.pilot.control:
        since = terms.pilot_since(parts, window.as_of, share)
        span = pilot.compared(window, max(since, parts.horizon or since))
        change.add("arms", pilot.arms(pages, accounts.by_arm(span, parts, unit, settings), window, span, correction))
    return levels


def _unfollowed(parts: Parts, outline: Outline) -> int:
    """The URLs that only links name, where those are not followed."""
    if not parts.of("links"):
        return 0
    urls = parts.scan("urls").filter(ONLY_LINKED, ~outline.followed.covers, fetches=0)
    return int(urls.join(parts.scan("facts"), on="key", how="anti").select(pl.len()).collect().item())


def _checks(fit: Fit, activity: Activity, parts: Parts, settings: Settings, cycle: Cycle) -> list[Check]:
    """The checks of a crawl that runs from a home, beside those that every plan makes."""
    newest = max((part.last_at for part in parts.of("urls") if part.last_at), default=None)
    return [
        *alarms.about_the_logs(fit.followup, newest, cycle),
        *alarms.about_the_workers(fit.followup, fit.reporting, fit.health.hosts),
        *alarms.about_the_sources(fit.reads, settings, cycle),
        *alarms.about_the_changes(activity, fit.reporting, cycle),
        *accounts.overspending(parts, cycle, settings),
    ]


def _settle(home: Home, change: Change, drafted: Draft, out: Place | None, dry_run: bool) -> Summary:
    made, summary, settings, cycle, unheard = drafted
    change.abandoned = dry_run
    if out:
        plan_files.set_aside(summary, out)
        return replace(summary, path=f"{out} (a what-if: not published)")
    if dry_run:
        return replace(summary, path="not written (a dry run)")
    if newer := accounts.newer_plan(change.parts, cycle.as_of):
        change.abandoned = True
        plan_files.set_aside(summary, dated := plan_files.dated_file(home, summary))
        note = Check("backfill", f"a plan as of {newer:%F %R} UTC is newer, and stays in {home.latest_plan}")
        return replace(summary, path=str(dated), checks=[*summary.checks, note])
    accounts.enter(change, made, cycle, unheard)
    check_log.conclude(change, summary.checks, cycle.as_of)
    plan_files.enter(change, summary)
    terms.enter(change, settings, cycle.as_of)
    return replace(summary, path=str(home.latest_plan), published=True)


def _keep(
    root: Place,
    scratch: Place | None,
    prices: dict[str, float],
    settings: Settings,
    cycle: Cycle,
    shards: int,
    shard: Shard,
    scored: pl.DataFrame,
    offer: Offer,
) -> tuple[Offer, tuple[Part, tuple[pl.DataFrame, Shard]]]:
    """Write a shard's scores. Its candidates wait in `scratch`, where memory has no room for all shards'."""
    scored = scores.with_revisits(scored, prices, settings.policy, settings.cycle)
    kept = scored.select(*dict.fromkeys([*URL_STATS, *_FACTORS, *_DETAILS, *_ON_RECORD, *FACTORS])).cast(URL_STATS)
    if scratch:
        # A cluster may run a shard twice, and the second run must not write over what is being read.
        path = scratch / f"offer-{uuid4().hex}.parquet"
        offer.candidates().write_parquet(file := io.BytesIO(), compression="lz4", statistics=False)
        save(path, file.getbuffer())
        offer = offer._replace(candidates=partial(_set_aside, path))
    return offer, (write_part(root, "scores", kept), pipeline.for_hindsight(shard, scored, cycle, shards))


def _set_aside(path: Place) -> pl.DataFrame:
    return pl.read_parquet(path.read_bytes())
