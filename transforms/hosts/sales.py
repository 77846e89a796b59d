"""Hosts whose pages flip together, as in a sale. Under an A/B test each page goes its own way."""

import polars as pl

from recrawl.tables import TIME, schema_of
from recrawl.transforms import tuning
from recrawl.transforms.history.urls import draw

_FLIPS = schema_of({"host": pl.String, "since": TIME, "left_at": TIME, "first_at": TIME})


def flips(urls: pl.LazyFrame, versions: pl.LazyFrame, share: float) -> pl.DataFrame:
    """The flips of a share of the URLs. Each came between `left_at` and `first_at`, after a stay from `since`."""
    col = pl.col
    if not versions.select(col("flip").any()).collect().item():
        return _FLIPS.to_frame()
    rows = versions.select("key", "first_at", "flip", since=col("first_at").shift(), left_at=col("last_at").shift())
    found = rows.filter("flip", col("key") == col("key").shift()).collect()
    found = found.filter(draw(found["key"].to_numpy(), -3) < share)
    return found.join(urls.select("key", "host").collect(), on="key").select(_FLIPS.names())


def hosts(flips: pl.DataFrame) -> pl.Series:
    """Those where pages that were visited at the same two times disagree on a change less often than by chance."""
    col = pl.col
    if flips.is_empty():
        return flips["host"]
    stays = flips.filter(col("since") < col("left_at")).select("host", start="since", end="left_at", changed=False)
    spans = pl.concat([stays, flips.select("host", start="left_at", end="first_at", changed=True)])
    slot = pl.when(col("end") - col("start") > pl.duration(hours=12)).then(pl.lit("1d")).otherwise(pl.lit("1h"))
    cells = spans.group_by("host", col("start", "end").dt.truncate(slot)).agg(
        pages=pl.len().cast(pl.Int64), changed=col("changed").sum().cast(pl.Int64)
    )
    usual = (col("changed").sum() / col("pages").sum()).over("host", col("end") - col("start"))
    pairs = cells.select(
        "host",
        at_odds=col("changed") * (col("pages") - col("changed")),
        expected=col("pages") * (col("pages") - 1) * usual * (1 - usual),
    )
    chance = pl.max_horizontal(tuning.SIGMAS * col("expected").sqrt(), (1 - tuning.MOST) * col("expected"))
    return pairs.group_by("host").sum().filter(col("expected") - col("at_odds") > chance)["host"]
