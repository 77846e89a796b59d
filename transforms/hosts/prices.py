"""What a successful fetch costs in bytes and in credits, learned for each host, page type and rendering."""

import polars as pl

from recrawl.transforms import tuning
from recrawl.transforms.cycle import Cycle
from recrawl.transforms.schemas import GROUP, VISITS


def tally(urls: pl.DataFrame, cycle: Cycle) -> pl.DataFrame:
    """One shard's part of GROUPS: sums of each page's last size and price, and how many those are."""
    col, sizes = pl.col, pl.col("plain_bytes", "rendered_bytes")
    halvings = ((cycle.now - col("visited_at")).dt.total_hours() / tuning.PRICE_HALF_LIFE_HOURS).floor()
    weight = (col("last_credits").is_not_null() & col("stated_credits").is_null()) * 0.5 ** halvings.clip(0, 1000)
    weights = {"plain": weight * ~col("rendered").fill_null(False), "rendered": weight * col("rendered")}
    credits = {f"{kind}_credits": (each * col("last_credits")).sum() for kind, each in weights.items()}
    credits |= {f"{kind}_credits_known": each.sum() for kind, each in weights.items()}
    if not urls["last_credits"].count():
        credits = dict.fromkeys(credits, pl.lit(0.0))
    return urls.group_by(GROUP).agg(sizes.sum(), sizes.count().name.suffix("_known"), **credits, urls=pl.len())


def of_failures(activity: pl.DataFrame) -> pl.DataFrame:
    """Each host's `failure_credits`: the mean that it was billed for a fetch that showed no page."""
    failed = activity.filter(~pl.col("outcome").is_in([*VISITS, "skipped"]))
    billed = pl.col("credits").sum() + pl.col("estimated_credits").sum()
    return failed.group_by("host").agg(failure_credits=(billed / pl.col("fetches").sum()).round(6))


def usual(pages: pl.DataFrame, groups: pl.DataFrame, measure: str) -> pl.DataFrame:
    """Each page's `plain` and `rendered` mean: of its group, else its host, else (`borrowed`) the crawl."""

    def mean(kind: str, *within: str) -> pl.Expr:
        sums = (pl.col(f"{kind}_{measure}{part}").sum() for part in ("", "_known"))
        total, known = (each.over(within) if within else each for each in sums)
        return (total / known).fill_nan(None)

    # Pages of a group that has none fetched yet still have a host.
    every = pl.concat([groups, pages.select(GROUP).unique().join(groups, on=GROUP, how="anti")], how="diagonal")
    means = {kind: pl.coalesce(mean(kind, *GROUP), mean(kind, "host"), mean(kind)) for kind in ("plain", "rendered")}
    means["borrowed"] = mean("plain", "host").is_null()
    return (
        pages.select(GROUP).join(every.select(*GROUP, **means), on=GROUP, how="left", maintain_order="left").drop(GROUP)
    )
