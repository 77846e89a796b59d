"""Spend the budget: the reserves first, then pages near their maximum age, then the best buys."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from recrawl.transforms.health.hosts import SICK_BELOW
from recrawl.transforms.history.urls import draw
from recrawl.transforms.occasion import Occasion
from recrawl.transforms.plan.scores import kept_fresh

# New URLs may win this share of the budget on merit, and more only if nothing else wants it.
DISCOVERY_CEILING = 0.5
PROBES_AT_MOST = 0.1
# How much of this cycle's room a later cycle is trusted to have for maximum ages.
DEPENDABLE = 0.75
# A budget of fewer visits than this has no room for a reserve of less than one visit.
SMALLEST_RESERVED = 10
# Shards offer a little more than the budget, so that what the last dear page leaves can go to cheaper ones.
SPARE = 1.25
# Keys are hashes, so the chance that a shard holds twice its share of the plan, and this many pages, is under 1e-50.
LUCKY_PAGES = 200
FILL_ROUNDS = 8

CANDIDATE = (
    "key",
    "url",
    "id",
    "fetch_url",
    "host",
    "page_type",
    "tier",
    "state",
    "objective",
    "priority",
    "value",
    "gain",
    "health",
    "expected_cost",
    "full_cost",
    "p_changed",
    "change_rate",
    "ratio_304",
    "last_fetched_at",
    "visits",
    "age_days",
    "deadline",
    "signal",
    "on_peers",
    "relook",
    "cap",
    "if_none_match",
    "if_modified_since",
    "render",
    "not_before",
)

_NEW = (pl.col("visits") == 0) & ~pl.col("relook")
_KNOWN = (pl.col("visits") > 0) & ~pl.col("relook")
_BEST = -pl.col("priority")
_OLDEST = pl.col("last_fetched_at").dt.epoch("us")


@dataclass(frozen=True)
class Queue:
    """Candidates in the order in which one claim on the budget takes them. Ties go by URL."""

    claim: str
    wants: pl.Expr
    order: pl.Expr
    cost: str = "expected_cost"
    one_a_host: bool = False


AUDIT = Queue("audit", _KNOWN, pl.col("draw"), cost="full_cost")
PROBE = Queue("probe", (pl.col("health") < SICK_BELOW) & ~pl.col("relook"), _BEST, one_a_host=True)
RELOOK = Queue("relook", pl.col("relook"), _OLDEST)
OLDEST = Queue("oldest", _KNOWN & (pl.col("health") >= SICK_BELOW), _OLDEST)
DISCOVERY = Queue("merit", _NEW, _BEST)
DEADLINE = Queue("deadline", pl.col("deadline").is_not_null() & ~pl.col("relook"), pl.col("deadline"))


@dataclass(frozen=True)
class Offer:
    """What one shard, or several, would like to have planned."""

    candidates: pl.DataFrame
    # By objective and by the number of whole cycles to a maximum age: the sums of value and cost, in millionths.
    demand: pl.DataFrame


def offer(scores: pl.DataFrame, occasion: Occasion, shards: int = 1) -> Offer:
    col = pl.col
    eligible = scores.filter(col("held").is_null())
    cycles_allowed = (col("max_age") / occasion.cycle).floor().clip(1)
    amounts = {"value": col("value"), "cost": col("expected_cost"), "upkeep": col("expected_cost") / cycles_allowed}
    demand = eligible.filter(kept_fresh()).select(
        "objective",
        due_in=col("deadline").floor().clip(0),
        urls=pl.lit(1, pl.Int64),
        **{name: (amount * 1e6).ceil().cast(pl.Int128) for name, amount in amounts.items()},
    )
    candidates = eligible.select(*CANDIDATE, draw=pl.Series(draw(eligible["key"].to_numpy(), occasion.number)))
    return Offer(_shortlist(candidates, occasion, shards), demand.group_by("objective", "due_in").sum())


def combine(offers: list[Offer], occasion: Occasion) -> Offer:
    """The offer that the shards would have made as one."""
    return Offer(
        _shortlist(pl.concat(each.candidates for each in offers), occasion),
        pl.concat(each.demand for each in offers).group_by("objective", "due_in").sum(),
    )


def select(offered: Offer, amount: float, occasion: Occasion) -> pl.DataFrame:
    """The candidates that so much buys, each with the `claim` that took it."""
    reserves = occasion.settings.reserves
    purse = _Purse(offered.candidates, amount)
    visit = float(np.median(offered.candidates["full_cost"])) if offered.candidates.height else 1.0

    def reserve(share: float) -> float:
        """A share too small for one visit is saved up, and spent in every so many cycles."""
        visits = share * amount / visit
        saved_up = math.floor((occasion.number + 1) * visits) > math.floor(occasion.number * visits)
        return visit if visits < 1 and saved_up and amount >= SMALLEST_RESERVED * visit else share * amount

    purse.take(AUDIT, reserve(reserves.audit))
    rare = reserve(reserves.reestimate)
    rare -= purse.take(RELOOK, max(rare / 2, min(rare, visit)))
    purse.take(OLDEST, rare)
    discovered = purse.take(DISCOVERY, reserves.discovery * amount, fill=True)
    purse.take(PROBE, max(PROBES_AT_MOST * amount, min(visit, amount / 2)))
    purse.take(DEADLINE, _urgent(offered.demand, DEPENDABLE * purse.left), fill=True)

    worthwhile = ~pl.col("relook") & (pl.col("gain") >= occasion.settings.min_gain)
    values = offered.demand.group_by("objective").agg(pl.col("value").sum()).sort("objective")
    shares = {objective: value / max(sum(values["value"]), 1) for objective, value in values.iter_rows()}
    pot, for_new = purse.left, max(DISCOVERY_CEILING * amount - discovered, 0)
    queues = {name: Queue("merit", worthwhile & (pl.col("objective") == name), _BEST) for name in shares}
    for name, share in shares.items():
        purse.take(queues[name], pot * share, for_new=for_new * share)
    for queue in (*(Queue("merit", each.wants & _KNOWN, _BEST) for each in queues.values()), *queues.values(), RELOOK):
        purse.take(queue, purse.left, fill=True)
    return purse.bought()


def _urgent(demand: pl.DataFrame, per_cycle: float) -> float:
    """What must go to maximum ages now, so that the cycles to come can meet the rest."""
    due = demand.drop_nulls("due_in").group_by("due_in").agg(pl.col("cost").sum()).sort("due_in")
    if due.is_empty():
        return 0.0
    return max(float((np.cumsum(due["cost"].cast(pl.Float64)) / 1e6 - due["due_in"].to_numpy() * per_cycle).max()), 0)


def _shortlist(candidates: pl.DataFrame, occasion: Occasion, shards: int = 1) -> pl.DataFrame:
    """The candidates that some claim could reach, if these are one of so many shards'."""
    reserves, amount = occasion.settings.reserves, occasion.budget.amount
    candidates = candidates.filter(pl.col("expected_cost") <= amount)
    if candidates["expected_cost"].sum() <= amount / shards:
        return candidates
    early = reserves.audit + reserves.reestimate
    reach = [(AUDIT, reserves.audit), (OLDEST, early), (RELOOK, 1.0), (PROBE, 1.0), (DEADLINE, 1.0)]
    for objective in candidates["objective"].unique():
        reach += [(Queue("merit", kind & (pl.col("objective") == objective), _BEST), 1.0) for kind in (_KNOWN, _NEW)]
    purse = _Purse(candidates, amount)
    keep = np.zeros(candidates.height, dtype=bool)
    for queue, share in reach:
        limit = SPARE * share * amount
        if not queue.one_a_host:
            limit = min(limit, 2 * limit / shards + LUCKY_PAGES * purse.costs[queue.cost].max())
        rows = purse.line_up(queue, limit)
        # A capped host's pages may lose their places to cheaper ones from another shard, so they use up no reach.
        cost = purse.costs[queue.cost][rows] * ~purse.capped[rows]
        keep[rows[np.cumsum(cost) - cost <= limit]] = True
    return candidates.filter(keep)


class _Purse:
    """What is left of the budget and of each host's cap, as claims take candidates."""

    def __init__(self, candidates: pl.DataFrame, amount: float) -> None:
        self.candidates, self.left = candidates, amount
        self.costs = {name: candidates[name].to_numpy() for name in ("expected_cost", "full_cost")}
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
        limited = queue.one_a_host or self.capped.any()
        most = int(limit / self.costs[queue.cost].min()) + 1 if math.isfinite(limit) else len(rows)
        if not limited and most < len(rows):
            rows = rows[order[rows] <= np.partition(order[rows], most)[most]]
        rows = self._sorted(rows, order)
        return self._within_caps(rows, 1 if queue.one_a_host else None) if limited else rows

    def _sorted(self, rows: np.ndarray, order: np.ndarray) -> np.ndarray:
        """URLs are slow to compare, so only those that are tied are."""
        rows = rows[np.argsort(order[rows])]
        same = order[rows[1:]] == order[rows[:-1]]
        tied = np.r_[same, False] | np.r_[False, same]
        if tied.any():
            ties = pl.DataFrame({"row": rows[tied], "order": order[rows[tied]], "url": self.urls[rows[tied]]})
            rows[tied] = ties.sort("order", "url")["row"].to_numpy()
        return rows

    def _within_caps(self, rows: np.ndarray, most: int | None) -> np.ndarray:
        hosts = self.candidates.select("host", "cap")
        line = hosts[rows].join(
            hosts.filter(~self.free).group_by("host").len("used"), "host", "left", maintain_order="left"
        )
        room = pl.min_horizontal("cap", most) - pl.col("used").fill_null(0)
        return np.asarray(
            rows[line.select((pl.int_range(pl.len()).over("host") < room).fill_null(True)).to_series().to_numpy()]
        )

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

    def bought(self) -> pl.DataFrame:
        return self.candidates.filter(~self.free).with_columns(
            claim=pl.Series(self.claims[~self.free], dtype=pl.String)
        )
