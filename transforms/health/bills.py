"""What fetches and reads are billed, in each unit of a budget."""

import polars as pl

from recrawl.budget import Unit
from recrawl.settings.planning import Costs
from recrawl.transforms.cycle import Cycle
from recrawl.transforms.history.outcomes import billed, skipped


def credits(rendered: pl.Expr, costs: Costs) -> pl.Expr:
    return pl.when(rendered).then(costs.render_credits or costs.credits).otherwise(costs.credits)


def fetch_spend(unit: Unit, costs: Costs) -> pl.Expr:
    """What a row of the fetches table was billed."""
    if unit == "credits":
        return billed() * credits(pl.col("rendered"), costs)
    return pl.col("bytes") if unit == "bytes" else ~skipped()


def source_spend(unit: Unit, costs: Costs) -> pl.Expr:
    """What a read of a source was billed, or will be."""
    amount = pl.col("bytes") if unit == "bytes" else pl.col("requests") * (costs.credits if unit == "credits" else 1)
    return amount.cast(pl.Float64).fill_null(0)


def polling_spend(reads: pl.DataFrame, unit: Unit, costs: Costs, cycle: Cycle) -> float:
    """The polls that this cycle pays for. The last cycle's may be a little less than a cycle old."""
    paid = reads.filter(pl.col("read_at") > cycle.starts - cycle.length * 0.9)
    return float(paid.select(source_spend(unit, costs).sum()).item())


def money(amount: float, unit: Unit, costs: Costs) -> float | None:
    """An amount of the budget's unit in the user's currency, if they gave its price."""
    price, per = {
        "requests": (costs.per_1000_requests, 1e3),
        "bytes": (costs.per_gb, 1e9),
        "credits": (costs.per_1000_credits, 1e3),
    }[unit]
    return None if price is None else amount * price / per
