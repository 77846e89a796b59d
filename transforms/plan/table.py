"""Turn the selected visits into the plan table: lanes, reasons, ranks and times."""

import hashlib
from dataclasses import dataclass
from functools import cache

import polars as pl

from recrawl.budget import Budget
from recrawl.checks import Check
from recrawl.tables import PLAN, complete
from recrawl.transforms.cycle import Cycle
from recrawl.transforms.plan import scores
from recrawl.transforms.plan.selection import IN_FULL


@dataclass(frozen=True)
class Plan:
    plan_id: str
    visits: pl.DataFrame  # the plan table
    chosen: pl.DataFrame  # the same pages, with their keys and claims
    polling: float  # what polls have taken from the budget
    tally: pl.DataFrame
    revisits: pl.DataFrame  # source, and the `cycles` between its reads
    checks: list[Check]

    @property
    def expected_spend(self) -> float:
        return float(self.visits["expected_cost"].sum())


def ranked(chosen: pl.DataFrame, hosts: pl.DataFrame, cycle: Cycle) -> pl.DataFrame:
    col = pl.col
    audit = col("claim").is_in(IN_FULL)
    cost = pl.when(audit).then("full_cost").otherwise("expected_cost")
    chosen = chosen.with_columns(
        pl.when(~audit).then(col("if_none_match", "if_modified_since")).name.keep(),
        expected_cost=cost,
        p_changed="p_found",
        priority=scores.priority(cost),
        fetch_url=pl.coalesce("fetch_url", "url"),
        lane=_lane(),
        reason=_reason(),
    )
    # Each lane is spread evenly through the plan, so that a fetcher that stops early has some of each.
    place = (pl.int_range(pl.len()) + 0.5) / pl.len()
    # That is a floor for the reserves: no visit comes later than its priority alone would put it.
    spread = pl.when(col("lane") != "refresh").then(place.over("lane", "objective"))
    place = pl.min_horizontal(spread, place.over("objective"))
    chosen = chosen.sort(-col("priority"), "url").with_columns(place=place)
    if chosen["check"].count():  # an alias and its page are compared as they are at one time
        chosen = chosen.with_columns(
            place=pl.when(claim="alias").then(col("place").min().over("check")).otherwise("place")
        )
    return _paced(chosen.sort("place", maintain_order=True), hosts, cycle)


def visits(sources: pl.DataFrame, chosen: pl.DataFrame, cycle: Cycle, budget: Budget) -> tuple[str, pl.DataFrame]:
    """The plan's id, and its table."""
    pages = complete(chosen, PLAN)
    if sources.height:
        pages = pl.concat([sources, pages.filter(~pl.col("url").is_in(sources["url"].implode()))])
    digest = hashlib.sha256(f"{cycle.as_of} {budget!r} {sources.height}".encode())
    digest.update(chosen["key"].to_numpy().astype("<u8").tobytes())
    plan_id = f"{cycle.as_of:%Y%m%dT%H%M%SZ}-{digest.hexdigest()[:8]}"
    return plan_id, pages.with_columns(rank=pl.int_range(1, pl.len() + 1, dtype=pl.Int64), plan_id=pl.lit(plan_id))


@cache
def _lane() -> pl.Expr:
    claim = pl.col("claim")
    return (
        pl.when(claim == "audit")
        .then(pl.lit("audit"))
        .when(claim.is_in(["oldest", "alias"]) | pl.col("probe") | pl.col("unconfirmed") | ~scores.alive())
        .then(pl.lit("reestimate"))
        .when(pl.col("visits") == 0)
        .then(pl.lit("discovery"))
        .otherwise(pl.lit("refresh"))
    )


@cache
def _reason() -> pl.Expr:
    col = pl.col
    age = col("age_days")
    ago = (
        pl.when(age >= 2)
        .then(pl.format("{} days", _whole(age)))
        .when(age >= 2 / 24)
        .then(pl.format("{} h", _whole(age * 24)))
        .otherwise(pl.format("{} min", _whole(age * 1440)))
    )
    reasons = [
        (col("claim") == "audit", pl.lit("random check of the model")),
        (col("claim") == "alias", pl.lit("checks that two spellings are one page")),
        (col("probe"), pl.lit("checks whether the host has recovered")),
        (~scores.alive(), pl.format("was {}; may be back", "state")),
        (col("unconfirmed"), pl.lit("may be gone or moved")),
        (col("signal").is_not_null(), col("signal")),
        (col("state") == "new", pl.lit("never fetched")),
        (age.is_null(), pl.lit("no good copy yet")),
        (col("claim") == "oldest", pl.format("not visited for {}", ago)),
        (col("claim") == "deadline", pl.format("near its maximum age after {}", ago)),
        (pl.lit(True), pl.format("{}% likely changed in {}", _whole(100 * col("p_changed")), ago)),
    ]
    return pl.coalesce(pl.when(test).then(words) for test, words in reasons)


def _whole(number: pl.Expr) -> pl.Expr:
    return number.round().cast(pl.Int64)


def _paced(chosen: pl.DataFrame, hosts: pl.DataFrame, cycle: Cycle) -> pl.DataFrame:
    """Space each host's visits by its delay, from the end of any pause that it asked for."""
    col = pl.col
    slowed = hosts.filter(col("delay").is_not_null() | col("held_until").is_not_null())
    if slowed.is_empty():
        return chosen
    rows = chosen.join(slowed.select("host", "delay", "held_until"), on="host", how="left", maintain_order="left")
    opens = pl.max_horizontal("not_before", "held_until", cycle.as_of)
    # In the order in which they may start, each visit waits for the one before it and then for the delay.
    turns = rows.with_row_index("row").with_columns(opens=opens).sort("opens", maintain_order=True)
    offset = col("delay") * pl.int_range(pl.len()).over("host")
    turns = turns.with_columns(offset=offset).with_columns(
        turn=(col("opens") - col("offset")).cum_max().over("host") + col("offset")
    )
    return turns.sort("row").with_columns(not_before=pl.max_horizontal("turn", "not_before", "held_until"))
