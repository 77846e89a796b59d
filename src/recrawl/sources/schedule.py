"""Which sources are worth reading in a cycle. `choose` decides it, for polls and plans alike."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import polars as pl

from recrawl.settings.sources import Source
from recrawl.sources.catalog import Known, expand

REST_CYCLES = 7  # between the reads of a useless source


def choose(catalog: pl.DataFrame, verdicts: pl.DataFrame, as_of: datetime, cycle: timedelta) -> pl.DataFrame:
    """The catalog with `waits`: why a source is not to be read, or null. A block's stalest listings come first."""
    col, rest = pl.col, REST_CYCLES * cycle
    # Runs start a little early or late, which must not put a read off by a whole cycle.
    now = pl.lit(as_of) + pl.min_horizontal("every", cycle) / 2
    age, since_tried = now - col("read_at"), now - col("tried_at")
    useless = col("source").is_in(verdicts.filter(verdict="useless")["source"].implode())
    # A source that the user named is tried again at once. Of a pattern's many pages, some are gone for good.
    failed_for = col("tried_at") - col("failing_since")
    reasons = {
        "not active": ~col("active"),
        "read too recently": age < col("every"),
        "past the end of its listing": col("ended") & (since_tried < rest),
        "has long failed": col("matched")
        & (since_tried < pl.min_horizontal(failed_for / 2, rest))
        & failed_for.is_not_null(),
        f"proved useless, so read once in {REST_CYCLES} cycles": (
            col("every").is_null() & useless & (age < rest) & ~col("grows")
        ),
    }
    waits = pl.coalesce(pl.when(test).then(pl.lit(words)) for words, test in reasons.items())
    last_tried = col("tried_at").max().over("listing")
    return catalog.with_columns(waits=waits).sort("block", last_tried, maintain_order=True)


def due_in_plan(
    sources: Sequence[Source],
    reads: pl.DataFrame,
    verdicts: pl.DataFrame,
    as_of: datetime,
    cycle: timedelta,
    known: Known | None = None,
) -> pl.DataFrame:
    """The sources that the user's own fetcher is to read in this cycle, with what each is expected to cost."""
    if not any(source.in_plan for source in sources):
        return pl.DataFrame(schema={"url": pl.String, "reason": pl.String, "requests": pl.Int64, "bytes": pl.Int64})
    catalog = expand(sources, reads.filter(pl.col("read_at") <= as_of), known)
    due = choose(catalog, verdicts, as_of, cycle).filter("in_plan", pl.col("waits").is_null()).drop_nulls("url")
    reason = pl.col("read_at").dt.strftime("source last read on %Y-%m-%d").fill_null("source never read")
    return due.select("url", reason.alias("reason"), "requests", "bytes").unique("url", maintain_order=True)
