"""Turn the selected visits into the plan table: lanes, reasons, ranks and times."""

import hashlib
from dataclasses import dataclass

import polars as pl

from recrawl.tables import PLAN, complete
from recrawl.transforms.census import Crawl
from recrawl.transforms.health import bills
from recrawl.transforms.history.urls import host
from recrawl.transforms.plan import costs, scores, selection
from recrawl.transforms.plan.selection import Offer


@dataclass(frozen=True)
class Plan:
    plan_id: str
    visits: pl.DataFrame  # the plan table
    chosen: pl.DataFrame  # the same pages, with their keys and claims
    polling: float  # what polls have taken from the budget
    available: float  # what was left for pages

    @property
    def expected_spend(self) -> float:
        return float(self.visits["expected_cost"].sum())


def assemble(offered: Offer, crawl: Crawl, due_sources: pl.DataFrame) -> Plan:
    """`due_sources` are those that the user's own fetcher is to read: url, reason, requests and bytes."""
    col, occasion = pl.col, crawl.occasion
    polling = costs.polling_spend(crawl)
    left = max(occasion.budget.amount - polling - occasion.spent, 0)
    sources = _source_rows(due_sources, crawl, left)
    available = left - float(sources["expected_cost"].sum())

    audit = col("claim") == "audit"
    cost = pl.when(audit).then("full_cost").otherwise("expected_cost")
    chosen = selection.select(offered, available, occasion).with_columns(
        pl.when(~audit).then(col("if_none_match", "if_modified_since")).name.keep(),
        expected_cost=cost,
        priority=scores.priority(cost),
        fetch_url=pl.coalesce("fetch_url", "url"),
        lane=_lane(),
        reason=_reason(),
    )
    # Each lane is spread evenly through the plan, so that a fetcher that stops early has some of each.
    place = (pl.int_range(pl.len()) + 0.5) / pl.len()
    chosen = chosen.sort(-col("priority"), "url").with_columns(place=place.over("lane", "objective"))
    chosen = _paced(chosen.sort("place", maintain_order=True), crawl)

    pages = complete(chosen, PLAN)
    visits = (
        pl.concat([sources, pages.filter(~col("url").is_in(sources["url"].implode()))]) if sources.height else pages
    )
    digest = hashlib.sha256(f"{occasion.as_of} {occasion.budget!r} {sources.height}".encode())
    digest.update(chosen["key"].to_numpy().astype("<u8").tobytes())
    plan_id = f"{occasion.as_of:%Y%m%dT%H%M%SZ}-{digest.hexdigest()[:8]}"
    visits = visits.with_columns(rank=pl.int_range(1, pl.len() + 1, dtype=pl.Int64), plan_id=pl.lit(plan_id))
    return Plan(plan_id, visits, chosen, polling, available)


def _source_rows(due: pl.DataFrame, crawl: Crawl, amount: float) -> pl.DataFrame:
    if due.is_empty():
        return PLAN.to_frame()
    cost = bills.source_spend(crawl.occasion.budget.unit, crawl.occasion.settings.costs).clip(1e-6)
    rows = due.with_columns(
        fetch_url="url",
        host=host(pl.col("url")),
        lane=pl.lit("source"),
        expected_cost=cost,
        priority=1 / cost,
        value=1.0,
        render=False,
    )
    return complete(rows.filter(pl.col("expected_cost").cum_sum() <= amount), PLAN)


def _lane() -> pl.Expr:
    claim = pl.col("claim")
    return (
        pl.when(claim == "audit")
        .then(pl.lit("audit"))
        .when(claim.is_in(["probe", "relook", "oldest"]))
        .then(pl.lit("reestimate"))
        .when(pl.col("visits") == 0)
        .then(pl.lit("discovery"))
        .otherwise(pl.lit("refresh"))
    )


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
        (col("claim") == "probe", pl.lit("checks whether the host has recovered")),
        (col("claim") == "relook", pl.format("was {}; may be back", "state")),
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


def _paced(chosen: pl.DataFrame, crawl: Crawl) -> pl.DataFrame:
    """Space each host's visits by its delay, from the end of any pause that it asked for."""
    col = pl.col
    slowed = crawl.hosts.filter(col("delay").is_not_null() | col("held_until").is_not_null())
    if slowed.is_empty():
        return chosen
    rows = chosen.join(slowed.select("host", "delay", "held_until"), on="host", how="left", maintain_order="left")
    opens = pl.max_horizontal("not_before", "held_until", crawl.occasion.as_of)
    # In the order in which they may start, each visit waits for the one before it and then for the delay.
    turns = rows.with_row_index("row").with_columns(opens=opens).sort("opens", maintain_order=True)
    offset = col("delay") * pl.int_range(pl.len()).over("host")
    turns = turns.with_columns(offset=offset).with_columns(
        turn=(col("opens") - col("offset")).cum_max().over("host") + col("offset")
    )
    return turns.sort("row").with_columns(not_before=pl.max_horizontal("turn", "not_before", "held_until"))
