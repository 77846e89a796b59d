"""Which sources may be read in a cycle, for polls and plans alike. What a read is worth is for the plan to say."""

from datetime import datetime, timedelta

import polars as pl

from recrawl.settings import Settings
from recrawl.sources.catalog import Known, expand
from recrawl.transforms.schemas import SOURCES

REST_CYCLES = 7  # between the reads of a useless source


def choose(catalog: pl.DataFrame, verdicts: pl.DataFrame, as_of: datetime, cycle: timedelta) -> pl.DataFrame:
    """The catalog with `waits`: why a source is not to be read, or null. A block's stalest listings come first."""
    col, rest = pl.col, REST_CYCLES * cycle
    # Only its index tells of a new child, which may list thousands of new URLs.
    catalog = catalog.with_columns(col("every").fill_null(pl.when("split").then(timedelta(0))))
    # A listing's pages fall due together, or no read would ever show that an item has left. A new page is due at once.
    sound = col("active") & ~col("dropped") & col("failing_since").is_null()
    whole = pl.coalesce(col("read_at").filter(sound).min().over("listing"), "read_at")
    catalog = catalog.with_columns(read_at=pl.when(col("tried_at").is_not_null()).then(whole))
    # Runs start a little early or late, which must not put a read off by a whole cycle.
    now = pl.lit(as_of) + pl.min_horizontal("every", cycle) / 2
    age, since_tried = now - col("read_at"), now - col("tried_at")
    useless = col("source").is_in(verdicts.filter(verdict="useless")["source"].implode()) & ~col("grows")
    useless = useless.any().over("listing") & (useless | ~sound).all().over("listing")
    # A source that the user named is tried again at once. Of a pattern's many pages, some are gone for good.
    failed_for = col("tried_at") - col("failing_since")
    reasons = {
        "not active": ~col("active"),
        "no longer in its index": col("dropped"),
        "read too recently": age < col("every"),
        "past the end of its listing": col("ended") & (since_tried < rest),
        "has long failed": col("matched")
        & (since_tried < pl.min_horizontal(failed_for / 2, rest))
        & failed_for.is_not_null(),
        f"proved useless, so read once in {REST_CYCLES} cycles": col("every").is_null() & useless & (age < rest),
    }
    if "revisit_hours" in verdicts.columns:  # as the last plan priced them
        hours = col("source").replace_strict(verdicts["source"], verdicts["revisit_hours"], default=None)
        afforded = pl.duration(seconds=3600 * hours.min().over("listing"), time_unit="us")
        reasons["not yet worth its cost"] = col("every").is_null() & (afforded > 1.5 * cycle) & (age < afforded)
    waits = pl.coalesce(pl.when(test).then(pl.lit(words)) for words, test in reasons.items())
    last_tried = col("tried_at").max().over("listing")
    return catalog.with_columns(waits=waits).sort("block", last_tried, maintain_order=True)


def sources_of(
    settings: Settings, reads: pl.DataFrame, known: Known, as_of: datetime, verdicts: pl.DataFrame
) -> pl.DataFrame:
    """SOURCES, for a plan to price."""
    if not settings.sources:
        return SOURCES.to_frame()
    return choose(expand(settings.sources, reads, known), verdicts, as_of, settings.cycle).select(SOURCES.names())
