"""Read the configured sources, and put what moved into the record."""

import asyncio
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
from filelock import FileLock, Timeout

from recrawl.errors import TransientError
from recrawl.home.folder import Home
from recrawl.settings import allowing_private
from recrawl.settings.sources import Source
from recrawl.sources.cache import Cache
from recrawl.sources.local import read_local
from recrawl.sources.reading import Reading
from recrawl.sources.remote import Walk
from recrawl.sources.schedule import why_wait
from recrawl.steps.ingest import ingest_batches
from recrawl.web.client import Client
from recrawl.web.pauses import Pauses
from recrawl.words import counted

SOURCES_AT_ONCE = 8


@dataclass(frozen=True)
class Polled:
    """`reads` has a row for each source that was read: its row of the record, with how many URLs `moved` and `left`."""

    reads: pl.DataFrame
    skipped: dict[str, str]  # why each other source was not read
    warnings: tuple[str, ...]  # broken sources among them

    def __str__(self) -> str:
        total = self.reads.select(pl.col("complete", "moved", "left", "requests").sum()).row(0, named=True)
        return (
            f"read {total['complete']:,} of {counted(len(self.reads), 'source')} in full with "
            f"{counted(total['requests'], 'request')}: {counted(total['moved'], 'URL')} new or moved, "
            f"{total['left']:,} no longer listed"
        )


def poll(home: Home, allow_private: bool = False, force: bool = False) -> Polled:
    """Read each source that is due, or with `force` every one. A broken source is recorded and raises nothing."""
    folder = home.root / "cache" / "sources"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder.with_suffix(".lock"), timeout=0).acquire()
    except Timeout:
        raise TransientError(f"another poll of {home.root} is running") from None
    with lock:
        skipped = _not_due(home, force)
        due = [source for source in home.settings.sources if source.url not in skipped]
        readings = [Reading(source, Cache(folder / Cache.name_for(source))) for source in due]
        # The home is not locked meanwhile: requests can take an hour.
        times = asyncio.run(_read_all(home, readings, allow_private))
        if readings:
            batches = (batch for each, time in zip(readings, times, strict=True) for batch in each.batches(time))
            ingest_batches(home, "poll", batches)
        _tidy(folder, home.settings.sources, readings)
    warnings = (text for each in readings for text in each.complaints())
    return Polled(_recorded(home, due, times), skipped, tuple(warnings))


def _not_due(home: Home, force: bool) -> dict[str, str]:
    reads, verdicts = home.scan("reads").collect(), home.scan("source_stats").collect()
    now, cycle = datetime.now(UTC), home.settings.cycle

    def reason(source: Source) -> str | None:
        if source.in_plan:
            return "left to your fetcher, through the plan"
        return None if force else why_wait(source, reads, verdicts, now, cycle)

    return {source.url: why for source in home.settings.sources if (why := reason(source))}


async def _read_all(home: Home, readings: list[Reading], allow_private: bool) -> list[datetime]:
    """Fill the readings, and give the time at which each ended."""
    settings, turns = allowing_private(home.settings, allow_private), asyncio.Semaphore(SOURCES_AT_ONCE)

    async def read(reading: Reading) -> datetime:
        async with turns:
            if reading.source.is_local:
                await asyncio.to_thread(read_local, reading, home.root)
            else:
                await Walk(client, reading, settings.hosts).run()
        return datetime.now(UTC)

    async with Client(settings.http, settings.for_host, Pauses(home.root)) as client:
        return await asyncio.gather(*map(read, readings))


def _tidy(folder: Path, sources: tuple[Source, ...], readings: list[Reading]) -> None:
    """Drop what is cached of files that are no longer listed, and of sources that are no longer set."""
    for reading in readings:
        if not reading.problems:
            reading.cache.keep_only(reading.paths)
    for unused in set(folder.iterdir()) - {folder / Cache.name_for(source) for source in sources}:
        shutil.rmtree(unused, ignore_errors=True)


def _recorded(home: Home, sources: list[Source], times: list[datetime]) -> pl.DataFrame:
    reads, read = home.scan("reads"), ["source", "read_at"]
    schema = {name: reads.collect_schema()[name] for name in read}
    these = pl.LazyFrame([[source.url for source in sources], times], schema=schema, orient="col")
    signals = home.scan("signals").filter(pl.col("seen_at") >= min(times, default=datetime.now(UTC)))
    moves = signals.group_by("source", read_at="seen_at").agg(moved=pl.sum("present"), left=(~pl.col("present")).sum())
    rows = these.join(reads, on=read, maintain_order="left").join(moves, on=read, how="left", maintain_order="left")
    counts = pl.col("moved", "left").fill_null(0)
    return rows.select("source", "kind", "complete", "entries", counts, "requests", "bytes", "error").collect()
