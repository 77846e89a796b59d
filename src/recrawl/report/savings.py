"""What the listings that are the record saved: the visits that their moves would otherwise have called for."""

import polars as pl

from recrawl.report.snapshot import Snapshot
from recrawl.report.trends import WEEK
from recrawl.transforms.history.state import among
from recrawl.transforms.runs import as_before

_SAVINGS = pl.Schema(
    {"host": pl.String(), **dict.fromkeys(("pages", "moves", "visits"), pl.Int64()), "saved": pl.Float64()}
)


def by_host(snapshot: Snapshot) -> pl.DataFrame:
    """Over the week before the plan: `pages` on record, their `moves`, and the `visits` and the spend `saved`.

    Any fetch of a page, such as an audit, is taken to have served one of its moves.
    """
    col, parts, plan = pl.col, snapshot.parts, snapshot.plan
    if not plan or not any(source.record for source in snapshot.settings.sources):
        return _SAVINGS.to_frame()
    pages = parts.scan("scores").filter("on_record").select("key", "host", "source", "full_cost").collect()
    signals = parts.scan("recent_signals").filter(among(pages["key"]), col("summary_hash").is_not_null())
    moved = as_before("key", "source") & ~as_before("summary_hash")
    moves = signals.filter(moved, col("seen_at").is_between(plan.as_of - WEEK, plan.as_of))
    fetches = parts.scan("fetches", since=plan.as_of - WEEK).filter(
        among(pages["key"]), col("fetched_at") <= plan.as_of
    )
    rows = (
        pages.lazy()
        .join(moves.group_by("key", "source").len("moves"), on=["key", "source"], how="left")
        .join(fetches.group_by("key").agg(fetches=col("fetched_at").n_unique()), on="key", how="left")
        .with_columns(col("moves", "fetches").fill_null(0).cast(pl.Int64))
    )
    spared = (col("moves") - col("fetches")).clip(0)
    sums = rows.group_by("host").agg(
        pages=pl.len(), moves=col("moves").sum(), visits=spared.sum(), saved=(spared * col("full_cost")).sum()
    )
    return sums.sort(-col("saved"), "host").collect().cast(_SAVINGS)
