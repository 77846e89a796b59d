"""Spend the budget: the reserves first, then pages near their maximum age, then the best buys."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from recrawl.settings import Settings
from recrawl.tables import looked_up
from recrawl.transforms import tuning
from recrawl.transforms.cycle import Cycle
from recrawl.transforms.history.arms import IN_CONTROL
from recrawl.transforms.history.urls import draw
from recrawl.transforms.plan.scores import alive, kept_fresh
from recrawl.transforms.schemas import CANDIDATES

# Shards offer a little more than the budget, so that what the last dear page leaves can go to cheaper ones.
SPARE = 1.25
# Keys are hashes, so the chance that a shard holds twice its share of the plan, and this many pages, is under 1e-50.
LUCKY_PAGES = 200
FILL_ROUNDS = 8
PILED_CANDIDATES = 500_000  # before those that cannot be reached are let go
IN_FULL = ["audit", "alias"]  # the claims whose visits send no validator

_WANTED = ~pl.col("on_record") & ~IN_CONTROL & pl.col("alias_of").is_null()
_NEW = pl.col("visits") == 0
_KNOWN = ~_NEW & _WANTED
_BEST = -pl.col("priority")


@dataclass(frozen=True)
class Queue:
    """Candidates in the order in which one claim on the budget takes them. Ties go by URL."""

    claim: str
    wants: pl.Expr
    order: pl.Expr
    cost: str = "set_aside"


AUDIT = Queue("audit", ~_NEW & alive(), pl.col("draw"), cost="full_cost")
ALIAS = Queue("alias", pl.col("check").is_not_null(), pl.col("check"), cost="full_cost")  # two visits make a check
_LONGEST_UNWATCHED = pl.col("last_fetched_at").dt.epoch("us") + (pl.col("watched_days") * 86_400e6).cast(pl.Int64)
OLDEST = Queue("oldest", _KNOWN & (pl.col("health") >= tuning.SICK_BELOW), _LONGEST_UNWATCHED)
DISCOVERY = Queue("merit", (pl.col("state") == "new") & _WANTED, _BEST)
DEADLINE = Queue("deadline", pl.col("deadline").is_not_null() & _WANTED & alive(), pl.col("deadline"))


def candidates(scores: pl.DataFrame, cycle: Cycle) -> pl.DataFrame:
    eligible = scores.filter(pl.col("held").is_null())
    return eligible.select(*CANDIDATES.names()[:-1], draw=pl.Series(draw(eligible["key"].to_numpy(), cycle.number)))


def demand(scores: pl.DataFrame, cycle: Cycle) -> pl.DataFrame:
    col = pl.col
    cycles_allowed = (col("max_age") / cycle.length).floor().clip(1)
    amounts = {"value": col("value"), "cost": col("expected_cost"), "upkeep": col("expected_cost") / cycles_allowed}
    amounts |= {"new": col("full_cost") * _NEW * col("chance"), "stale": col("full_cost") * ~_NEW * col("p_changed")}
    amounts = {name: amount * _WANTED for name, amount in amounts.items()} | {"full_cost": col("full_cost")}
    rows = scores.filter(col("held").is_null(), kept_fresh()).select(
        "objective",
        due_in=pl.when(_WANTED).then(col("deadline").floor().clip(0)),
        urls=_WANTED.cast(pl.Int64),
        **{name: (amount * 1e6).ceil().cast(pl.Int128) for name, amount in amounts.items()},
    )
    return rows.group_by("objective", "due_in").sum()


def combine(shortlists: Iterable[pl.DataFrame], settings: Settings, amount: float) -> pl.DataFrame:
    """The shortlist that the shards would have made as one."""
    piled: list[pl.DataFrame] = []
    for each in shortlists:
        if sum(map(len, piled[1:])) > PILED_CANDIDATES:
            piled = [shortlist(pl.concat(piled), settings, amount)]
        piled.append(each)
    return shortlist(pl.concat(piled), settings, amount) if len(piled) > 1 else piled[0]


def select(
    candidates: pl.DataFrame, demand: pl.DataFrame, amount: float, settings: Settings, cycle: Cycle
) -> pl.DataFrame:
    """The candidates that so much buys, each with the `claim` that took it."""
    reserves, spending = settings.reserves, _Spending(candidates, amount)
    visit = float(np.median(candidates["full_cost"])) if candidates.height else 1.0
    total = {name: sum(demand[name]) / 1e6 for name in ("full_cost", "new", "stale")}
    # Or a roomy budget would make every visit an audit, which sends no validator.
    usable = min(amount, max(total["full_cost"], visit))

    def reserve(share: float) -> float:
        """A share too small for one visit is saved up, and spent in every so many cycles."""
        visits = share * usable / visit
        saved_up = math.floor((cycle.number + 1) * visits) > math.floor(cycle.number * visits)
        return visit if visits < 1 and saved_up and amount >= tuning.ENOUGH * visit else share * usable

    spending.take(ALIAS, 2 * visit * (max(reserve(reserves.audit), (amount - usable) / 2) // visit))
    spending.take(AUDIT, reserve(reserves.audit))
    spending.take(OLDEST, reserve(reserves.reestimate))
    discovered = spending.take(DISCOVERY, reserves.discovery * amount, fill=True)
    spending.take(DEADLINE, _urgent(demand, (1 - tuning.NOTABLE) * spending.left), fill=True)

    worthwhile = _WANTED & (pl.col("gain") >= settings.min_gain)
    for tier, share in _shares(settings):
        spending.take(Queue("merit", worthwhile & tier, _BEST), share * amount - spending.spent_on(tier), fill=True)
    values = demand.group_by("objective").agg(pl.col("value").sum()).sort("objective")
    shares = {objective: value / max(sum(values["value"]), 1) for objective, value in values.iter_rows()}
    # More new pages than a cycle can take may go on for weeks, and stale copies must not wait for the last of them.
    for_copies = np.clip(min(total["new"] - amount, total["stale"]), 0, tuning.STEADY_SHARE * amount)
    pot, for_new = spending.left, max(amount - for_copies - discovered, 0)
    objectives = sorted({*shares, *candidates["objective"].unique()})
    queues = {name: Queue("merit", worthwhile & (pl.col("objective") == name), _BEST) for name in objectives}
    for name, share in shares.items():
        spending.take(queues[name], pot * share, for_new=for_new * share)
    for queue in (*(Queue("merit", each.wants & _KNOWN, _BEST) for each in queues.values()), *queues.values()):
        spending.take(queue, spending.left, fill=True)
    return spending.bought()


def _shares(settings: Settings) -> list[tuple[pl.Expr, float]]:
    name = pl.col("tier").str.to_lowercase()
    return [(name.eq_missing(key), tier.share) for key, tier in settings.tiers.items() if tier.share]


def _urgent(demand: pl.DataFrame, per_cycle: float) -> float:
    """What must go to maximum ages now, so that the cycles to come can meet the rest."""
    if not demand["due_in"].count():
        return 0.0
    due = demand.drop_nulls("due_in").group_by("due_in").agg(pl.col("cost").sum()).sort("due_in")
    return max(float((np.cumsum(due["cost"].cast(pl.Float64)) / 1e6 - due["due_in"].to_numpy() * per_cycle).max()), 0)


def shortlist(candidates: pl.DataFrame, settings: Settings, amount: float, shards: int = 1) -> pl.DataFrame:
    """The candidates that some claim could reach, if these are one of so many shards'."""
    candidates = candidates.filter(pl.col("set_aside") <= amount)
    if candidates["set_aside"].sum() <= amount / shards:
        return candidates
    reserves = settings.reserves
    early = reserves.audit + reserves.reestimate
    reach = [(AUDIT, reserves.audit), (OLDEST, early), (DISCOVERY, reserves.discovery), (DEADLINE, 1.0)]
    reach += [(ALIAS, 1.0)]
    reach += [(Queue("merit", _WANTED & tier, _BEST), 1.0) for tier, _ in _shares(settings)]
    for objective in candidates["objective"].unique():
        reach += [
            (Queue("merit", kind & (pl.col("objective") == objective), _BEST), 1.0) for kind in (_KNOWN, _NEW & _WANTED)
        ]
    spending = _Spending(candidates, amount)
    keep = np.zeros(candidates.height, dtype=bool)
    for queue, share in reach:
        limit = SPARE * share * amount
        limit = min(limit, 2 * limit / shards + LUCKY_PAGES * spending.costs[queue.cost].max())
        rows = spending.line_up(queue, limit)
        # A capped host's pages may lose their places to cheaper ones from another shard, so they use up no reach.
        cost = spending.costs[queue.cost][rows] * ~spending.capped[rows]
        keep[rows[np.cumsum(cost) - cost <= limit]] = True
    return candidates.filter(keep)


class _Spending:
    """What is left of the budget and of each host's cap, as claims take candidates."""

    def __init__(self, candidates: pl.DataFrame, amount: float) -> None:
        self.candidates, self.left = candidates, amount
        self.costs = {name: candidates[name].to_numpy() for name in ("set_aside", "full_cost")}
        self.urls = candidates["url"].rechunk()
        self.capped = candidates["cap"].is_not_null().to_numpy()
        self.free = np.ones(candidates.height, dtype=bool)
        self.claims = np.full(candidates.height, "", dtype="U8")

    def line_up(self, queue: Queue, limit: float) -> np.ndarray:
        """The queue's free rows in order, within their hosts' caps, at least as far as the limit could buy."""
        wants, order = (each.to_numpy() for each in self.candidates.select(wants=queue.wants, order=queue.order))
        rows = np.flatnonzero(wants & self.free)
        if not len(rows):
            return rows
        most = int(limit / self.costs[queue.cost].min()) + 1 if math.isfinite(limit) else len(rows)
        if most < len(sure := rows[~self.capped[rows]]):
            rows = rows[order[rows] <= np.partition(order[sure], most)[most]]
        rows = self._sorted(rows, order)
        if (capped := self.capped[rows]).any():
            capped[capped] = ~self._within_caps(rows[capped])
        return np.asarray(rows[~capped])

    def _sorted(self, rows: np.ndarray, order: np.ndarray) -> np.ndarray:
        """URLs are slow to compare, so only those that are tied are."""
        rows = rows[np.argsort(order[rows])]
        same = order[rows[1:]] == order[rows[:-1]]
        tied = np.r_[same, False] | np.r_[False, same]
        if tied.any():
            ties = pl.DataFrame({"row": rows[tied], "order": order[rows[tied]], "url": self.urls[rows[tied]]})
            rows[tied] = ties.sort("order", "url")["row"].to_numpy()
        return rows

    def _within_caps(self, rows: np.ndarray) -> np.ndarray:
        hosts = self.candidates["host", "cap"]
        line = looked_up(hosts[rows], hosts.filter(self.capped & ~self.free).group_by("host").len("used"), "host")
        room = pl.col("cap") - pl.col("used").fill_null(0)
        return line.select(pl.int_range(pl.len()).over("host") < room).to_series().to_numpy()

    def take(self, queue: Queue, allowance: float, *, for_new: float = math.inf, fill: bool = False) -> float:
        """Buy from the head of a queue, and return the cost. With `fill`, go on past pages that no longer fit."""
        allowance, costs = min(allowance, self.left), self.costs[queue.cost]
        if not len(costs) or allowance < costs.min() * (1 - 1e-9):
            return 0.0
        may_skip = for_new < allowance or (fill and costs.min() < costs.max())
        rows, spent = self.line_up(queue, math.inf if may_skip else allowance), 0.0
        new = self.candidates["visits"].to_numpy()[rows] == 0
        rows = rows[~new | (np.cumsum(costs[rows] * new) <= for_new)]
        for _ in range(FILL_ROUNDS if fill else 1):
            room = min((allowance - spent) * (1 + 1e-9), self.left - spent)
            rows = rows[costs[rows] <= room] if fill else rows
            count = np.searchsorted(np.cumsum(costs[rows]), room, side="right")
            bought, rows = rows[:count], rows[count:]
            self.free[bought], self.claims[bought] = False, queue.claim
            spent += float(costs[bought].sum())
        self.left -= spent
        return spent

    def spent_on(self, pages: pl.Expr) -> float:
        rows = self.candidates.select(pages).to_series().to_numpy() & ~self.free
        return float(
            np.where(np.isin(self.claims, IN_FULL), self.costs["full_cost"], self.costs["set_aside"])[rows].sum()
        )

    def bought(self) -> pl.DataFrame:
        return self.candidates.filter(~self.free).with_columns(
            claim=pl.Series(self.claims[~self.free], dtype=pl.String)
        )
