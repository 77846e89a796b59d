"""Take files or spans of time back out of the record."""

import logging
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

import polars as pl

from recrawl.errors import RecrawlError
from recrawl.readers.live.databases import database_at
from recrawl.runner import Runner
from recrawl.state.update import update
from recrawl.storage.places import locate
from recrawl.store import addresses, edits
from recrawl.store.home import Change, Home
from recrawl.store.manifest import Ingested, Span
from recrawl.store.tables import CHECKPOINT
from recrawl.tables import Table
from recrawl.transforms.history.identity import INGEST, ORIGIN

log = logging.getLogger("recrawl")


def forget(home: Home, files: Sequence[str], span: Span, table: Table | None, runner: Runner) -> int:
    """Remove the rows that came from the files and lie in the span, and return how many there were.

    With no files, a span is of the fetches unless `table` says otherwise.
    """
    since, until = span
    if not files and not any(span):
        raise RecrawlError("say what to forget: a file, or a span of time with --since and --until")
    if since and until and since >= until:
        raise RecrawlError(f"--since ({since:%F %T}) is not before --until ({until:%F %T})")
    with home.changing() as change:
        entries = _named(change.manifest.ingests, files) if files else change.manifest.ingests
        entries = [each for each in entries if each.table == (table or (each.table if files else "fetches"))]
        if any(span) and any(each.table == "pages" for each in entries):
            raise RecrawlError("pages have no time, so they are forgotten by file")
        numbers, before = {each.number for each in entries}, change.parts
        held = Counter({each.number: each.rows for each in entries})
        _from_the_checkpoint(change, entries, span, bool(files))
        tables = ["fetches", "reads", "signals", "links", *([] if any(span) else ["pages", "rejects"])]
        removed = {name: edits.remove(change, name, numbers, edits.during(name, span)) for name in tables}
        edits.restore_signals(change, removed["signals"])
        edits.write_off_reads(change, reads := removed["reads"].collect())
        # A span is wrong whichever log tells of it. Of a file, another may be the mended copy.
        origin = pl.lit(None, pl.Int64) if any(span) else ORIGIN
        edits.write_off_fetches(change, before, barred=pl.lit(True), origin=origin)

        lost = held - Counter({each.number: each.rows for each in entries})
        times = reads.group_by(INGEST).agg(first=pl.min("read_at"), end=pl.max("read_at") + timedelta(microseconds=1))
        spans = times.rows_by_key("row_id", unique=True)
        digests = {each.digest for each in entries if each.number in lost} - {None}
        for each in entries:
            if files or each.number in lost or each.number in spans or each.digest in digests:
                each.forgotten.append(spans.get(each.number, (None, None)))
        update(change, runner, anew=len(change.parts.of(*CHECKPOINT)) < len(before.of(*CHECKPOINT)))
        addresses.prune(change)
        return lost.total()


def _from_the_checkpoint(change: Change, entries: list[Ingested], span: Span, by_file: bool) -> None:
    """Fetches that retention has dropped can only be forgotten all together."""
    (since, until), horizon, parts = span, change.parts.horizon, change.parts
    if not horizon or not parts.of(*CHECKPOINT) or (since and since > horizon):
        return
    held = edits.rows_by_ingest(parts.as_stored("fetches"))
    if not (summed := [each for each in entries if each.table == "fetches" and each.rows > held[each.number]]):
        return
    if by_file or since or not until or until <= horizon:
        log.warning(f"what was learned up to {horizon:%F %T} UTC stays, as storage.keep_fetches has let those rows go")
        return
    edits.write_off_days(change, parts.scan("checkpoint_activity").collect(), "fetches")
    change.swap(parts.of(*CHECKPOINT))
    for each in summed:
        each.rows, each.dropped = held[each.number], {}


def _named(ingests: list[Ingested], files: Sequence[str]) -> list[Ingested]:
    """Every version of the files, and their copies under other names. The files themselves may be long gone."""
    names = set()
    for given in files:
        database = database_at(given, Path.cwd())
        file = database.name if database else given
        path = Path(file if database else str(locate(file).resolve()))
        found = {each.name for each in ingests if each.name == file or Path(each.name).is_relative_to(path)}
        found |= {each.name for each in ingests if database and each.name.startswith(f"{file}#")}
        if not found and len(found := {each.name for each in ingests if Path(each.name).name == file}) > 1:
            raise RecrawlError(f"{file} could be any of {', '.join(sorted(found))}: give the whole path")
        if not found:
            raise RecrawlError(f'{file} was never ingested: `recrawl query "FROM ingests"` lists what was')
        names |= found
    digests = {each.digest for each in ingests if each.name in names and each.digest}
    return [each for each in ingests if each.name in names or each.digest in digests]
