"""What fetches and reads are billed. Every figure of spend comes from here."""

from typing import TypeVar

import polars as pl

from recrawl.budget import Unit
from recrawl.settings import Settings
from recrawl.settings.planning import Costs
from recrawl.tables import complete
from recrawl.transforms import tuning
from recrawl.transforms.cycle import Cycle
from recrawl.transforms.history.judge import skipped
from recrawl.transforms.history.pages import stated_credits
from recrawl.transforms.history.urls import host
from recrawl.transforms.schemas import LEDGER, VISITS

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)


def usual_credits(rendered: pl.Expr, costs: Costs) -> pl.Expr:
    return pl.when(rendered).then(costs.render_credits or costs.credits).otherwise(costs.credits)


def prices(settings: Settings) -> list[object]:
    """All that `charged` takes from the settings."""
    hosts = [(name, each.credits, each.render_credits) for name, each in settings.hosts.items()]
    rules = [(rule.match, rule.credits) for rule in settings.rules if rule.credits]
    usual = settings.costs.credits, settings.costs.render_credits, settings.costs.also_billed
    return [*usual, *(each for each in hosts if any(each[1:])), *rules]


def charged(fetches: Frame, settings: Settings) -> Frame:
    """The fetches with their CHARGES. Where the log states no price, the settings say what was billed."""
    col = pl.col
    own = col("lender").is_null()
    download = col("status").is_between(200, 299).fill_null(False) & own
    stated = stated_credits(host(col("url")), col("rendered"), settings)
    price = pl.coalesce(stated, usual_credits(col("rendered"), settings.costs))
    unpriced = col("credits").is_null() & col("status").is_in(settings.costs.billed) & own
    return fetches.with_columns(
        requests=~skipped() & own,
        unsized=download & col("bytes").is_null(),
        estimated_credits=pl.when(unpriced).then(price).otherwise(0.0),
    )


def charged_reads(reads: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """The CHARGES of distinct reads, with their `host` and `read_at`."""
    logged = pl.col("requests", "bytes").fill_null(0)
    price = source_spend("credits", settings)
    return reads.select("read_at", logged, host=_source_host(), unsized=0, credits=0.0, estimated_credits=price)


def page_bytes(days: pl.DataFrame) -> float:
    """What a download of unknown size counts for: the mean of those in some activity."""
    downloads = days.filter(pl.col("outcome").is_in(["changed", "unchanged", "unjudged", "unhashed"]))
    total, sized = downloads.select("bytes", "sized").sum().row(0)
    return float(total / sized) if sized else tuning.USUAL_PAGE_BYTES


def bill(unit: Unit, page_bytes: float) -> pl.Expr:
    """What rows of CHARGES come to."""
    col = pl.col
    return {
        "requests": col("requests").sum(),
        "bytes": col("bytes").sum() + (col("unsized").sum() * page_bytes).round(),
        "credits": (col("credits").sum() + col("estimated_credits").sum()).round(6),
    }[unit].alias(unit)


def ledger(charges: pl.DataFrame, page_bytes: float) -> pl.DataFrame:
    """LEDGER, from CHARGES with a `day`, a `host` and `spent_on`. Rows of activity also count their outcomes."""
    col, found = pl.col, {}
    if "outcome" in charges.columns:
        outcome, visit = col("outcome"), col("outcome").is_in(VISITS)
        kinds = {
            "fetches": pl.lit(True),
            "changes": outcome == "changed",
            "not_modified": outcome == "not_modified",
            "downloaded_again": outcome == "unchanged",
            "unjudged": outcome == "unjudged",
            # Most logs do not say which requests were conditional.
            "conditional_visits": (outcome == "not_modified") | (visit & col("conditional").fill_null(True)),
        }
        found = {name: (col("fetches") * kind).sum() for name, kind in kinds.items()}
    rows = charges.group_by("day", "host", "spent_on").agg(
        *(bill(unit, page_bytes) for unit in ("requests", "bytes", "credits")),
        estimated_bytes=(col("unsized").sum() * page_bytes).round(),
        estimated_credits=col("estimated_credits").sum().round(6),
        **found,
    )
    return complete(rows.with_columns(page_bytes=page_bytes), LEDGER).cast(LEDGER)


def source_spend(unit: Unit, settings: Settings) -> pl.Expr:
    """What a poll of a source was billed, or will be."""
    amount = pl.col("bytes" if unit == "bytes" else "requests")
    if unit == "credits":
        price = {name: settings.for_host(name).credits or settings.costs.credits for name in ("*", *settings.hosts)}
        amount *= _source_host().replace_strict(price, default=price["*"], return_dtype=pl.Float64)
    return amount.cast(pl.Float64).fill_null(0)


def _source_host() -> pl.Expr:
    return pl.col("source").cast(pl.String).str.to_lowercase().str.extract("^https?://(?:[^/?#]*@)?([^/?#]+)")


def polling_spend(reads: pl.DataFrame, unit: Unit, settings: Settings, cycle: Cycle) -> float:
    """The polls that this cycle pays for. The last cycle's may be a little less than a cycle old."""
    paid = reads.filter(pl.col("read_at") > cycle.starts - cycle.length * tuning.NEARLY)
    return float(paid.select(source_spend(unit, settings).sum()).item())


def money(amount: float, unit: Unit, costs: Costs) -> float | None:
    """An amount of the budget's unit in the user's currency, if they gave its price."""
    price, per = {
        "requests": (costs.per_1000_requests, 1e3),
        "bytes": (costs.per_gb, 1e9),
        "credits": (costs.per_1000_credits, 1e3),
    }[unit]
    return None if price is None else amount * price / per
