"""Run a crawler through a world, a cycle at a time. The crawler is never handed the world."""

import math
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Protocol

import numpy as np
import polars as pl

from recrawl.backtest.prices import Prices
from recrawl.backtest.world import World
from recrawl.budget import Budget, Unit
from recrawl.settings import Settings
from recrawl.transforms.model.spans import Flags, Floats, Ints
from recrawl.transforms.plan.allowance import period_of

NO_COPY, FAILED = -1, -2


@dataclass(frozen=True)
class News:
    """What has become known since the last cycle began."""

    at: datetime
    arrived: Ints
    facts: pl.DataFrame  # of the pages that arrived
    dropped: Ints


@dataclass(frozen=True)
class Answers:
    """What one cycle's fetches brought, an item for each."""

    pages: Ints
    version: Ints  # NO_COPY for a 404, and FAILED for an error
    revisit: Flags  # there was a copy to compare the page with
    changed: Flags
    validated: Flags  # the page came with a validator
    conditional: Flags
    not_modified: Flags
    bytes: Floats
    billed: Floats  # in the unit of the budget


class Crawler(Protocol):
    def hear(self, news: News) -> None: ...

    def read(self, budget: Budget) -> list[str]:
        """The listings to read before it chooses, best first. Asked only in a world that has some."""

    def see(self, signals: pl.DataFrame) -> None: ...

    def choose(self, budget: Budget) -> tuple[Ints, Flags]:
        """The pages to fetch, best first, and whether each is asked conditionally. The budget ends the list."""

    def learn(self, answers: Answers) -> None: ...


@dataclass(frozen=True)
class Outcome:
    """Means over the scored cycles."""

    spend: float
    freshness: float  # the share of page-time, weighted by value, with no change since the copy was fetched
    changes: float
    blind_share: float  # of the revisits: the log has no fetch of the page since the visit before


def replay(world: World, crawler: Crawler | None, budget: Budget, settings: Settings) -> Outcome:
    """Score a crawler on a world. With no crawler, score the log's own schedule, whatever the budget.

    The budget's amount is for one cycle. With a period, the crawler may spread all its cycles' amounts as it likes.
    """
    value, dearest = world.pages["value"].to_numpy(), float(world.prices[budget.unit].page.max())
    renews = world.origin
    held, fresh_until = np.full(len(value), NO_COPY), np.zeros(len(value))
    logged_since = np.zeros(len(value), dtype=bool)
    purse = spent = fresh = changes = revisits = blind = 0.0
    for cycle in range(world.cycles):
        scored = cycle >= world.warm_up
        logged_since |= world.logged[cycle]
        pages: Ints = np.flatnonzero(world.logged[cycle] & (world.born <= cycle))
        conditional, signals = np.ones(len(pages), dtype=bool), world.signals.get(cycle)
        if crawler:
            crawler.hear(_news(world, cycle))
        if crawler and scored:
            if not budget.period:
                # What is too little for one more visit is kept, since a sample's budget is seldom a whole number.
                purse = min(purse, dearest) + budget.amount
            elif (now := world.starts[cycle]) >= renews:
                renews = period_of(now, budget.period, settings.first_day)[1]
                purse = budget.amount * math.ceil((renews - now) / world.cycle)
            if world.listings and signals is not None:
                signals, paid = _read(world, signals, crawler.read(replace(budget, amount=purse)), purse)
                purse, spent = max(purse - paid, 0), spent + paid
        if crawler and signals is not None:
            crawler.see(signals)
        if crawler and scored:
            pages, conditional = crawler.choose(replace(budget, amount=purse))

        answers = _fetch(world, cycle, pages, conditional, held, budget.unit)
        if crawler and scored:
            afforded = _afforded(answers.billed, purse)
            answers = Answers(**{name: values[:afforded] for name, values in vars(answers).items()})
            pages, purse = answers.pages, max(purse - answers.billed.sum(), 0)
        if crawler:
            crawler.learn(answers)

        answered = answers.version != FAILED
        held[pages[answered]] = answers.version[answered]
        fresh_until[pages[answered]] = world.next_change[cycle, pages[answered]]
        if scored:
            spent += answers.billed.sum()
            fresh += (value * world.watched[cycle] * np.clip(fresh_until - cycle, 0, 1)).sum()
            changes += answers.changed.sum()
            revisits += answers.revisit.sum()
            blind += (answers.revisit & ~logged_since[pages]).sum()
        logged_since[pages] = False
    cycles, page_time = world.cycles - world.warm_up, (value * world.watched).sum()
    return Outcome(spent / cycles, fresh / page_time, changes / cycles, blind / max(revisits, 1))


def _news(world: World, cycle: int) -> News:
    arrived, dropped = np.flatnonzero(world.born == cycle), np.flatnonzero(world.dropped == cycle)
    return News(world.starts[cycle], arrived, world.pages[arrived], dropped)


def _afforded(costs: Floats, purse: float) -> int:
    return int(np.searchsorted(costs.cumsum(), purse * (1 + 1e-9), side="right"))


def _read(world: World, signals: pl.DataFrame, asked: list[str], purse: float) -> tuple[pl.DataFrame, float]:
    """Read as many of the asked listings as the purse affords.

    Returns the signals that are then known, and the cost.
    """
    costs = np.array([world.listings[source] for source in asked], dtype=float)
    afforded = _afforded(costs, purse)
    unread = world.listings.keys() - asked[:afforded]
    return signals.filter(~pl.col("source").is_in(list(unread))), float(costs[:afforded].sum())


def _fetch(world: World, cycle: int, pages: Ints, conditional: Flags, held: Ints, unit: Unit) -> Answers:
    there = cycle < world.gone[pages]
    version = np.where(there, world.version[cycle, pages], NO_COPY)
    if world.failing is not None:
        version[world.failing[cycle, pages]] = FAILED
        there &= version != FAILED
    revisit = there & (held[pages] != NO_COPY)
    changed = revisit & (version != held[pages])
    validated = there & world.honours[pages]
    conditional = conditional & validated & revisit
    not_modified = conditional & ~changed

    def cost(prices: Prices) -> Floats:
        answered = np.where(not_modified, prices.not_modified[pages], prices.page[cycle, pages])
        return np.where(there, answered, prices.missing[pages])

    size, billed = cost(world.prices["bytes"]), cost(world.prices[unit])
    return Answers(pages, version, revisit, changed, validated, conditional, not_modified, size, billed)
