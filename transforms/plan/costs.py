"""What a visit is expected to be billed, and the validators that make it cheaper."""

import numpy as np
import polars as pl

from recrawl.budget import Unit
from recrawl.settings.planning import Costs, Policy
from recrawl.transforms import tuning
from recrawl.transforms.cycle import Cycle
from recrawl.transforms.history.urls import draw
from recrawl.transforms.hosts import prices


def with_validators(urls: pl.DataFrame, policy: Policy, cycle: Cycle) -> pl.DataFrame:
    """Add the headers to send, and `p_304`: the chance that they bring a 304, given that the host answers."""
    col = pl.col
    # A browser cannot render a 304, and a look at a dead URL has to see what is there now.
    worth_asking = ~col("render") & (col("state") == "live") & (col("visits") > 0)
    if policy == "ratio-304":
        retry = pl.Series(draw(urls["key"].to_numpy(), -2 - cycle.number) < tuning.SLACK)
        worth_asking &= (col("recent_visits") < tuning.RECENT_VISITS) | (col("ratio_304") > tuning.NOTABLE) | retry
    # An ETag overrides the date, so where it is never matched the date goes alone. Each refusal draws the lot anew.
    lot = pl.Series(draw(urls["key"].to_numpy() + urls["refusals"].to_numpy().astype(np.uint64), -4))
    dated = (
        col("last_modified").is_not_null() & col("trusts_last_modified") & col("last_modified_wrong").ne_missing(True)
    )
    date_alone = ((col("refusals") > 0) | col("refuses_etag")) & dated & (lot >= tuning.SLACK)
    urls = urls.with_columns(trusts_etag=col("trusts_etag") & ~date_alone).with_columns(
        pl.when(worth_asking & col(f"trusts_{name}") & ~col(f"{name}_wrong").fill_null(False)).then(name).alias(header)
        for name, header in (("etag", "if_none_match"), ("last_modified", "if_modified_since"))
    )
    # A log with 304s and no validators comes from a fetcher that keeps its own.
    kept_elsewhere = col("etag").is_null() & col("last_modified").is_null() & (col("recent_304s") > 0) & worth_asking
    asks = col("if_none_match").is_not_null() | col("if_modified_since").is_not_null() | kept_elsewhere
    return urls.with_columns(p_304=asks * col("honour_rate") * (1 - col("p_changed")))


def with_costs(urls: pl.DataFrame, groups: pl.DataFrame, unit: Unit, costs: Costs) -> pl.DataFrame:
    """Add `expected_cost`, `full_cost` for a success with no validators, and what the budget must `set_aside`.

    Failures come together, and a host that is down now may be up for the whole plan.
    """
    col, unknown = pl.col, pl.lit(None, pl.Float64)
    if unit == "requests":
        return urls.with_columns(expected_cost=1.0, full_cost=1.0, set_aside=1.0, page_bytes=unknown)
    usual = prices.usual(urls, groups, unit)
    if unit == "credits":
        # A host that has only failed so far has still shown what it costs.
        floor = pl.when(usual["borrowed"] & (urls["failure_credits"] > 0)).then(urls["failure_credits"])
        usual = usual.with_columns(
            plain=pl.max_horizontal("plain", floor), borrowed=pl.col("borrowed") & floor.is_null()
        )
        full = page_credits(col("stated_credits"), col("render"), usual, costs)
        urls = urls.with_columns(full_cost=full, page_bytes=unknown)
        answered, billed_again = col("full_cost"), col("last_status").is_in(costs.also_billed)
        failed = pl.when(billed_again).then(answered).otherwise("failure_credits")
    else:
        plain = pl.coalesce("plain_bytes", usual["plain"], tuning.USUAL_PAGE_BYTES)
        rendered = pl.coalesce("rendered_bytes", usual["rendered"], plain * tuning.RENDERING_FACTOR)
        full = pl.when("render").then(rendered).otherwise(plain)
        urls = urls.with_columns(full_cost=full.round().clip(1), page_bytes=full)
        answered = col("p_304") * col("not_modified_bytes") + (1 - col("p_304")) * col("page_bytes")
        failed = col("failure_bytes")
    expected = col("chance") * answered + (1 - col("chance")) * failed
    expected = expected.round().clip(1) if unit == "bytes" else expected.round_sig_figs(6)
    return urls.with_columns(expected_cost=expected, set_aside=pl.max_horizontal(expected, answered / tuning.OVERSPEND))


def page_credits(stated: pl.Expr, render: pl.Expr, usual: pl.DataFrame, costs: Costs) -> pl.Expr:
    """A success costs what the user states for it, else what the log has shown, else what `[costs]` says."""
    plain = pl.coalesce(usual["plain"], costs.credits)
    rendered = pl.coalesce(usual["rendered"], pl.max_horizontal(plain, costs.render_credits or 0))
    rendered = pl.max_horizontal(rendered, pl.when(~usual["borrowed"]).then(plain))
    return pl.coalesce(stated, pl.when(render).then(rendered).otherwise(plain)).round_sig_figs(6)
