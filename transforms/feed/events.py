"""The events of each URL: what its findings proved, told as news."""

import numpy as np
import polars as pl

from recrawl.tables import complete
from recrawl.transforms.runs import Runs, pick
from recrawl.transforms.schemas import EVENTS, KIND, TRAIL

# Two accounts of an event agree if these do. A later row that only narrows its span revises nothing.
_IDENTITY = ["key", "kind", "seen_at", "old", "new", "moved_to"]
_SHOWN = ["live", "noindex"]


def events(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The EVENTS of the judged findings that are `fresh`, and the TRAIL: the few that later ones are compared with."""
    runs = Runs(rows["key"])
    shows = rows["state"].is_in(_SHOWN).fill_null(False).to_numpy()
    shown = runs.previous(shows)
    settles = shows | (rows["state"].is_not_null().to_numpy() & (shown >= 0))  # what never was cannot go
    settled, col = runs.previous(settles), pl.col

    rows = rows.with_columns(
        news=col("proved") == "changed",
        was=pick(rows["state"], settled),
        was_to=pick(rows["moved_to"], settled),
    )
    sets = shows & (rows["news"] | rows["fields"].is_not_null()).to_numpy()
    old = pick(rows["fields"], runs.previous(sets))
    rows = rows.with_columns(old=old, fields=pl.when(pl.Series(sets)).then("fields").otherwise(old))
    live = col("state") == "live"
    kind = (
        pl.when(live & col("was").is_null())
        .then(pl.lit("new"))
        .when(live & (col("was") != "live"))
        .then(pl.lit("back"))
        .when(col("news") & (col("state") == col("was")) & col("state").is_in(_SHOWN))
        .then(pl.lit("changed"))
        .when(col("state").ne_missing(col("was")) | (col("moved_to") != col("was_to")))
        .then(col("state").cast(pl.String))
    )
    found = rows.with_columns(
        kind=kind.cast(KIND),
        since=pick(rows["since"], np.where(settled >= 0, settled + 1, -1)),
        new=pl.when(col("state").is_in(_SHOWN)).then("fields"),
        flapping=col("flapping") & (kind == "changed"),
    ).filter(pl.Series(settles) & col("fresh") & col("kind").is_not_null())

    last = runs.last_of(settles)
    kept = np.zeros(rows.height + 1, dtype=bool)  # -1 is no row
    kept[runs.last_of(shows)] = kept[last] = kept[np.where((last >= 0) & (last < runs.last), last + 1, -1)] = True
    # The ledger counts fetches by what they showed, and learns from the trail which proved something else.
    overruled = pl.when(col("involves_stand_in") & (col("proved") != col("outcome"))).then("proved")
    trail = rows.with_columns(overruled=pl.when("fresh").then(overruled).otherwise("overruled"))
    return complete(found, EVENTS), trail.filter(pl.Series(kept[:-1]) | col("overruled").is_not_null()).select(
        TRAIL.names()
    )


def amendments(told: pl.DataFrame, true: pl.DataFrame) -> pl.DataFrame:
    """What must follow the rows that were `told`, for those that stand to be the `true` events, in order of key.

    A URL's last row always has its present state, so a correction carries that, and one follows an event that is
    told after a later one.
    """
    if told.is_empty():
        return true
    col = pl.col
    standing = told.filter(col("kind") != "correction", ~col("seq").is_in(told["corrects"].drop_nulls().implode()))
    # A page can do the same thing twice within one second.
    standing, true = (each.with_columns(nth=pl.int_range(pl.len()).over(_IDENTITY)) for each in (standing, true))
    true = true.with_columns(latest=col("key").ne_missing(col("key").shift(-1)))
    withdrawn, added = (
        some.join(others, on=[*_IDENTITY, "nth"], how="anti", nulls_equal=True, maintain_order="left")
        for some, others in ((standing, true), (true, standing))
    )
    latest = true.filter("latest")
    withdrawn = withdrawn.select("key", "url", "seen_at", "since", old="new", corrects="seq").join(
        latest.select("key", "state", "new", "moved_to"), on="key", how="left", maintain_order="left"
    )
    overtaken = added.group_by("key").agg(col("latest").any()).filter(~col("latest"))
    restated = latest.join(overtaken, on="key", how="semi").with_columns(old=pl.lit(None, pl.String))
    withdrawn, restated = (
        each.with_columns(kind=pl.lit("correction", KIND), flapping=False) for each in (withdrawn, restated)
    )
    return pl.concat(complete(each, EVENTS) for each in (withdrawn, added, restated)).sort("key", maintain_order=True)
