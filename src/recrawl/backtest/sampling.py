"""Take from a home as much of its record as a replay has time for: the latest cycles of a sample of the URLs."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import polars as pl

from recrawl.backtest.placing import place_changes
from recrawl.errors import RecrawlError
from recrawl.store.home import Home
from recrawl.store.outcomes import judged
from recrawl.store.parts import ALL_KEYS
from recrawl.transforms.history import pages
from recrawl.transforms.history.fold import distinct_reads, up_to
from recrawl.transforms.history.state import State

MAX_CYCLES, MAX_FETCHES = 365, 5_000_000


@dataclass(frozen=True)
class Log:
    fetches: pl.DataFrame  # distinct, by key and time, with their outcomes
    changes: pl.DataFrame  # PLACED
    pages: pl.DataFrame  # key, url, page_type, tier, value, render
    signals: pl.DataFrame
    reads: pl.DataFrame
    page_bytes: float  # as the ledger takes a download of unknown size
    share: float  # of the crawl's URLs
    cut_at: datetime | None  # if the log began earlier


def sample_log(home: Home, urls: int) -> Log:
    """Sample the URLs with the lowest keys. Keys are hashes, so that is fair, and reads only each file's start."""
    parts, settings = home.parts, home.settings
    newest = parts.newest_fetch_at(datetime.now(UTC))
    if newest is None:
        raise RecrawlError("this home has no fetches to replay: add a log with `recrawl ingest`")
    since = newest - min(MAX_CYCLES * settings.cycle, timedelta(days=36_500))
    recent = sum(part.rows for part in parts.of("fetches") if part.last_at and part.last_at >= since)
    fetched = parts.scan("urls").filter(pl.col("last_fetched_at") >= since).select("key").collect()["key"].sort()
    taken = max(min(urls, len(fetched), len(fetched) * MAX_FETCHES // recent), 1)
    keys = (0, fetched[taken - 1]) if len(fetched) else ALL_KEYS

    state = State(urls=parts.scan("urls", keys).collect(), facts=parts.scan("facts", keys).collect())
    # `active` is left out: it has no date, and would tell a policy which pages are going to be retired.
    wanted = pages.describe(state, settings).filter(~pl.col("excluded"), pl.col("value") > 0)
    reads = distinct_reads(parts.scan("reads", since=since).collect())
    # The fetch of a source is paid for as its read.
    wanted = wanted.filter(~pl.col("url").is_in(reads["source"].unique().implode()))
    fetches = judged(parts, keys, since).filter(up_to("fetches", newest))
    return Log(
        fetches=fetches,
        changes=place_changes(fetches, reads, parts, keys, settings, newest),
        cut_at=since if any(part.first_at and part.first_at < since for part in parts.of("fetches")) else None,
        pages=wanted.select("key", "url", "page_type", "tier", "value", "render"),
        signals=parts.scan("signals", keys).collect(),
        reads=reads,
        page_bytes=parts.page_bytes(),
        share=taken / max(len(fetched), 1),
    )
