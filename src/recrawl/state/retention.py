"""Drop old fetches, and keep in the record a checkpoint of what they added up to. The state stays the same."""

from datetime import UTC, datetime, timedelta
from functools import partial

import polars as pl

from recrawl.runner import Runner, ranges
from recrawl.settings import Settings
from recrawl.state import texts
from recrawl.store import damage
from recrawl.store.home import Change, Home
from recrawl.store.parts import Keys, Part, Parts, write_part
from recrawl.transforms.history.identity import ORIGIN, day_checksums
from recrawl.transforms.history.state import add_up
from recrawl.transforms.replay import onto
from recrawl.transforms.schemas import DROPPED, TOLD

_REWRITTEN = ("checkpoint_urls", "checkpoint_versions", "dropped")


def expire(home: Home, runner: Runner) -> None:
    """Age is counted from the newest fetch, so a crawl that has stopped loses nothing more. Whole days go at a time."""
    settings = home.settings
    if settings.storage.keep_fetches is None:
        return
    with home.changing() as change:
        parts = change.parts
        newest = parts.newest_fetch_at(now := datetime.now(UTC)) or now
        # A plan reads the bill of the last cycle, and of any visit that is still leased, from the rows.
        kept = max(settings.storage.keep_fetches, 2 * settings.cycle + (settings.lease or timedelta(0)))
        until = (newest - kept).replace(hour=0, minute=0, second=0, microsecond=0)
        old = parts.only(part for part in parts.parts if part.first_at and part.first_at < until)
        if not old.of("fetches"):
            return
        _move_checkpoint(change, old.of("fetches", "lent"), until, runner)
        texts.expire(change, until, runner)
        # Derived tables that are damaged are about to be made anew.
        for part in old.of("fetches", *(("repeats", "outcomes", "lent") if parts.are_sound() else ())):
            change.rewrite(part, parts.only([part]).as_stored(part.table, since=until).collect())
        if change.parts.of("copies"):
            texts.prune(change, runner)


def _move_checkpoint(change: Change, old: list[Part], until: datetime, runner: Runner) -> None:
    read = change.parts.only([*old, *change.parts.of(*_REWRITTEN, "steps")])
    damage.refuse(damage.find(read))  # or damage would get a new checksum
    oldest_plan = min((part.last_at for part in change.parts.of("planned") if part.last_at), default=until)
    work = partial(_sum_up, read, until, oldest_plan, change.settings)
    shards = ranges(runner.compute, read.count("fetches", *_REWRITTEN))
    written, activity, checksums = zip(*runner.over_shards("sum up", work, shards), strict=True)
    change.swap(read.of(*_REWRITTEN), (part for some in written for part in some))
    change.add("checkpoint_activity", add_up(list(activity)).sort("day", "host"))
    logs = {entry.number: entry for entry in change.manifest.ingests}
    for origin, day, checksum in pl.concat(checksums).select("origin", "day", "checksum").iter_rows():
        if log := logs.get(origin):
            log.dropped[day] = log.dropped.get(day, 0) + checksum


def _sum_up(
    parts: Parts, until: datetime, oldest_plan: datetime, settings: Settings, keys: Keys
) -> tuple[list[Part], pl.DataFrame, pl.DataFrame]:
    time = pl.col("fetched_at")
    fetches, lent = (parts.by_key(table, keys).filter(time < until) for table in ("fetches", "lent"))
    folded = onto(parts.checkpoint(keys), {"fetches": fetches, "lent": lent}, parts, settings)
    dropped = pl.concat([parts.scan("dropped", keys).collect(), fetches.select(DROPPED.names())])
    tables = {
        "checkpoint_urls": folded.state.urls,
        "checkpoint_versions": folded.state.versions,
        "checkpoint_findings": folded.findings().filter(pl.col("outcome").is_in(TOLD)).drop("row_id"),
        "dropped": dropped.filter((time >= oldest_plan) | (time == time.max().over("key"))),
    }
    written = [write_part(parts.root, table, rows) for table, rows in tables.items() if rows.height]
    return written, folded.activity, day_checksums(fetches.with_columns(origin=ORIGIN))
