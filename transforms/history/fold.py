"""The record's rows as it keeps them, and the folds of its pages and signals."""

from dataclasses import replace
from datetime import datetime

import polars as pl

from recrawl.tables import READS, TIME_COLUMN, Batch, Table, complete
from recrawl.transforms import tuning
from recrawl.transforms.history import facts
from recrawl.transforms.history.state import State, among
from recrawl.transforms.runs import Runs, as_before
from recrawl.transforms.schemas import (
    RECENT_SIGNALS,
    STORED,
)


def stored(batch: Batch, first_id: int) -> pl.DataFrame:
    """A batch as the record keeps it. A row of pages notes its columns, since it overrides only those."""
    rows = batch.rows.with_columns(row_id=pl.int_range(pl.len(), dtype=pl.Int64) + first_id)
    if batch.table == "pages":
        rows = rows.with_columns(given=pl.lit("".join(f"<{name}>" for name in batch.rows.columns if name != "key")))
    return complete(rows, STORED[batch.table])


def distinct_reads(reads: pl.DataFrame) -> pl.DataFrame:
    """A row per read of a source, where overlapping files told of one twice."""
    if reads.is_empty():
        return READS.to_frame()
    merged_reads = reads.group_by("source", "read_at").agg(pl.exclude("row_id", "error").max(), pl.col("error").min())
    return merged_reads.select(READS.names()).sort("source", "read_at")


def up_to(table: Table, until: datetime | None) -> pl.Expr:
    """Whether a row was known at that time. Pages have none, and always were."""
    return pl.col(TIME_COLUMN[table]) <= until if until and table in TIME_COLUMN else pl.lit(True)


def pages(state: State, rows: pl.DataFrame) -> State:
    return replace(state.knowing(rows), facts=facts.updated(state.facts, rows))


def links(state: State, rows: pl.DataFrame) -> State:
    """In any order: the earliest stands."""
    state = state.knowing(rows)
    known = state.urls.filter(among(rows["key"])).select("key", "linked_at", "found_on").drop_nulls("linked_at")
    rows = pl.concat([known, rows.select("key", linked_at="seen_at", found_on="found_on")])
    first = rows.sort("linked_at", "found_on").unique("key", keep="first")
    return replace(state, urls=state.urls.update(first, on="key", include_nulls=True, maintain_order="left"))


def signals(state: State, signals: pl.DataFrame) -> State:
    """They are later than any that the state has of their URLs."""
    state = state.knowing(signals)
    newest = signals.group_by("key").agg(signalled_at=pl.col("seen_at").max())

    values = ("lastmod", "summary_hash", "present")
    new = signals.select(RECENT_SIGNALS.names()).with_columns(pl.col("present").fill_null(True))
    # A source that lists a URL twice in one read counts once, with its latest value.
    new = new.sort("key", "source", "seen_at", "present", "lastmod", "summary_hash")
    new = new.filter(~as_before("key", "source", "seen_at").shift(-1, fill_value=False))
    recent_signals = pl.concat([state.recent_signals, new]).sort("key", "source", maintain_order=True)
    recent_signals = recent_signals.filter(~as_before("key", "source", *values))
    pairs = Runs(recent_signals.select((~as_before("key", "source")).cum_sum()).to_series())
    urls = state.urls.update(newest, on="key", maintain_order="left")
    return replace(state, urls=urls, recent_signals=recent_signals.filter(pairs.tail(2 * tuning.MAX_VERSIONS)))
