"""Walls: a bot check or a notice that a host serves, with a 200, in place of its pages. It proves nothing.

A page *turns* when it shows a short HTML page that has next to nothing of its last text.
A turn is a wall if other pages of the host took the same turn within the hour, or if it asks not to be indexed.
"""

from collections.abc import Callable

import polars as pl

from recrawl.tables import complete
from recrawl.transforms import tuning
from recrawl.transforms.content.blocks import COPY, spread, token, visible
from recrawl.transforms.content.schemas import TURNS
from recrawl.transforms.runs import as_before

# Scripts without spaces are taken two characters at a time. What has a digit in it may vary from reply to reply.
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{1,2}|[\w--\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]+"


def abrupt(sightings: pl.DataFrame, copies: pl.DataFrame) -> pl.DataFrame:
    """The sightings of the URLs that may have turned, each `abrupt` if it may be a turn by its size alone."""
    col = pl.col
    about = copies.select(
        *COPY, "host", "chars", "noindex", "named", text="words", is_html=col("label").str.starts_with("content/")
    )
    rows = sightings.drop_nulls("content").join(about, on=COPY, how="left", maintain_order="left")
    follows = as_before("key") & (col("copy") != col("copy").shift()) & ~col("named").shift() & ~col("dropped")
    barred = col("noindex") & ~col("noindex").shift()
    odd = (col("chars") < tuning.NEARLY * col("chars").shift()) | barred | ~col("is_html").shift()
    may_turn = follows & col("is_html") & (col("chars") <= tuning.WALL_CHARS) & odd
    rows = rows.with_columns(abrupt=may_turn.fill_null(False), noindex=barred, old_copy=col("copy").shift())
    return rows.filter(col("abrupt").any().over("key"))


def turns(sightings: pl.DataFrame, texts_of: Callable[..., tuple[pl.DataFrame, pl.DataFrame]]) -> pl.DataFrame:
    """The TURNS among `abrupt` sightings. `texts_of` gives the copies and blocks of some of them."""
    col = pl.col
    words = _words(*texts_of(sightings.filter("abrupt")))
    found = sightings.filter("abrupt").join(words, on=COPY)
    found = found.join(
        words.select("key", old_copy="copy", past="words", past_headings="headings"), on=["key", "old_copy"]
    )
    found = found.filter(_share("past", "words") <= 1 - tuning.WALL_ALIKE).select(
        "key",
        "host",
        "fetched_at",
        "text",
        "noindex",
        "past",
        shown="words",
        heading=col("headings").list.set_intersection("past_headings").list.min(),
    )
    later = found.join(sightings.select(*COPY, at="fetched_at"), on="key").filter(col("at") > col("fetched_at"))
    later = later.filter(col("at") < col("fetched_at") + tuning.USUAL_DAYS)
    later = later.join(_words(*texts_of(later.with_columns(old_copy="copy"))), on=COPY, how="left")
    over = (_share("words", "shown") < tuning.WALL_ALIKE).fill_null(True)
    later = later.with_columns(over=over, back=_share("past", "words") >= tuning.WALL_ALIKE).sort("at")
    ends = later.group_by("key", "fetched_at").agg(
        again_at=col("at").first(), until=col("at").filter("over").first(), returned=col("back").filter("over").first()
    )
    found = found.join(ends, on=["key", "fetched_at"], how="left").with_columns(
        col("returned").fill_null(False), words=col("shown").list.set_difference("past").list.eval(token(pl.element()))
    )
    return complete(found, TURNS)


def _words(copies: pl.DataFrame, blocks: pl.DataFrame) -> pl.DataFrame:
    """Each copy's distinct `words`, and its `headings`. A block whose text is not kept counts as one word."""
    col = pl.col
    words = visible(col("text")).str.to_lowercase().str.extract_all(_WORD)
    words = pl.coalesce(
        words.list.filter(~pl.element().str.contains(r"\d")),
        pl.concat_list(pl.coalesce("shape", "said").cast(pl.String)),
    )
    rows = spread(copies.select(*COPY, "numbers"), blocks.select("key", "number", "said", "mark", words=words))
    return rows.group_by(COPY).agg(
        col("words").explode(empty_as_null=False).unique(), headings=col("said").filter(mark="# ")
    )


def _share(words: str, among: str) -> pl.Expr:
    """By their lengths, since any two texts have short words in common."""

    def length(each: pl.Expr) -> pl.Expr:
        return each.list.eval(pl.element().str.len_chars()).list.sum()

    return length(pl.col(words).list.set_intersection(among)) / length(pl.col(words))


def suspected(turned: pl.DataFrame) -> pl.DataFrame:
    """The turns that are walls, each with the `wall` that it is of, which `pages` met between `since` and `to`."""
    col, time = pl.col, pl.col("fetched_at")
    rows = turned.sort("host", time, "key")
    rows = rows.with_row_index().with_columns(wall=(~as_before("host") | (time.diff() > tuning.WALL_GAP)).cum_sum())
    rows = rows.with_columns(pages=col("key").n_unique().over("wall"))
    words = rows.select("index", "wall", "key", "pages", "words").explode("words", empty_as_null=False)
    words = words.with_columns(common=col("key").n_unique().over("wall", "words") >= (col("pages") / 2).clip(2))
    alike = words.group_by("index").agg(alike=col("common").mean(), said=col("words").filter("common").bitwise_xor())
    rows = rows.join(alike, on="index", how="left")
    # A page that keeps a heading of its own is still there, as a product is that has sold out.
    itself = col("heading").is_not_null() & (col("key").n_unique().over("wall", "heading") == 1)
    rows = rows.filter((col("alike") >= tuning.WALL_ALIKE) | col("noindex"), ~itself)
    return rows.with_columns(
        since=time.min().over("wall") - tuning.WALL_GAP / 2,
        to=time.max().over("wall") + tuning.WALL_GAP / 2,
        pages=col("key").n_unique().over("wall"),
        plain=(col("text").n_unique().over("wall") == 1) & ~col("noindex"),
        returned=col("returned").any().over("wall") | col("returned").any().over("host", "said"),
    )


def in_doubt(walls: pl.DataFrame) -> pl.DataFrame:
    """Those of which it matters how much of their host they were."""
    goes_on = pl.col("again_at").is_not_null() & ~pl.col("returned")
    return walls.filter(pl.col("plain") | goes_on).select("wall", "host", "since", "to").unique()


def asked(sightings: pl.DataFrame, doubts: pl.DataFrame) -> pl.DataFrame:
    """How many of these URLs were fetched while each of those walls was met. The sightings have their `host`."""
    rows = sightings.sort("fetched_at").join_asof(
        doubts.sort("since"), left_on="fetched_at", right_on="since", by="host", check_sortedness=False
    )
    return rows.filter(pl.col("fetched_at") <= pl.col("to")).group_by("wall").agg(asked=pl.col("key").n_unique())


def settled(turned: pl.DataFrame, walls: pl.DataFrame, fetched: pl.DataFrame) -> pl.DataFrame:
    """The turns, with `wall_until`.

    A wall lasts if it was most of what its host showed, or if pages have come back from it. Otherwise it may be the
    host's way to say that a page is no more, so what a page shows a second time is taken for its content.

    A `plain` text, the same on each page, may as well be "Sold out". On a few pages it is left to hosts/stand_ins.py.
    """
    col, most = pl.col, (2 * pl.col("pages") > pl.col("asked")).fill_null(False)
    rows = walls.join(fetched.group_by("wall").sum(), on="wall", how="left").filter(most | ~col("plain"))
    lasts = col("returned") | most
    ends = ("until", col("fetched_at") + tuning.USUAL_DAYS, pl.when(~lasts).then("again_at"))
    rows = rows.select("key", "fetched_at", wall_until=pl.min_horizontal(ends))
    return turned.drop("wall_until").join(rows.unique(["key", "fetched_at"]), on=["key", "fetched_at"], how="left")


def with_walls(sightings: pl.DataFrame, turned: pl.DataFrame) -> pl.DataFrame:
    """The sightings, with whether each was of a `wall`."""
    col = pl.col
    met = sightings.select("key", "fetched_at").join(turned.select("key", "wall_until", since="fetched_at"), on="key")
    met = met.filter(col("fetched_at").is_between("since", "wall_until", "left")).select("key", "fetched_at", wall=True)
    rows = sightings.join(met.unique(), on=["key", "fetched_at"], how="left", maintain_order="left")
    return rows.with_columns(wall=col("wall").is_not_null() & col("content").is_not_null())
