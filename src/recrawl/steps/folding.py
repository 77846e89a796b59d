"""Keep the derived state in step with the record, shard by shard."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import chain

import polars as pl

from recrawl.errors import RecrawlError
from recrawl.home.folder import Change
from recrawl.home.parts import FOLDED, SCHEMAS, STATE, Keys, Part, Parts, write_part
from recrawl.settings import Settings
from recrawl.steps import feed
from recrawl.steps.runner import BYTES_A_ROW, BYTES_A_URL, Runner, at_once
from recrawl.tables import TIME_COLUMN, Table
from recrawl.transforms import tuning
from recrawl.transforms.health import bills, validators
from recrawl.transforms.history.state import STATE_VERSION, add_up, among
from recrawl.transforms.history.urls import shard_range
from recrawl.transforms.pipeline import fold
from recrawl.transforms.schemas import KEYED, PAST

# The number of URLs is estimated from one of this many slices of the keys.
_SLICES = 64
_PILED_ROWS = 1_000_000  # of activity, before they are added up
# Each piece of a fold opens every new file, so a long log goes an era at a time. Each era rewrites the state.
ERA_ROWS, ERA_ROWS_A_URL = 20_000_000, 20


@dataclass(frozen=True)
class _Job:
    old: Parts  # the state, and the record that it covers
    new: Parts
    shards: int
    pieces: int  # a shard with many new rows takes them a range of keys at a time
    until: datetime | None
    settings: Settings


def fold_in(change: Change, new: list[Part], runner: Runner) -> None:
    """Fold new parts of the record, which the change already holds, into state that has been mended."""
    if keyed := [part for part in new if part.table in KEYED]:
        _fold(change, keyed, runner, until=None)
    # A source that is not the record bears on the feed only by telling a deletion from an incident.
    parts, added = change.parts, change.parts.only(new)
    news = added.of("fetches") or (added.of("signals") and feed.keeps_listings(parts))
    if news or parts.of("verdicts") or not change.manifest.fed_until:
        feed.catch_up(change, added, recent_activity(parts), runner)


def mend(change: Change, runner: Runner, later: Sequence[Part] = ()) -> None:
    """Make the state anew if it cannot be trusted, from all of the record but the parts to be folded in `later`."""
    if change.manifest.state_version != _version(change) or not change.parts.are_sound():
        change.swap(later)
        _start_over(change, runner, until=None)
        change.swap([], later)
        if not later:
            fold_in(change, [], runner)


def _version(change: Change) -> str:
    return STATE_VERSION + bills.stated_prices(change.settings)


def refold(change: Change, runner: Runner, until: datetime | None = None) -> None:
    """Derive the state anew, and amend the feed where it then differs. A state `until` some time has no feed."""
    _start_over(change, runner, until)
    if not until:
        fold_in(change, [], runner)


def _start_over(change: Change, runner: Runner, until: datetime | None) -> None:
    verdicts = change.parts.only(change.parts.of("verdicts"))  # some are of times that the state no longer shows
    # Earlier releases derived tables of other names.
    derived = (part for part in change.manifest.parts if part.table in FOLDED or part.table not in SCHEMAS)
    change.swap(derived, verdicts.parts if verdicts.are_sound() else ())
    change.manifest.state_version, change.manifest.shards, change.manifest.fed_until = _version(change), 1, None
    if horizon := change.parts.horizon:
        if until and until < horizon:
            raise RecrawlError(
                f"cannot look back before {horizon:%F %T} UTC: storage.keep_fetches has let those rows go"
            )
        past = change.parts.only(change.parts.of(*PAST))
        ranges = _power_of_two(sum(part.rows for part in past.parts) / at_once(runner.compute, BYTES_A_ROW))
        change.swap([], chain.from_iterable(runner.over_shards("resume", partial(_resume, past, ranges), ranges)))
        change.add("activity", change.parts.scan("past_activity").collect())
    if (record := change.parts.of(*KEYED)) or horizon:
        _fold(change, record, runner, until)


def _resume(parts: Parts, ranges: int, number: int) -> list[Part]:
    past = parts.past(shard_range(number, ranges))
    tables = {**vars(past.state), "findings": past.findings}
    return [write_part(parts.root, table, rows) for table, rows in tables.items() if rows.height]


def _fold(change: Change, parts: list[Part], runner: Runner, until: datetime | None) -> None:
    waiting = set(parts)
    urls = _count_urls(change.parts, change.parts.only(parts))
    shards = change.manifest.shards = _power_of_two(urls / at_once(runner.compute, BYTES_A_URL))
    for era in _eras(parts, max(ERA_ROWS, ERA_ROWS_A_URL * urls)):
        old = change.parts.only(part for part in change.parts.of(*STATE, *KEYED, *PAST) if part not in waiting)
        pieces = _power_of_two(sum(part.rows for part in era) / shards / at_once(runner.compute, BYTES_A_ROW))
        job = _Job(old, old.only(era), shards, pieces, until, change.settings)
        results = runner.over_shards("fold", partial(_fold_shard, job), shards)
        change.swap(old.of(*STATE), (part for written, _ in results for part in written))
        change.add("activity", add_up([activity for _, activity in results]).sort("day", "host"))
        waiting -= set(era)
    activity = recent_activity(change.parts)
    hinted = activity.join(activity.drop_nulls("hint"), on="host", how="semi")
    change.replace("rulings", validators.rulings(hinted.collect()))


def recent_activity(parts: Parts) -> pl.LazyFrame:
    activity = parts.scan("activity")
    if newest := activity.select(pl.col("day").max()).collect().item():
        activity = activity.filter(pl.col("day") >= newest - tuning.ACTIVITY_WINDOW)
    return activity


def _eras(parts: list[Part], least_rows: int) -> list[list[Part]]:
    """The parts in groups, cut only where no fetch of a later group is older than one of an earlier."""
    spans = {part: (part.first_at, part.last_at) for part in parts if part.first_at and part.last_at}
    fetches = sorted((part for part in spans if part.table == "fetches"), key=spans.__getitem__)
    eras = [[part for part in parts if part.table != "fetches" or part not in spans]]
    rows, left, reached = 0, sum(part.rows for part in fetches), datetime.min.replace(tzinfo=UTC)
    for part in fetches:
        first_at, last_at = spans[part]
        if min(rows, left) >= least_rows and reached < first_at:
            eras.append([])
            rows = 0
        eras[-1].append(part)
        rows, left, reached = rows + part.rows, left - part.rows, max(reached, last_at)
    return eras


def _fold_shard(job: _Job, shard: int) -> tuple[list[Part], pl.DataFrame]:
    def recall(keys: Keys, table: Table, wanted: pl.Series, since: datetime | None) -> pl.DataFrame:
        return job.old.scan(table, keys, since).filter(among(wanted)).collect()

    def new_rows(table: Table, keys: Keys) -> pl.DataFrame:
        rows = job.new.scan(table, keys)
        return (
            rows.filter(pl.col(TIME_COLUMN[table]) <= job.until) if job.until and table != "pages" else rows
        ).collect()

    written, activity = [], []
    for piece in range(job.pieces):
        keys = shard_range(shard * job.pieces + piece, job.shards * job.pieces)
        folded = fold(
            job.old.state(keys),
            {table: new_rows(table, keys) for table in KEYED},
            partial(recall, keys),
            job.settings,
            partial(job.old.past, keys),
        )
        tables = {**vars(folded.state), "repeats": folded.repeats}
        if not job.until:
            tables |= {"findings": folded.findings(), "outcomes": folded.outcomes()}
        written += [write_part(job.old.root, table, rows) for table, rows in tables.items() if rows.height]
        activity.append(folded.activity)
        if sum(map(len, activity[1:])) > _PILED_ROWS:
            activity = [add_up(activity)]
        del folded, tables  # their strings hold on to all the rows that were read
    return written, add_up(activity)


def _count_urls(old: Parts, new: Parts) -> int:
    keys = shard_range(0, _SLICES)
    scans = [old.scan("urls", keys), *(new.scan(table, keys) for table in KEYED)]
    return (
        int(pl.concat(scan.select("key") for scan in scans).select(pl.col("key").n_unique()).collect().item()) * _SLICES
    )


def _power_of_two(at_least: float) -> int:
    return int(2 ** math.ceil(math.log2(max(at_least, 1))))
