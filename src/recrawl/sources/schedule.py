"""When a source is worth reading again."""

from collections.abc import Iterable
from datetime import datetime, timedelta

import polars as pl

from recrawl.settings.sources import Source
from recrawl.sources.document import PROTOCOL_ENTRIES
from recrawl.transforms.history.thinning import FEEDS
from recrawl.transforms.history.urls import canonical

REST_CYCLES = 7  # between the reads of a useless source
RECENT_READS = 3  # a source that grew in one of these still brings new URLs
# Guesses at a read's cost, for a source that only the user's fetcher has read.
FILE_BYTES, ENTRY_BYTES = 20_000, 100

_DUE = pl.Schema({"url": pl.String, "reason": pl.String, "requests": pl.Int64, "bytes": pl.Int64})


def why_wait(
    source: Source, reads: pl.DataFrame, verdicts: pl.DataFrame, as_of: datetime, cycle: timedelta
) -> str | None:
    """Why a source is not to be read in this cycle, or None if it is due."""
    history = _history(source, reads, as_of)
    if history.is_empty():
        return None
    # Runs start a little early or late, which must not put a read off by a whole cycle.
    age = as_of - history["read_at"][-1] + min(cycle, source.every or cycle) / 2
    if source.every is not None:
        return "read too recently" if age < source.every else None
    useless = not verdicts.filter(source=source.url, verdict="useless").is_empty()
    if useless and age < REST_CYCLES * cycle and not _brings_urls(history):
        return f"proved useless, so read once in {REST_CYCLES} cycles"
    return None


def due_in_plan(
    sources: Iterable[Source], reads: pl.DataFrame, verdicts: pl.DataFrame, as_of: datetime, cycle: timedelta
) -> pl.DataFrame:
    """The sources that the user's own fetcher is to read in this cycle, with what each is expected to cost."""
    due = (each for each in sources if each.in_plan and why_wait(each, reads, verdicts, as_of, cycle) is None)
    rows = [_plan_row(source, _history(source, reads, as_of)) for source in due]
    return pl.DataFrame(rows, schema=_DUE, orient="row").drop_nulls("url").unique("url", maintain_order=True)


def _history(source: Source, reads: pl.DataFrame, as_of: datetime) -> pl.DataFrame:
    """The reads that showed anything, oldest first. A failed read is tried again at once."""
    return reads.filter(pl.col("read_at") <= as_of, pl.col("entries") > 0, source=source.url).sort("read_at")


def _brings_urls(history: pl.DataFrame) -> bool:
    entries = pl.col("entries")
    # A feed keeps its length, so there the new entries are those that were not repeats.
    grew = pl.when(pl.col("kind").is_in(FEEDS)).then(entries > pl.col("unchanged")).otherwise(entries.diff() > 0)
    return bool(history.select(grew.slice(1).tail(RECENT_READS).any()).item())


def _plan_row(source: Source, history: pl.DataFrame) -> tuple[str | None, str, int, int]:
    url = canonical(source.page_url())
    if history.is_empty():
        return url, "source never read", 1, FILE_BYTES
    last = history.row(-1, named=True)
    requests = last["requests"] or 1 + last["entries"] // PROTOCOL_ENTRIES
    size = last["bytes"] or FILE_BYTES + ENTRY_BYTES * last["entries"]
    return url, f"source last read on {last['read_at']:%Y-%m-%d}", requests, size
