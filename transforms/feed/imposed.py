"""States that no fetch of a URL shows: a rule excludes it, it is an alias, or complete runs have stopped showing it.

No replay finds these. Their rows come from setting the state beside what the feed last said.
"""

import polars as pl

from recrawl.tables import complete
from recrawl.transforms.history.state import among
from recrawl.transforms.schemas import EVENTS, LIFE

_PLACE = ["state", "moved_to"]


def states(urls: pl.DataFrame, now: pl.Expr) -> pl.DataFrame:
    """Each of the URLs that has such a `state`. They say if they are `excluded`, `moved_to` a page or `dropped_at`."""
    col = pl.col
    tests = {
        "excluded": col("excluded"),
        "moved": col("moved_to").is_not_null(),
        "gone": col("dropped_at").is_not_null(),
    }
    rows = urls.with_columns(state=pl.coalesce(pl.when(test).then(pl.lit(name, LIFE)) for name, test in tests.items()))
    return rows.drop_nulls("state").select(
        "key",
        "state",
        moved_to=pl.when(state="moved").then("moved_to"),
        since="visited_at",
        seen_at=pl.when(state="gone").then("dropped_at").otherwise(now),
    )


def muted(imposed: pl.DataFrame) -> pl.Series:
    """The keys whose own fetches are not told of for now. A page that runs lack is back as soon as one shows it."""
    return imposed.filter(pl.col("state") != "gone")["key"]


def unmuted(imposed: pl.DataFrame, told: pl.DataFrame) -> pl.Series:
    """Those whose events may have been left out, and so are to be replayed. `told` is their feed, in order."""
    last = told.unique("key", keep="last").filter("imposed", pl.col("kind").is_in(["excluded", "moved"]))
    return last.filter(~among(muted(imposed)))["key"]


def with_imposed(found: pl.DataFrame, told: pl.DataFrame, imposed: pl.DataFrame, urls: pl.DataFrame) -> pl.DataFrame:
    """The EVENTS that were `found`, after the ends of imposed states and before the new ones."""
    col, last = pl.col, told.unique("key", keep="last", maintain_order=True)
    ended = last.filter("imposed", col("kind").cast(pl.String) == col("state").cast(pl.String))
    ended = ended.filter(~among(imposed["key"]) | among(unmuted(imposed, told)))
    ended = ended.join(urls.select("key", "visited_at", "last_fetched_at"), on="key")
    ended = ended.join(found.group_by("key").agg(news_at=col("seen_at").min()), on="key", how="left")
    dropped = col("kind") == "gone"
    back = ended.filter(dropped, col("visited_at") > col("seen_at")).with_columns(
        kind=pl.lit("back"),
        state=pl.lit("live"),
        new="old",
        since="seen_at",
        seen_at=pl.min_horizontal("visited_at", "news_at").clip("seen_at"),
    )
    # A late file has the page after all, the setting was taken back, or the alias is a page of its own.
    own = told.filter(col("imposed").is_null()).unique("key", keep="last").select("key", *_PLACE, "new")
    wrong = ended.filter(~dropped | (col("last_fetched_at") <= col("seen_at"))).drop(*_PLACE, "new")
    wrong = wrong.join(own, on="key", how="left").with_columns(kind=pl.lit("correction"), corrects="seq", old=None)
    found = pl.concat([_events(back), _events(wrong), found])

    last = pl.concat([last.select(EVENTS.names()), found]).unique("key", keep="last")
    rows = imposed.join(last.select("key", was="state", was_to="moved_to", old="new"), on="key", how="left")
    differs = col("state").ne_missing(col("was")) | col("moved_to").ne_missing(col("was_to"))
    shown = col("was").is_not_null() | col("since").is_not_null()
    rows = rows.filter(pl.when(state="gone").then(col("was") == "live").otherwise(differs & shown))
    return pl.concat([found, _events(rows.sort("key").with_columns(kind=col("state").cast(pl.String)))])


def _events(rows: pl.DataFrame) -> pl.DataFrame:
    return complete(rows.with_columns(flapping=False, imposed=True), EVENTS).cast(EVENTS)
