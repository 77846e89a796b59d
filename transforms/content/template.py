"""The template: what many pages of a host show, or gain together, outside their own content."""

import polars as pl

from recrawl.tables import complete
from recrawl.transforms import tuning
from recrawl.transforms.content.blocks import OUTER, token
from recrawl.transforms.content.noise import place_slot
from recrawl.transforms.content.schemas import LESSONS

# Of a text: a second page has shown it, many have, or nearly all.
SHARED = TWO, MANY, MOST = ["two", "many", "most"]
# Of a place: pages share its links, or most of them were edited there at once.
MENU, TOGETHER = "menu", "together"


def text_slot() -> pl.Expr:
    return token(pl.concat_str("host", pl.coalesce("bare", "said"), separator=" "))


def showing(blocks: pl.LazyFrame) -> pl.LazyFrame:
    """How many of these URLs have shown each text outside their own content."""
    outer = blocks.filter(role=OUTER)
    return outer.group_by("host", slot=text_slot()).agg(pages=pl.col("key").n_unique().cast(pl.Int64))


def shared(shown: pl.DataFrame, spans: pl.DataFrame) -> pl.DataFrame:
    col = pl.col
    texts = shown.group_by("host", "slot").sum().filter(col("pages") > 1).join(spans.group_by("host").len(), on="host")
    many = col("pages") >= tuning.FEW
    kind = pl.when(col("pages") >= tuning.MOST * col("len"), many).then(pl.lit(MOST)).when(many).then(pl.lit(MANY))
    return complete(texts.with_columns(kind=kind.otherwise(pl.lit(TWO))), LESSONS)


def linking(blocks: pl.LazyFrame) -> pl.LazyFrame:
    """How many of these URLs have linked to each target from each place outside their own content."""
    outer = blocks.filter(role=OUTER).drop_nulls("link")
    return outer.group_by("link", slot=place_slot()).agg(pages=pl.col("key").n_unique().cast(pl.Int64))


def menus(linked: pl.DataFrame) -> pl.DataFrame:
    """The places where half of the links lead to where another page's do, as those to related articles come to."""
    pages = pl.col("pages")
    places = (
        linked.group_by("slot", "link")
        .sum()
        .group_by("slot")
        .agg(is_menu=2 * pages.filter(pages > 1).sum() >= pages.sum())
    )
    return complete(places.filter("is_menu").with_columns(kind=pl.lit(MENU)), LESSONS)


def edits(steps: pl.LazyFrame) -> pl.LazyFrame:
    """For each outer place and time, how many more pages have an edit there that may have been made by then."""
    rows = steps.select("host", "since", "fetched_at", slot="outer").explode("slot").drop_nulls("slot")
    ends = (rows.select("host", "slot", at=end, edited=pl.lit(n)) for end, n in (("since", 1), ("fetched_at", -1)))
    return pl.concat(ends).group_by("host", "slot", "at").sum()


def together(edited: pl.DataFrame, spans: pl.DataFrame) -> pl.DataFrame:
    """The stretches of time across which most of the pages that were compared had an edit at one place."""
    col = pl.col
    rows = edited.group_by("host", "slot", "at").sum().sort("slot", "at")
    rows = rows.with_columns(col("edited").cum_sum().over("slot"), until=col("at").shift(-1).over("slot"))
    rows = rows.with_row_index().filter(col("edited") > 1)
    for name, time in (("known", col("first_at")), ("left", col("last_at") + tuning.ROUND)):
        counts = (
            spans.select("host", time=time).sort("time").with_columns(col("time").cum_count().over("host").alias(name))
        )
        rows = (
            rows.sort("until")
            .join_asof(
                counts, left_on="until", right_on="time", by="host", allow_exact_matches=False, check_sortedness=False
            )
            .drop("time")
        )
    enough = (col("edited") >= tuning.MANY_PAGES) | (2 * col("edited") >= col("known"))
    rows = rows.filter(enough, 2 * col("edited") >= col("known") - col("left").fill_null(0)).sort("index")
    runs = rows.group_by("slot", run=col("index").cast(pl.Int64) - pl.int_range(pl.len()))
    found = runs.agg(since=col("at").min(), until=col("until").max())
    return found.with_columns(kind=pl.lit(TOGETHER)).select(LESSONS.names())
