"""What a visit is expected to be billed, and the validators that make it cheaper."""

import numpy as np
import polars as pl

from recrawl.budget import Unit
from recrawl.settings.planning import Costs, Policy
from recrawl.transforms import tuning
from recrawl.transforms.cycle import Cycle
from recrawl.transforms.health.bills import credits
from recrawl.transforms.history.urls import draw
from recrawl.transforms.schemas import GROUP


def with_validators(urls: pl.DataFrame, policy: Policy, cycle: Cycle) -> pl.DataFrame:
    """Add the headers to send, and `p_304`: the chance that they bring a 304, given that the host answers."""
    col = pl.col
    # A browser cannot render a 304, and a look at a dead URL has to see what is there now.
    worth_asking = ~col("render") & (col("state") == "live") & (col("visits") > 0)
    if policy == "ratio-304":
        retry = pl.Series(draw(urls["key"].to_numpy(), -2 - cycle.number) < tuning.RARE_RETRY)
        worth_asking &= (col("recent_visits") < tuning.RECENT_VISITS) | (col("ratio_304") > 0.25) | retry
    # An ETag overrides the date, so where it is never matched the date goes alone. Each refusal draws the lot anew.
    lot = pl.Series(draw(urls["key"].to_numpy() + urls["refusals"].to_numpy().astype(np.uint64), -4))
    dated = (
        col("last_modified").is_not_null() & col("trusts_last_modified") & col("last_modified_wrong").ne_missing(True)
    )
    date_alone = ((col("refusals") > 0) | col("refuses_etag")) & dated & (lot >= tuning.RARE_RETRY)
    urls = urls.with_columns(trusts_etag=col("trusts_etag") & ~date_alone).with_columns(
        pl.when(worth_asking & col(f"trusts_{name}") & ~col(f"{name}_wrong").fill_null(False)).then(name).alias(header)
        for name, header in (("etag", "if_none_match"), ("last_modified", "if_modified_since"))
    )
    # A log with 304s and no validators comes from a fetcher that keeps its own.
    kept_elsewhere = col("etag").is_null() & col("last_modified").is_null() & (col("recent_304s") > 0) & worth_asking
    asks = col("if_none_match").is_not_null() | col("if_modified_since").is_not_null() | kept_elsewhere
    return urls.with_columns(p_304=asks * col("honour_rate") * (1 - col("p_changed")))


def with_costs(urls: pl.DataFrame, groups: pl.DataFrame, unit: Unit, costs: Costs) -> pl.DataFrame:
    """Add `expected_cost`, and `full_cost` for a visit with no validators."""
    col = pl.col
    if unit == "requests":
        return urls.with_columns(expected_cost=1.0, full_cost=1.0, page_bytes=pl.lit(None, pl.Float64))
    if unit == "credits":
        cost = (col("chance") * credits(col("render"), costs)).round_sig_figs(6)
        return urls.with_columns(expected_cost=cost, full_cost=cost, page_bytes=pl.lit(None, pl.Float64))

    def paid(p_304: pl.Expr) -> pl.Expr:
        answered = p_304 * col("not_modified_bytes") + (1 - p_304) * col("page_bytes")
        return (col("chance") * answered + (1 - col("chance")) * col("failure_bytes")).round().clip(1)

    urls = urls.with_columns(page_bytes=_page_bytes(urls, groups))
    return urls.with_columns(expected_cost=paid(col("p_304")), full_cost=paid(pl.lit(0.0)))


def _page_bytes(urls: pl.DataFrame, groups: pl.DataFrame) -> pl.Series:
    """The page's own last size, else the mean of its group, its host or the crawl."""
    col = pl.col

    def mean(size: str, *within: str) -> pl.Expr:
        total, known = (col(name).sum().over(within) if within else col(name).sum() for name in (size, f"{size}_known"))
        return (total / known).fill_nan(None)

    own = urls.select(*GROUP, "render", own_plain="plain_bytes", own_rendered="rendered_bytes")
    # Pages of a group that has none fetched yet still have a host.
    sizes = pl.concat([groups, own.select(GROUP).unique().join(groups, on=GROUP, how="anti")], how="diagonal").select(
        *GROUP,
        **{
            kind: pl.coalesce(mean(f"{kind}_bytes", *GROUP), mean(f"{kind}_bytes", "host"), mean(f"{kind}_bytes"))
            for kind in ("plain", "rendered")
        },
    )
    plain = pl.coalesce("own_plain", "plain", tuning.USUAL_PAGE_BYTES)
    rendered = pl.coalesce("own_rendered", "rendered", plain * tuning.RENDERING_FACTOR)
    rows = own.join(sizes, on=GROUP, how="left", maintain_order="left")
    return rows.select(pl.when("render").then(rendered).otherwise(plain)).to_series()
