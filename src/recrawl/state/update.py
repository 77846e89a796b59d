"""Bring all that is derived in step with the record: fold, judge, add to the feed, and add up the bill."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import chain

import polars as pl

from recrawl.errors import RecrawlError
from recrawl.runner import BYTES_A_ROW, BYTES_A_URL, Runner, at_once, ranges
from recrawl.settings import Settings
from recrawl.state import activity, aliases, content, feed, ledger, verdicts
from recrawl.state.rounds import rounds
from recrawl.store.home import Change, Home, state_version
from recrawl.store.parts import Keys, Part, Parts, write_part
from recrawl.store.tables import CHECKPOINT, FOLDED, LASTING, STATE
from recrawl.transforms import replay
from recrawl.transforms.content.schemas import LEARNED
from recrawl.transforms.history.fold_fetches import Folded
from recrawl.transforms.history.state import add_up, among, by_key, within
from recrawl.transforms.history.urls import shard_range
from recrawl.transforms.schemas import FOLDS

_SLICES = 64  # the number of URLs is estimated from one of this many slices of the keys
_PILED_ROWS = 1_000_000  # of activity, before they are added up
# Each piece of a fold opens every new file, so a long log goes in rounds. Each round rewrites the state.
ROUND_ROWS, ROUND_ROWS_A_URL = 20_000_000, 20


@dataclass(frozen=True)
class _Job:
    old: Parts  # the state, and the record that it covers
    new: Parts
    pieces: int  # a shard with many new rows takes them a range of keys at a time
    edit: replay.Edit | None
    anew: bool  # it starts from the checkpoint, not from the state
    until: datetime | None
    settings: Settings


def update(change: Change, runner: Runner, anew: bool = False) -> None:
    """Take in what the change has added to the record or removed from it, and mend a state that cannot be trusted."""
    manifest, added = change.manifest, change.parts.only(change.new)
    anew = anew or manifest.state_version != state_version(change.settings) or not change.parts.are_sound()
    if not (anew or change.edited or added.of(*FOLDS, "reads", "written_off")):
        return
    edited = change.edited_keys
    change.swap(change.parts.of("lent") if anew else ())
    content.catch_up(change, runner, anew)
    _fold(change, runner, anew, until=None)
    change.caught_up()
    # Aliases show in the state, so the fetches that they lend take a second fold.
    merged = aliases.catch_up(change, added, None if anew else edited, runner)
    if change.new or change.edited:
        content.catch_up(change, runner, anew=False)
        _fold(change, runner, anew=False, until=None)
    parts = change.parts
    recent = activity.recent(parts, runner)
    # A source that is not the record bears on the feed only by telling a deletion from an incident.
    signals = (added.of("signals") or len(edited)) and (parts.of("verdicts") or feed.keeps_listings(parts))
    if signals or merged or added.of("fetches") or parts.of("findings") or not manifest.fed_until:
        earlier = verdicts.stored(parts)
        verdicts.find(change, recent, datetime.now(UTC), runner)
        feed.catch_up(change, added, earlier, runner)
    ledger.add_up(change, recent, runner)
    change.caught_up()


def mend(home: Home, runner: Runner) -> None:
    """Known URLs, aliases and a pattern's pages are looked up in the state, which may have been deleted or damaged."""
    lost = any(loss.part.table in FOLDED for loss in home.lost())
    if lost or (any(source.match for source in home.settings.sources) and not home.parts.are_sound()):
        with home.changing() as change:
            update(change, runner)


def as_of(change: Change, runner: Runner, until: datetime) -> Change:
    """The change or, if its record goes on past a time, a copy that is as it was then. That has no feed."""
    update(change, runner)
    parts = change.parts
    goes_on = any(part.last_at and part.last_at > until for part in parts.of(*FOLDS, "reads", "written_off"))
    if not goes_on and change.manifest.judged_at == parts.newest_fetch_at(until):
        return change
    if parts.horizon and until < parts.horizon:
        raise RecrawlError(
            f"cannot look back before {parts.horizon:%F %T} UTC: storage.keep_fetches has let those rows go"
        )
    known = Change(change.root, change.manifest.draft(), change.settings)
    _fold(known, runner, False, until)
    recent = activity.recent(known.parts, runner, until)
    # A verdict that is over is no longer found, but was not yet reached at an earlier time.
    known.swap(known.parts.of("verdicts") if until < (change.manifest.judged_at or until) else ())
    verdicts.find(known, recent, until, runner)
    ledger.add_up(known, recent, runner, until)
    return known


def _fold(change: Change, runner: Runner, anew: bool, until: datetime | None) -> None:
    edited = change.edited_keys
    new, manifest = [part for part in change.new if part.table in FOLDS], change.manifest
    if not anew and (until or len(edited)):
        revised = change.parts.scan("urls").filter(replay.goes_past(until) if until else among(edited))
        fetches = revised.select(pl.col("fetches").cast(pl.Int64).sum(), pl.len()).collect()
        if not (fetches["len"].item() or new or len(edited)):
            return
        anew = fetches["fetches"].item() > at_once(runner.compute, BYTES_A_ROW)  # too many to replay by themselves
    elif not (anew or new):
        return
    edit = replay.Edit(edited, change.folded) if len(edited) and not anew else None
    if anew:
        new = _start_over(change)
    for part in change.parts.of("repeats") if edit else ():  # a repeat stands once the row that it repeated is gone
        change.rewrite(part, change.parts.only([part]).scan("repeats").filter(~among(edited)).collect())

    urls, waiting = _count_urls(change.parts, change.parts.only(new)), set(new)
    manifest.shards = 2 ** math.ceil(math.log2(max(urls / at_once(runner.compute, BYTES_A_URL), 1)))
    for some in rounds(change.parts.only(new), max(ROUND_ROWS, ROUND_ROWS_A_URL * urls)):
        old = change.parts.only(
            part for part in change.parts.of(*STATE, *FOLDS, *CHECKPOINT, "steps") if part not in waiting
        )
        pieces = len(ranges(runner.compute, sum(part.rows for part in some) / manifest.shards))
        job = _Job(old, old.only(some), pieces, edit, anew, until, change.settings)
        written = change.parts.only(chain(*runner.over_shards("fold", partial(_fold_shard, job), manifest.shard_keys)))
        change.swap(old.of(*STATE), (part for part in written.parts if part.table != "activity"))
        activity.enter(change, written.of("activity"), runner)
        waiting, edit, anew = waiting - set(some), None, False


def _start_over(change: Change) -> list[Part]:
    """Drop what was folded, and give the parts to fold."""
    kept = change.parts.only(change.parts.of(*LASTING))
    change.swap(change.parts.of(*FOLDED.keys() - {*LEARNED, "lent"}), kept.parts if kept.are_sound() else ())
    change.swap([], activity.write(change.root, change.parts.scan("checkpoint_activity").collect()))
    change.manifest.state_version, change.manifest.fed_until = state_version(change.settings), None
    return change.parts.of(*FOLDS)


def _fold_shard(job: _Job, shard: Keys) -> list[Part]:
    written, pile, width = [], [], (shard[1] - shard[0] + 1) // job.pieces
    for piece in range(job.pieces):
        keys = (shard[0] + piece * width, shard[0] + (piece + 1) * width - 1)
        new = {table: job.new.by_key(table, keys) for table in FOLDS if job.new.of(table)}
        start = job.old.checkpoint(keys) if job.anew else Folded(job.old.state(keys))
        edit = job.edit and job.edit._replace(keys=job.edit.keys.to_frame().filter(within(keys)).to_series())
        folded = replay.advance(start.state, new, job.old, job.settings, edit, job.until)
        tables = {**vars(folded.state), "repeats": folded.repeats}
        if not job.until:
            tables["findings"] = by_key(pl.concat([start.findings(), folded.findings()]))
        written += [write_part(job.old.root, table, rows) for table, rows in tables.items() if rows.height]
        pile.append(folded.activity)
        del new, folded, tables  # their strings hold on to all the rows that were read
        if sum(map(len, pile)) > _PILED_ROWS or piece == job.pieces - 1:
            written += activity.write(job.old.root, add_up(pile))
            pile = []
    return written


def _count_urls(old: Parts, new: Parts) -> int:
    keys = shard_range(0, _SLICES)
    scans = [
        old.scan("urls", keys),
        old.scan("checkpoint_urls", keys),
        *(new.as_stored(table, keys) for table in FOLDS),
    ]
    distinct = pl.concat(scan.select("key") for scan in scans).select(pl.col("key").n_unique())
    return int(distinct.collect().item()) * _SLICES
