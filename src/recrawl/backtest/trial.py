"""Run policies through a world at a budget, and find what round robin spends to do as well."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from recrawl.backtest import prices
from recrawl.backtest.planned import DEAF_POLICIES, Planned
from recrawl.backtest.replay import Crawler, Outcome, replay
from recrawl.backtest.rules import ROUND_ROBIN, VARIANTS, WHEN_MOVED
from recrawl.backtest.sampling import Log
from recrawl.backtest.world import World
from recrawl.budget import Budget, Period, Unit
from recrawl.settings import Settings
from recrawl.transforms import billing, tuning
from recrawl.transforms.schemas import TROUBLE

# Round robin is cheap to replay, so it is tried at all these shares of the cost of fetching everything.
YARDSTICK_SHARES = np.r_[np.geomspace(0.002, 0.15, 11), np.linspace(0.2, 1, 9)]
MOST_TRIES, NEAR_ENOUGH = 2, 0.2  # further replays in search of the budget that matches the log


@dataclass(frozen=True)
class Trial:
    """One world in one unit. It takes and gives amounts for the whole crawl, and replays the sample's share."""

    world: World
    share: float
    unit: Unit
    period: Period | None
    settings: Settings

    def logged(self) -> Outcome:
        world, outcome = self.world, self._scaled(replay(self.world, None, Budget(0, self.unit), self.settings))
        share = (world.cycles - world.warm_up) / world.billed_cycles
        return replace(outcome, spend=outcome.spend * share, changes=outcome.changes * share)

    def billed(self, log: Log) -> float:
        start, end = self.world.billed
        fetches = log.fetches.lazy().filter(pl.col("fetched_at").is_between(start, end, closed="left"))
        polls = log.reads.filter(pl.col("read_at").is_between(start, end, closed="left"))
        polling = polls.select(billing.source_spend(self.unit, self.settings).sum()).item()
        bill = billing.charged(fetches, self.settings).select(billing.bill(self.unit, log.page_bytes))
        total = float(bill.collect().item() / self.share + polling)
        return total / self.world.billed_cycles

    def to_do_as_well(self, log: Log, logged: Outcome, known: list[Outcome], yardstick: list[Outcome]) -> float:
        """What the planner must spend to match the log, starting from its `known` outcomes.

        Its edge over round robin changes slowly with the budget, so the nearest replay gives the next guess.
        """
        goal = replace(
            logged, freshness=logged.freshness - tuning.AS_FRESH, changes=logged.changes * (1 - tuning.AS_FRESH)
        )
        tried, evenly = [each for each in known if each.spend], self.matching(goal, yardstick)
        for attempt in range(MOST_TRIES + 1):
            nearest = min(tried, key=lambda each: abs(self.merit(each) - self.merit(goal)), default=None)
            guess = evenly * nearest.spend / self.matching(nearest, yardstick) if nearest else evenly
            if attempt == MOST_TRIES or (nearest and abs(guess / nearest.spend - 1) < NEAR_ENOUGH):
                break
            tried += [each for each in [self.run("auto", guess)] if each.spend]
        # A replay has no failures, and the planner would have met as many as the log did.
        failed = replace(
            log, fetches=log.fetches.filter(pl.col("outcome").is_in([*TROUBLE, "unusable"])), reads=log.reads.clear()
        )
        return guess * (1 + self.billed(failed) / max(logged.spend, 1e-9))

    def run(self, policy: str, amount: float) -> Outcome:
        """Replay one policy at one budget. Only the planner paces an allowance: the rules spend theirs evenly."""
        if policy in VARIANTS:
            crawlers = (make(self.world.pages.height, self.world.cycle) for make in VARIANTS[policy])
            return self.best(crawlers, amount, listens=policy == WHEN_MOVED)
        listens = policy not in DEAF_POLICIES
        crawler = Planned(self.settings, policy, self.unit, self.world.listings if listens else None)
        return self.best([crawler], amount, listens, self.period)

    def best(self, crawlers: Iterable[Crawler], amount: float, listens: bool, period: Period | None = None) -> Outcome:
        """The best outcome of these crawlers. If they use signals (`listens`), they first pay for the log's reads."""
        reading = self.reading if listens else 0
        budget = Budget(max(amount - reading, 0) * self.share, self.unit, period)
        outcomes = (replay(self.world, each, budget, self.settings) for each in crawlers)
        outcome = self._scaled(max(outcomes, key=self.merit))
        return replace(outcome, spend=outcome.spend + reading)

    def yardstick(self, known: Iterable[Outcome] = ()) -> list[Outcome]:
        """Round robin's outcomes at many budgets, with those that are already known, by spend."""
        tried = [self.run(ROUND_ROBIN, self.everything() * share) for share in YARDSTICK_SHARES]
        return sorted((each for each in (*tried, *known) if each.spend), key=lambda each: each.spend)

    def matching(self, outcome: Outcome, yardstick: list[Outcome]) -> float:
        """The least that round robin spends to do as well."""
        merit, reached = self.merit(outcome), np.maximum.accumulate([self.merit(each) for each in yardstick])
        spends = np.log([each.spend for each in yardstick])
        at = min(int(np.searchsorted(reached, merit)), len(reached) - 1)
        return float(np.exp(np.interp(merit, reached[: at + 1], spends[: at + 1])))

    @cached_property
    def reading(self) -> float:
        """What the log's reads of sources cost in a cycle."""
        world, pages = self.world, self.world.prices[self.unit].page
        return prices.of_reads(world.reads, world.pages, pages[-1], self.unit, self.settings) / (world.cycles - 1)

    def everything(self) -> float:
        return float(self.world.prices[self.unit].page.sum(axis=1).max()) / self.share

    def merit(self, outcome: Outcome) -> float:
        """The objective, on a scale on which it is nearly straight against the logarithm of spend."""
        reached = outcome.changes if self.settings.objective == "changes" else 1 / (1 - outcome.freshness + 1e-9)
        return float(np.log(reached + 1e-9))

    def _scaled(self, outcome: Outcome) -> Outcome:
        return replace(outcome, spend=outcome.spend / self.share, changes=outcome.changes / self.share)
