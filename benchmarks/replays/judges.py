"""Ways of telling that a page has changed, and their mistakes on a weekly crawl."""

from collections.abc import Callable
from functools import partial
from tempfile import TemporaryDirectory

import polars as pl

from recrawl import Home
from replays.cases import RECRAWL
from replays.labels import CHANGED, SAME
from replays.weekly import Crawl

HTML = "html"  # the case that judges every crawl
UNSCORED_WEEKS = 3
FETCH = ["url", "fetched_at"]


def by_hash(column: str, crawl: Crawl) -> pl.DataFrame:
    return crawl.truth().filter(pl.col(column) != pl.col(column).shift().over("url")).select(FETCH)


def by_feed(crawl: Crawl) -> pl.DataFrame:
    """What the feed says of each week's fetches as soon as they are in. A later correction comes too late to count."""
    told = []
    with TemporaryDirectory() as folder:
        home = Home(folder)
        for week in crawl.truth()["fetched_at"].unique().sort():
            home.ingest(crawl.log(week))
            rows = home.query("SELECT url, seen_at AS fetched_at FROM changes WHERE kind = 'changed'")
            told.append(rows.filter(fetched_at=week))
    return pl.concat(told)


# Each gives the fetches for which it reports a change.
JUDGES: dict[str, Callable[[Crawl], pl.DataFrame]] = {
    RECRAWL: by_feed,
    "a hash of the visible text": partial(by_hash, "text"),
    "a hash of the bytes": partial(by_hash, "bytes"),
}


def mistakes(crawl: Crawl, judge: str) -> dict[str, int]:
    scored, told = crawl.truth().filter(pl.col("fetched_at").rank("dense") > UNSCORED_WEEKS), JUDGES[judge](crawl)
    changed, same = scored.filter(label=CHANGED), scored.filter(label=SAME)
    return {
        "pages": pl.concat([changed, same])["url"].n_unique(),
        "changed": changed.height,
        "same": same.height,
        "unclear": scored.height - changed.height - same.height,
        "missed": changed.join(told, on=FETCH, how="anti").height,
        "false": same.join(told, on=FETCH, how="semi").height,
    }
