"""Whether a step is a change: whether its two copies differ in anything that its host has not taught us to ignore."""

import polars as pl

from recrawl.transforms import tuning
from recrawl.transforms.content import noise, template
from recrawl.transforms.content.blocks import COPY, DATA, IN_PART, OUTER, OWN, near, spread, token, visible
from recrawl.transforms.content.schemas import STEPS

_SIDE = ["step", "side"]
_IS_OUTER, _IS_LINK = pl.col("role") == OUTER, pl.col("link").is_not_null()
_MANY, _MOST = 2, 3  # as a block is `shared`: by no other page, or as in template.SHARED


def judged(steps: pl.DataFrame, copies: pl.DataFrame, blocks: pl.DataFrame, lessons: pl.DataFrame) -> pl.DataFrame:
    """The steps, with `edited`, `before`, `after` and `counted`."""
    col = pl.col
    steps = steps.drop("edited", "before", "after", "counted").with_row_index("step")
    for name in ("copy", "old_copy"):
        about = copies.select("key", col("copy").alias(name), col("words", "named").name.prefix(f"{name}_"))
        steps = steps.join(about, on=["key", name], how="left", maintain_order="left")
    rows = marked(steps.filter(~col("wall")), copies, blocks, lessons)
    counted = rows.filter(~col("ignored")).with_columns(differs=col("differs") & _unmatched("token"))
    in_order, by_place = col("role") == OWN, col("token") // 2**32 * col("token").cum_count().over(_SIDE)
    found = (
        counted.with_columns(counted=by_place * (col("side") > 0))
        .group_by("step")
        .agg(
            counted=col("counted").sum() % 2**32,
            differs=col("differs").any(),
            order=col("token").filter(in_order, col("side") < 0),
            order_now=col("token").filter(in_order, col("side") > 0),
            before=col("number").filter(~col("hidden"), col("side") < 0),
            after=col("number").filter(~col("hidden"), col("side") > 0),
        )
    )
    steps = steps.join(found, on="step", how="left", maintain_order="left")
    moved = (col("order") != col("order_now")) & (col("order").list.sort() == col("order_now").list.sort())
    across = _edited_across(counted.join(steps.filter("across"), on="step", how="semi"))
    edited = (
        pl.when(col("wall") | col("copy_words").is_null() | col("old_copy_words").is_null())
        .then(None)
        .when(~col("rehashed") | (col("copy_words") == col("old_copy_words")))
        .then(False)
        .when("across")
        .then(col("step").is_in(across.implode()))
        .when("copy_named")
        .then(True)
        .otherwise((col("differs") | moved).fill_null(False))
    )
    steps = steps.with_columns(edited=edited, counted=pl.when(edited, ~col("copy_named")).then("counted"))
    opens = ~col("wall") & (col("edited").fill_null(True) | col("across"))
    after = pl.when(opens).then(col("after").fill_null([]))
    return steps.with_columns(after=after, before=pl.when("edited").then("before")).select(STEPS.names()).cast(STEPS)


def marked(steps: pl.DataFrame, copies: pl.DataFrame, blocks: pl.DataFrame, lessons: pl.DataFrame) -> pl.DataFrame:
    """A row for each block of each numbered step, on the `side` before it (-1) and after it (1).

    `token` stands for what counts of it, and it `differs` unless the other side has as many such. It may be `ignored`
    altogether, or only be `hidden` from the document. `why` says for what reason.
    """
    col = pl.col
    sides = pl.concat(
        steps.select("step", "key", "fetched_at", "since", side=pl.lit(side), copy=name)
        for side, name in ((-1, "old_copy"), (1, "copy"))
    )
    texts = lessons.filter(col("kind").is_in(template.SHARED)).select(text_slot="slot", kind="kind")
    known = blocks.with_columns(text_slot=template.text_slot(), place_slot=noise.place_slot())
    known = known.join(texts, on="text_slot", how="left")
    known = known.with_columns(shared=col("kind").cast(pl.Enum(template.SHARED)).to_physical().add(1).fill_null(0))
    known = known.drop("host", "mark", "values", "text_slot", "kind")
    rows = spread(sides.join(copies.select(*COPY, "numbers"), on=COPY, maintain_order="left"), known)
    rows = _with_noise(rows, noise.slots_of(blocks), lessons.filter(kind=noise.NOISE))
    rows = _with_tiles(_with_template(rows.with_columns(differs=_unmatched("token")), lessons))

    ignored = col("noisy") | col("template")
    common = _IS_OUTER & (col("shared") == _MOST) & (_IS_LINK | (col("chars") > 2 * tuning.LABEL_CHARS))
    hidden = ignored | ~col("differs") & (col("counter") | common)
    why = pl.when(col("noisy") | col("in_number") | col("in_query")).then(pl.lit("noise"))
    return rows.with_columns(ignored=ignored, hidden=hidden, why=why.when(hidden).then(pl.lit("template")))


def _with_noise(rows: pl.DataFrame, slots: pl.DataFrame, lessons: pl.DataFrame) -> pl.DataFrame:
    """Add `token`; whether the block is `noisy` as a whole; and whether it is a `counter`, whose numbers all are."""
    col, block, time = pl.col, ["key", "number"], pl.col("fetched_at")
    slots = slots.join(slots.join(lessons, on="slot", how="semi"), on=block, how="semi")
    met = rows.select("step", *block, time).join(slots, on=block).unique(["step", "number", "slot"])
    then = (col("since") <= time).fill_null(True) & (time < col("until")).fill_null(True)
    held = met.join(lessons, on="slot").filter(then).select("step", "slot", noise=True).unique()
    met = met.join(held, on=["step", "slot"], how="left").with_columns(col("noise").fill_null(False))
    steady = ~col("noise") & (col("of") == "number")
    flags = {f"in_{of}": (col("noise") & (col("of") == of)).any() for of in ("place", "query", "number")}
    values = (token(pl.concat_str("slot", "value", separator=" ")) // 2**8 * steady).sum()
    found = met.group_by("step", "number").agg(**flags, steady=steady.any(), values=values)
    rows = rows.join(found, on=["step", "number"], how="left", maintain_order="left")
    rows = rows.with_columns(col(*flags).fill_null(False))

    # What is most of a page is what the page is for, as headlines are on a front page.
    own = (col("role") == OWN) | _IS_OUTER & (col("shared") == 0)
    weight, restless = col("chars") * own, (col("in_place") | col("in_number")) & (_IS_LINK | ~col("vital"))
    rows = rows.with_columns(most=2 * (weight * restless).sum().over(_SIDE) > weight.sum().over(_SIDE))
    rows = rows.with_columns(col("in_place", "in_number") & ~(own & col("most").any().over("step")))
    counter = col("in_number") & ~col("steady") & ~col("vital")
    masked = pl.when("in_number").then(col("shape") ^ col("values") ^ col("fixed").fill_null(0))
    return rows.with_columns(
        token=masked.when("in_query").then("bare").otherwise("said"),
        counter=counter,
        noisy=col("in_place") & ~col("in_number") | counter & col("is_label") & col("fixed").is_null(),
    )


def _with_template(rows: pl.DataFrame, lessons: pl.DataFrame) -> pl.DataFrame:
    """A link is template if many pages have shown it, or links like it.

    Other text may be a status, such as "Closed", that many pages come to show one by one. So it must also have come to
    most of them at once.
    """
    col, together = pl.col, lessons.filter(kind=template.TOGETHER)
    places = rows.filter("differs", _IS_OUTER).select("step", "fetched_at", was="since", slot="place_slot").unique()
    places = places.join(together, on="slot").filter(col("was") < col("until"), col("since") < col("fetched_at"))
    places = places.select("step", place_slot="slot", together=True).unique()
    rows = rows.join(places, on=["step", "place_slot"], how="left", maintain_order="left")
    at_once = col("together").fill_null(False) & col("differs") & (col("shared") >= _MANY - ~col("vital"))
    # The links of a listing are shared too, but are much of its page.
    share = col("chars").sum().over(*_SIDE, "place_slot") / col("chars").sum().over(_SIDE)
    in_menu = col("place_slot").is_in(lessons.filter(kind=template.MENU)["slot"].implode())
    leads_away = (in_menu | (col("shared") >= _MANY)) & (share < tuning.MENU_SHARE)
    return rows.with_columns(at_once=_IS_OUTER & at_once, leads_away=_IS_OUTER & _IS_LINK & leads_away)


def _with_tiles(rows: pl.DataFrame) -> pl.DataFrame:
    """A price counts, but for that of a tile in a carousel, which comes and goes with the tile's link."""
    col, place = pl.col, ["step", "place_slot"]
    rows = rows.with_columns(moved=_IS_LINK & (col("noisy") | col("leads_away") | col("at_once")) & _unmatched("link"))
    lost, gained = ((col("moved") & (col("side") == side)).any().over(place) for side in (-1, 1))
    rows = rows.with_columns(swapped=col("moved") & lost & gained)
    detail = _IS_OUTER & (pl.len().over("side", *place) > 2) & (col("vital") | col("is_label") | (col("shared") > 0))
    rows = rows.with_columns(tile=detail & col("differs") & near(col("swapped"), *_SIDE))
    return rows.with_columns(
        noisy=col("noisy") & (~col("vital") | col("tile")),
        template=col("leads_away") & ~col("vital") | col("at_once") | col("tile"),
    )


def _unmatched(name: str) -> pl.Expr:
    """Whether the two sides of the step have a value unequally often."""
    return pl.col("side").sum().over("step", name) != 0


def _edited_across(rows: pl.DataFrame) -> pl.Series:
    """The steps at which a page was edited though its extractor changed too.

    The new one may take more of the page or less. So an edit is any difference at a place that both copies have whole.
    At one that either has in part, and over those that only one has, it takes words on each side that the other lacks.
    """
    col, place = pl.col, ["step", "place"]
    rows = rows.filter(col("role") != DATA).with_columns(
        col("place").str.strip_suffix(IN_PART), in_part=col("place").str.ends_with(IN_PART)
    )
    both = col("side").n_unique().over(place) == 2
    rows = rows.with_columns(whole=both & ~col("in_part").any().over(place), place=pl.when(both).then("place"))
    words = visible(col("text")).str.extract_all(r"\d[\d.,]*\d|\d|[\p{L}--\p{Han}]+|\p{Han}")
    words = pl.coalesce(words, pl.concat_list(col("token").cast(pl.String)))
    sides = rows.filter(~col("whole")).select(*place, "side", word=words).explode("word").drop_nulls("word").unique()
    alone = sides.filter(~pl.struct(*place, "word").is_duplicated()).group_by(place).agg(col("side").n_unique())
    return pl.concat([rows.filter("whole", "differs")["step"], alone.filter(side=2)["step"]])
