"""Read the configured sources, and put what moved into the record."""

import asyncio
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import chain, repeat

import polars as pl

from recrawl.checks import Check
from recrawl.ingest.inputs import ingest_batches
from recrawl.ingest.signals import catalog_of
from recrawl.runner import Runner
from recrawl.secrets import hidden
from recrawl.settings import allowing_private
from recrawl.settings.sources import Source
from recrawl.sources.cache import Cache
from recrawl.sources.local import read_local
from recrawl.sources.reading import MAX_DEPTH, Reading, abridged, mark_empty
from recrawl.sources.remote import Walk
from recrawl.sources.schedule import choose
from recrawl.sources.shop import Shop
from recrawl.state.update import mend
from recrawl.storage.locks import locked
from recrawl.storage.places import Place, remove, remove_folder
from recrawl.store import check_log
from recrawl.store.home import Home
from recrawl.store.takedowns import Takedown
from recrawl.web.client import Client
from recrawl.web.pauses import Pauses
from recrawl.words import counted

SOURCES_AT_ONCE = 8

Done = tuple[Reading, datetime]  # and when it ended, or its listing did


@dataclass(frozen=True)
class Polled:
    """`reads` has a row for each source that was read: its row of the record, with how many URLs `moved` and `left`."""

    reads: pl.DataFrame
    skipped: dict[str, str]  # why each other source was not read
    warnings: tuple[str, ...]  # broken sources among them
    found: tuple[str, ...]  # at each site's address, if it was looked at

    def __str__(self) -> str:
        total = self.reads.select(pl.col("complete", "moved", "left", "requests").sum()).row(0, named=True)
        return (
            f"read {total['complete']:,} of {counted(len(self.reads), 'source')} in full with "
            f"{counted(total['requests'], 'request')}: {counted(total['moved'], 'URL')} new or moved, "
            f"{total['left']:,} no longer listed"
        )


@contextmanager
def cache_of(home: Home) -> Iterator[Place]:
    """The folder of cached sources, for one process at a time."""
    folder = home.root / "cache" / "sources"
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder.with_suffix(".lock"), f"another poll of {home.root} is running, in"):
        yield folder


def poll(home: Home, allow_private: bool = False, force: bool = False) -> Polled:
    """Read each source that is due, or with `force` every one. A broken source is recorded and raises nothing."""
    home.robots.clear()  # a run begins here
    with cache_of(home) as folder:
        mend(home, Runner(home.settings.compute))
        chosen = due = _choose(home, force)
        done: list[Done] = []
        stops: list[str] = []
        for _ in range(MAX_DEPTH):
            # The home is not locked meanwhile: requests can take an hour.
            new, stopped = asyncio.run(_read_all(home, folder, due, allow_private, force))
            mark_empty([reading for reading, _ in new], due)
            done, stops = done + new, stops + stopped
            if new:
                ingest_batches(home, "poll", (batch for reading, time in new for batch in reading.batches(time)))
            children = {url for reading, _ in new for each in reading.apart for url in each["url"]}
            if not (unknown := children - set(chosen["url"])):
                break
            chosen = pl.concat([chosen, due := _choose(home, force).filter(pl.col("url").is_in(unknown))])
        readings = [reading for reading, _ in done]
        _tidy(folder, home.settings.sources, readings)
        clear_cache((path for each in readings for path in each.paths), Takedown.of(home.parts))
    warnings = abridged([text for each in readings for text in each.complaints()])
    recorded = _recorded(home, [each.source for each in readings], [time for _, time in done])
    unread = chosen.join(recorded, on="source", how="anti", maintain_order="left")
    notes = [*_unmatched(chosen, home), *stops]
    # That a source is broken is in the record, where each plan finds it.
    odd = [(text, each.source.url) for each in readings for text in each.complaints()[bool(each.error) :]]
    check_log.tell(home, [Check("odd_source", text, source) for text, source in (*zip(notes, repeat(None)), *odd)])
    found = tuple(hidden(f"{each.source.url}: {each.found}") for each in readings if each.found)
    return Polled(recorded, _skipped(unread, home), (*notes, *warnings), found)


def _choose(home: Home, force: bool) -> pl.DataFrame:
    verdicts = home.scan("source_stats").collect()
    chosen = choose(catalog_of(home), verdicts, datetime.now(UTC), home.settings.cycle)
    theirs = pl.when("in_plan").then(pl.lit("left to your fetcher, through the plan"))
    chosen = chosen.with_columns(waits=theirs.when(~(pl.col("active") & ~pl.col("dropped") & force)).then("waits"))
    return Takedown.of(home.parts).barring(chosen)


def _skipped(unread: pl.DataFrame, home: Home) -> dict[str, str]:
    """Why sources were not read. A pattern's pages are counted, not named."""
    reasons: defaultdict[str, list[str]] = defaultdict(list)
    for block, why, pages in unread.drop_nulls("waits").group_by("block", "waits", maintain_order=True).len().rows():
        source = home.settings.sources[block]
        reasons[source.url].append(f"{why} ({counted(pages, 'page')})" if source.match else why)
    return {name: "; ".join(each) for name, each in reasons.items()}


def _unmatched(chosen: pl.DataFrame, home: Home) -> list[str]:
    found = set(chosen["block"])
    return [
        f"{source.url}: no known URL matches; name its listing pages in a pages table, or add a sitemap that lists them"
        for block, source in enumerate(home.settings.sources)
        if block not in found
    ]


async def _read_all(
    home: Home, folder: Place, chosen: pl.DataFrame, allow_private: bool, force: bool
) -> tuple[list[Done], list[str]]:
    """Read what is due, and say of any pattern why not all of its pages were read."""
    settings, turns = allowing_private(home.settings, allow_private), asyncio.Semaphore(SOURCES_AT_ONCE)
    stops: list[str] = []

    async def read(source: Source, cache: Place) -> Reading:
        own = Cache(cache / Cache.name_for(source) if source.match else cache, source.secrets)
        reading = Reading(source, own, () if source.is_local else settings.sources)
        async with turns:
            if source.is_local:
                await asyncio.to_thread(read_local, reading, home.root)
            else:
                await Walk(client, reading, settings.hosts, force).run()
        return reading

    async def read_block(block: Source, rows: pl.DataFrame) -> list[Done]:
        cache, due = folder / Cache.name_for(block), rows.filter(pl.col("waits").is_null())
        if not block.match:
            return [(await read(block, cache), datetime.now(UTC))] if len(due) else []
        # A page that rests because it showed nothing is read as soon as another links to it.
        waiting = rows.filter(pl.col("waits").is_not_null(), pl.col("failing_since").is_null() | ~pl.col("active"))
        shop = Shop(block, partial(read, cache=cache), set(waiting["source"]))
        listings = iter(due.group_by("listing", maintain_order=True).agg("source")["source"].to_list())
        done: list[Done] = []

        async def work() -> None:
            for pages in listings:
                done.extend(zip(await shop.read_listing(pages), repeat(datetime.now(UTC))))

        await asyncio.gather(*(work() for _ in range(settings.http.host_connections)))
        stops.extend([f"{block.url}: {shop.stopped}"] if shop.stopped else [])
        return done

    blocks, bars = chosen.partition_by("block"), Takedown.of(home.parts).bars
    async with Client(settings.http, settings.for_host, Pauses(home.root), bars=bars, robots=home.robots) as client:
        done = await asyncio.gather(*(read_block(settings.sources[rows["block"][0]], rows) for rows in blocks))
    return list(chain.from_iterable(done)), stops


def _tidy(folder: Place, sources: tuple[Source, ...], readings: list[Reading]) -> None:
    """Drop what is cached of files that are no longer listed, and of sources that are no longer set."""
    for reading in readings:
        if not reading.problems:
            reading.cache.keep_only(reading.paths)
    used = {Cache.name_for(source) for source in sources}
    for each in list[Place](folder.iterdir()):
        if each.name not in used:
            remove_folder(each)


def _recorded(home: Home, sources: list[Source], times: list[datetime]) -> pl.DataFrame:
    reads, read = home.scan("reads"), ["source", "read_at"]
    schema = {name: reads.collect_schema()[name] for name in read}
    these = pl.LazyFrame([[source.url for source in sources], times], schema=schema, orient="col")
    signals = home.scan("signals").filter(pl.col("seen_at") >= min(times, default=datetime.now(UTC)))
    moves = signals.group_by("source", read_at="seen_at").agg(moved=pl.sum("present"), left=(~pl.col("present")).sum())
    rows = these.join(reads, on=read, maintain_order="left").join(moves, on=read, how="left", maintain_order="left")
    counts = pl.col("moved", "left").fill_null(0)
    return rows.select("source", "kind", "complete", "entries", counts, "requests", "bytes", "error").collect()


def clear_cache(files: Iterable[Place], takedown: Takedown) -> None:
    """A cached file stands for all of its entries, so one that has such a URL goes whole."""
    if takedown.patterns.height:
        remove([file for file in files if file.is_file() and _is_tainted(file, takedown)])


def _is_tainted(file: Place, takedown: Takedown) -> bool:
    content, urls = file.read_bytes(), pl.Series(dtype=pl.String)
    try:
        if file.suffix == ".parquet":
            urls = pl.read_parquet(content, columns=["url"])["url"]
            content = pl.read_parquet_metadata(io.BytesIO(content)).get("recrawl", "").encode()
    except pl.exceptions.PolarsError:
        return True
    return takedown.covers(urls).any() or takedown.names(pl.Series([content.decode(errors="replace")])).any()
