"""Replay a home's log through each policy at each budget, and set the results against round robin's."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import get_args

import polars as pl

from recrawl import planner
from recrawl.backtest.planned import DEAF_POLICIES
from recrawl.backtest.replay import Outcome
from recrawl.backtest.rules import ROUND_ROBIN, VARIANTS, WHEN_MOVED
from recrawl.backtest.sampling import MAX_CYCLES, Log, sample_log
from recrawl.backtest.trial import Trial
from recrawl.backtest.world import World, world_of
from recrawl.budget import Budget, Period, Unit, describe
from recrawl.errors import RecrawlError, suggest
from recrawl.settings import Settings
from recrawl.settings.planning import Costs, Objective, Policy
from recrawl.store.home import Home

POLICIES = (*get_args(Policy), *VARIANTS)
SAMPLE_URLS = 5_000
USUAL_SHARES = (0.1, 0.25)
COMPLETE_LOG, BLIND_SHARE, FEWEST_VISITS = 0.9, 0.2, 5


@dataclass(frozen=True)
class Backtest:
    """A backtest's results. Amounts are for one cycle of the whole crawl."""

    unit: Unit
    period: Period | None  # that the budgets were given for
    target: float | None
    prices: Costs
    objective: Objective
    cycle: timedelta
    urls: int
    share: float
    first_at: datetime
    last_at: datetime
    cycles: int  # that were scored
    billed: float  # every fetch and poll of the log
    logged: Outcome  # the log's own schedule, as a replay has it: a visit a cycle at most, and no failure
    needed: float | None  # by the planner, to do as well as that
    # budget, policy, spend, freshness, changes, cost_per_change, round_robin_spend; by budget, then best first
    results: pl.DataFrame
    yardstick: pl.DataFrame  # round robin's spend, freshness and changes at many budgets
    notes: list[str]
    warnings: list[str]


def backtest(
    home: Home,
    budgets: Sequence[str | float] = (),
    policies: Sequence[str] = (),
    urls: int | None = None,
    tell: Callable[[str], None] = lambda doing: None,
) -> Backtest:
    """Replay the policies, or all if none is named, at each budget. Round robin is always included."""
    settings, asked, names = home.settings, [Budget.parse(each) for each in budgets], _policies(policies)
    given = asked or [settings.budget or Budget(0)]
    if len(units := {each.unit for each in given}) > 1:
        raise RecrawlError(f"give all budgets in one unit, not in {' and '.join(sorted(units))}")
    if len(periods := {each.period for each in given}) > 1:
        raise RecrawlError("give all budgets for the same time: a cycle, a week or a month")
    log = sample_log(home, urls or SAMPLE_URLS)
    world = world_of(log, settings)
    if not world.watched.any():
        raise RecrawlError("no page is visited twice in the later part of the log, so there is nothing to score")
    if not world.signals and WHEN_MOVED in names:
        if policies:
            raise RecrawlError(f"{WHEN_MOVED} needs signals, and this home has none for the pages that it fetched")
        names.remove(WHEN_MOVED)
    trial = Trial(world, log.share, units.pop(), periods.pop(), settings)
    logged = trial.logged()
    amounts = sorted({each.a_cycle(settings.cycle) for each in asked} or _usual_amounts(settings, logged))
    _refuse_what_the_log_cannot_show(trial, log, logged, amounts)

    outcomes: dict[tuple[float, str], Outcome] = {}
    with _planner_silenced():
        for amount in amounts:
            for name in names:
                step = f"{len(outcomes) + 1} of {len(amounts) * len(names)}"
                tell(f"replay {step}: {name} at {describe(amount, trial.unit)}")
                outcomes[amount, name] = trial.run(name, amount)
        yardstick, needed = trial.yardstick([outcomes[amount, ROUND_ROBIN] for amount in amounts]), None
        if "auto" in names and not settings.target:
            tell("find the budget that matches the log")
            needed = trial.to_do_as_well(log, logged, [outcomes[amount, "auto"] for amount in amounts], yardstick)
    return Backtest(
        unit=trial.unit,
        period=trial.period,
        target=settings.target,
        prices=settings.costs,
        objective=settings.objective,
        cycle=settings.cycle,
        urls=world.pages.height,
        share=log.share,
        first_at=world.starts[world.warm_up],
        last_at=world.starts[-1],
        cycles=world.cycles - world.warm_up,
        billed=trial.billed(log),
        logged=logged,
        needed=needed,
        results=_results(trial, outcomes, yardstick),
        yardstick=pl.DataFrame(yardstick).drop("blind_share"),
        notes=_notes(trial, log),
        warnings=_warnings(trial, logged, outcomes),
    )


def _usual_amounts(settings: Settings, logged: Outcome) -> set[float]:
    """The budget in the settings and half of it, if the log spent more. Otherwise, shares of what the log spent.

    A target sets its own spend, so it needs only a cap.
    """
    amount = settings.budget.a_cycle(settings.cycle) if settings.budget else 0
    if settings.target:
        return {min(amount or logged.spend, logged.spend)}
    if settings.budget and 0 < amount < COMPLETE_LOG * logged.spend:
        return {amount, replace(settings.budget, amount=max(settings.budget.amount // 2, 1)).a_cycle(settings.cycle)}
    return {max(float(f"{logged.spend * share:.2g}") // 1, 1) for share in USUAL_SHARES}


def _policies(asked: Sequence[str]) -> list[str]:
    for name in asked:
        if name.lower() not in POLICIES:
            raise RecrawlError(f"unknown policy {name!r}: {suggest(name, POLICIES)}")
    return [name for name in POLICIES if not asked or name in (ROUND_ROBIN, *map(str.lower, asked))]


def _results(trial: Trial, outcomes: dict[tuple[float, str], Outcome], yardstick: list[Outcome]) -> pl.DataFrame:
    rows = [
        {
            "budget": amount,
            "policy": name,
            "spend": each.spend,
            "freshness": each.freshness,
            "changes": each.changes,
            "cost_per_change": each.spend / each.changes if each.changes else None,
            "round_robin_spend": each.spend if name == ROUND_ROBIN else trial.matching(each, yardstick),
        }
        for (amount, name), each in outcomes.items()
    ]
    results = pl.DataFrame(rows, schema_overrides={"cost_per_change": pl.Float64})
    return results.sort("budget", -pl.col(trial.settings.objective), maintain_order=True)


def _coverage(world: World) -> float:
    """The share of cycles in which the log fetched a page."""
    return float(world.logged[world.watched].mean())


def _refuse_what_the_log_cannot_show(trial: Trial, log: Log, logged: Outcome, amounts: list[float]) -> None:
    if amounts[0] == 0:
        raise RecrawlError("a budget of 0 buys nothing to compare")
    if trial.unit == "bytes" and not log.fetches["bytes"].max():
        raise RecrawlError("the log gives no sizes, so a budget in bytes cannot be replayed: give one in requests")
    if _coverage(trial.world) < COMPLETE_LOG and amounts[-1] * COMPLETE_LOG > logged.spend:
        raise RecrawlError(
            f"the log is too sparse for a budget of {describe(amounts[-1], trial.unit)}: its visits cost"
            f" {describe(logged.spend, trial.unit)} a cycle, and it cannot show what more of them would have found."
            " Try a smaller budget"
        )


def _notes(trial: Trial, log: Log) -> list[str]:
    world = trial.world
    coverage = _coverage(world)
    often = "in every cycle" if coverage > 0.95 else f"in {coverage:.0%} of the cycles"
    notes = [
        f"The log is the truth only at its own resolution: it fetched a page {often}. Changes between two of its"
        " fetches are placed by the model, and those within one cycle count as one.",
        "Every policy sends validators where the log saw a 304, and no fetch fails.",
    ]
    if log.cut_at:
        notes.append(f"A backtest replays only the log's last {MAX_CYCLES} cycles.")
    if world.signals:
        cost = (
            f"pay {describe(trial.reading, trial.unit)} a cycle for all its reads" if trial.reading else "pay nothing"
        )
        notes.append(
            f"{WHEN_MOVED} and the planner's policies, but for {' and '.join(DEAF_POLICIES)}, see the log's signals"
            f" and {cost}."
        )
    if trial.period:
        notes.append(f"The planner's policies pace the allowance for each {trial.period}. The others spend it evenly.")
    if target := trial.settings.target:
        notes.append(f"The planner's policies spend only what they expect a target of {target:.1%} to take.")
    if world.pages["value"].n_unique() > 1:
        notes.append("Freshness is weighted by the pages' values, which only the planner's policies know.")
    return notes


def _warnings(trial: Trial, logged: Outcome, outcomes: dict[tuple[float, str], Outcome]) -> list[str]:
    world, coverage = trial.world, _coverage(trial.world)
    visit = trial.everything() / world.pages.height
    warnings = []
    for amount in dict.fromkeys(amount for amount, _ in outcomes):
        budget = describe(amount, trial.unit)
        blind = max(outcome.blind_share for (at, _), outcome in outcomes.items() if at == amount)
        if blind > BLIND_SHARE or (coverage < 0.5 and amount > logged.spend / 2):
            warnings.append(
                f"the log is sparse for {budget}: a policy may visit a page about as often as the log did, or more"
                " often, and what it finds between the log's fetches is a guess"
            )
        if logged.spend / coverage / amount > (world.cycles - world.warm_up) / 2:
            warnings.append(
                f"the log is short for {budget}: a replay starts with fresh copies, and ends before they have aged as"
                " they would in the long run, which flatters every policy"
            )
        if trial.share < 1 and amount < FEWEST_VISITS * visit:
            warnings.append(f"{budget} buys the sample under {FEWEST_VISITS} visits a cycle: raise --sample")
        if amount <= trial.reading:
            warnings.append(
                f"reading the sources alone costs more than {budget}, which leaves the planner nothing for pages"
            )
    return warnings


@contextmanager
def _planner_silenced() -> Iterator[None]:
    """Hide the planner's warnings, which would be about replayed plans and not the user's."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    planner.log.addFilter(drop)
    try:
        yield
    finally:
        planner.log.removeFilter(drop)
