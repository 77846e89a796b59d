"""The events of pages that complete runs have stopped showing, and that show again.

No fetch proves these, so no replay finds them. They come from setting the state beside what the feed last said.
"""

import polars as pl

from recrawl.tables import complete
from recrawl.transforms.schemas import EVENTS


def with_drops(found: pl.DataFrame, told: pl.DataFrame, urls: pl.DataFrame) -> pl.DataFrame:
    """The EVENTS that were `found`, after the returns of dropped pages and before the new drops.

    `told` is the last row that the feed has of each of the `urls`, and those have their `dropped_at`.
    """
    col = pl.col
    ended = told.filter("dropped", kind="gone").join(urls.filter(col("dropped_at").is_null()), on="key")
    ended = ended.join(found.group_by("key").agg(news_at=col("seen_at").min()), on="key", how="left")
    ended = ended.with_columns(state=pl.lit("live"), new="old")
    back = ended.filter(col("visited_at") > col("seen_at")).with_columns(
        kind=pl.lit("back"), since="seen_at", seen_at=pl.min_horizontal("visited_at", "news_at").clip("seen_at")
    )
    # A late file has the page after all, or the setting was taken back.
    wrong = ended.filter(col("last_fetched_at") <= col("seen_at"))
    wrong = wrong.with_columns(kind=pl.lit("correction"), corrects="seq", old=None)
    found = pl.concat([_events(back), _events(wrong), found])

    last = pl.concat([told.select(EVENTS.names()), found]).unique("key", keep="last")
    gone = last.filter(state="live").join(urls.drop_nulls("dropped_at"), on="key")
    gone = gone.select("key", since="visited_at", seen_at="dropped_at", old="new", kind=pl.lit("gone"))
    return pl.concat([found, _events(gone.with_columns(state="kind"))])


def _events(rows: pl.DataFrame) -> pl.DataFrame:
    return complete(rows.with_columns(flapping=False, dropped=True), EVENTS).cast(EVENTS)
