"""Noise: what differs at nearly every fetch, on most of the pages of a host that have it.

What can be noise is a *slot*: a place, the queries of the links at a place, or the nth number in blocks of one shape.
Each page has one vote on each of its slots, so a few busy pages do not speak for the quiet ones, however often they
are fetched. The votes as they stand at the end of a day decide that day.
"""

import polars as pl

from recrawl.transforms import tuning
from recrawl.transforms.content.blocks import COPY, DATA, OUTER, spread, token
from recrawl.transforms.content.schemas import LESSONS, VOTES

NOISE = "noise"
MEMORY = 2 * tuning.NOISE_WINDOW  # the sightings that a vote, and the vote before it, rest on
# A page lacks the slot, or finds it steady. Or it has differed: so far, for a streak, or for the whole window.
_ABSENT, _STEADY, _SO_FAR, _STREAK, _LONG = range(5)
_STEP = ["key", "fetched_at", "content"]


def place_slot() -> pl.Expr:
    return token(pl.concat_str("host", "place", separator=" "))


def slots_of(blocks: pl.DataFrame) -> pl.DataFrame:
    """A row for each `slot` of each block, with its `value` there, and what it is `of`."""
    col, blocks = pl.col, blocks.filter(pl.col("role") != DATA)
    owner = col("key", "number")

    def slot(*parts: pl.Expr) -> pl.Expr:
        return token(pl.concat_str("host", "place", *parts, separator=" "))

    numbers = blocks.drop_nulls("shape").with_columns(col("values").str.split(" "))
    numbers = numbers.with_columns(nth=pl.int_ranges(col("values").list.len())).explode("values", "nth")
    return pl.concat(
        [
            blocks.select(owner, of=pl.lit("place"), slot=place_slot(), value=pl.coalesce("bare", "said")),
            blocks.drop_nulls("bare").select(owner, of=pl.lit("query"), slot=slot(pl.lit("?")), value="said"),
            numbers.select(
                owner, of=pl.lit("number"), slot=slot(col("shape"), col("nth")), value=col("values").cast(pl.UInt64)
            ),
        ]
    )


def filled(copies: pl.DataFrame, blocks: pl.DataFrame) -> pl.DataFrame:
    """A row for each copy and slot, with its `values` in order, and whether it is an `outer` place.

    `gists` are the same, but for the numbers at a place, which have slots of their own. `beside` a number are the links
    and prices of its block: where those move too, it is the block that has, and not the number.
    """
    col, is_place = pl.col, pl.col("of") == "place"
    slots = slots_of(blocks).join(blocks.select("key", "number", "role", "shape", "fixed"), on=["key", "number"])
    gist = pl.coalesce(pl.when(is_place).then(col("shape") ^ col("fixed").fill_null(0)), "value")
    slots = slots.select(
        "key",
        "number",
        "slot",
        "value",
        gist=gist,
        outer=is_place & (col("role") == OUTER),
        beside=(col("of") == "number") * col("fixed").fill_null(0),
    )
    rows = spread(copies.select(*COPY, "numbers"), slots)
    return rows.group_by(*COPY, "slot").agg(
        col("outer").any(), values="value", gists="gist", beside=col("beside").filter(col("beside") > 0)
    )


def with_differences(steps: pl.DataFrame, slots: pl.DataFrame) -> pl.DataFrame:
    """A slot has differed if all that it held has gone, or most of its gist, or if it is shuffled: not if it grows."""
    col = pl.col
    compared = steps.filter(col("copy") != col("old_copy"), ~col("across"))
    old, new = (compared.select(*_STEP, copy=side).join(slots, on=COPY).drop("copy") for side in ("old_copy", "copy"))
    pairs = old.join(new, on=[*_STEP, "slot"], how="full", coalesce=True, suffix="_now")
    pairs = pairs.filter(col("values").ne_missing(col("values_now")))
    had, has, gists = col("values"), col("values_now"), col("gists")
    differs = (had.list.set_intersection(has).list.len() == 0) | (had.list.sort() == has.list.sort())
    differs |= 2 * gists.list.set_difference("gists_now").list.len() > gists.list.n_unique()
    differs &= col("beside") == col("beside_now")
    found = pairs.group_by(_STEP).agg(
        slots=col("slot").filter(differs).sort(), outer=col("slot").filter(col("outer") | col("outer_now")).sort()
    )
    return steps.join(found, on=_STEP, how="left", nulls_equal=True, maintain_order="left")


def voting(sightings: pl.DataFrame) -> pl.DataFrame:
    """The sightings at which a vote can change, from each URL's last such before the `fresh` ones."""
    col = pl.col
    stepped_at = pl.when("is_step").then("nth").forward_fill()
    rows = sightings.filter(col("nth") > 0, col("nth") - stepped_at <= tuning.NOISE_WINDOW)
    goes_on = (col("fresh") & (col("key") == col("key").shift())).shift(-1, fill_value=False)
    return rows.filter(col("fresh") | goes_on)


def votes(sightings: pl.DataFrame, differed: pl.DataFrame, slots: pl.DataFrame) -> pl.DataFrame:
    """The VOTES of `voting` sightings. `differed` has the `slots` of their URLs' steps, by their `tick`."""
    col, window = pl.col, tuning.NOISE_WINDOW
    ages = pl.DataFrame({"age": range(window), "bit": [1 << age for age in range(window)]})
    recent = differed.select("key", "tick", slot="slots").explode("slot").drop_nulls().join(ages, how="cross")
    recent = recent.group_by("key", "slot", tick=col("tick") + col("age")).agg(bits=col("bit").sum())
    sightings = sightings.with_columns(turn=pl.int_range(pl.len()))
    rows = sightings.select(*COPY, "nth", "tick", "turn").join(slots.select(*COPY, "slot"), on=COPY)
    rows = rows.join(recent, on=["key", "slot", "tick"], how="left")

    bits, streak = col("bits").fill_null(0), 2**tuning.FEW - 1
    ones = bits.bitwise_count_ones()
    vote = (
        pl.when(ones >= window - 1)
        .then(_LONG)
        .when((bits & streak == streak) | (ones >= (col("nth") - 1).clip(tuning.FEW)))
        .then(_STREAK)
        .when(ones == col("nth"))
        .then(_SO_FAR)
        .otherwise(_STEADY)
    )
    now = rows.select("key", "slot", "turn", vote=vote)
    then = now.select("key", "slot", col("turn") + 1, was="vote")
    both = now.join(then, on=["key", "slot", "turn"], how="full", coalesce=True).fill_null(_ABSENT)
    cast = both.filter(col("vote") != col("was")).join(sightings.filter("fresh"), on=["key", "turn"])
    return cast.select(VOTES.names()).cast(VOTES)


def doubted(cast: pl.LazyFrame) -> pl.Series:
    """The slots that some page has found to differ for a streak."""
    return cast.filter(pl.col("vote") >= _STREAK).select("slot").unique().collect()["slot"]


def tally(cast: pl.LazyFrame, slots: pl.Series) -> pl.DataFrame:
    """By slot and day, how many more pages have at least each vote."""
    col = pl.col
    more = {str(n): ((col("vote") >= n).cast(pl.Int64) - (col("was") >= n)).sum() for n in range(_STEADY, _LONG + 1)}
    days = cast.filter(col("slot").is_in(slots.implode())).group_by("slot", day=col("fetched_at").dt.truncate("1d"))
    return days.agg(**more).collect()


def lessons(tallies: pl.DataFrame) -> pl.DataFrame:
    """Each run of days on which most pages found a slot to differ, once enough of them have done so for long enough."""
    col = pl.col
    days = tallies.group_by("slot", "day").sum().sort("slot", "day")
    days = days.with_columns(pl.exclude("slot", "day").cum_sum().over("slot"))
    pages, differing, streaks, long = (col(str(vote)) for vote in range(_STEADY, _LONG + 1))
    # A lone page has only time to bear it out.
    sure = (streaks >= pl.min_horizontal(pages / 2, tuning.MANY_PAGES)) & ((streaks >= 2) | (long > 0))
    days = days.with_columns(
        most=(differing >= tuning.NOISE_SHARE * pages) & (pages > 0),
        sure=sure,
        since=pl.when(col("slot") == col("slot").shift()).then("day"),
        until=col("day").shift(-1).over("slot"),
    )
    runs = days.with_columns(run=pl.struct("slot", "most").rle_id()).filter("most").group_by("run")
    found = runs.agg(col("slot", "since").first(), col("until").last(), col("sure").any()).filter("sure")
    return found.with_columns(kind=pl.lit(NOISE)).select(LESSONS.names())
