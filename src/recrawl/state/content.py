"""Judge the copies of a home's pages, ahead of the fold. A URL whose past is now judged otherwise is replayed."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from itertools import chain
from typing import TypeVar

import polars as pl

from recrawl.runner import Runner
from recrawl.state import texts
from recrawl.store.home import Change
from recrawl.store.parts import ALL_KEYS, Keys, Part, Parts, write_part
from recrawl.transforms.content import diffs, learning
from recrawl.transforms.content.learning import EVER, Revision
from recrawl.transforms.content.schemas import KEPT, LEARNED
from recrawl.transforms.history.fold import up_to
from recrawl.transforms.history.state import Scan, among

T = TypeVar("T")
_HOSTS_SHOWN, _STEPS_SHOWN = 10, 200  # of each host


def catch_up(change: Change, runner: Runner, anew: bool) -> None:
    if not (change.parts.of("readings", *KEPT) or (anew and change.parts.of(*LEARNED))):
        return
    texts.take_in(change, runner)
    edited = change.edited_keys
    if anew or len(edited):
        texts.prune(change, runner, None if anew else edited)
    if anew:
        change.swap(change.parts.of(*LEARNED))
    before = change.parts
    known = pl.concat(before.scan(table).select("key") for table in ("copies", "spans")).unique().collect()
    new = before.only(change.new).with_lent().filter(among(known["key"])).select("key", since="fetched_at")
    due = pl.concat([known.filter(among(edited) | anew).with_columns(since=EVER), new.collect()]).group_by("key").min()
    if due.height:
        learning.learn(_HomeStore(change, runner), due)
        if not anew and len(
            revised := learning.revised(
                _only_in(before, change.parts), _only_in(change.parts, before), before.scan("spans")
            )
        ):
            change.edited.append(revised)


def _only_in(these: Parts, others: Parts) -> pl.LazyFrame:
    return these.only(set(these.of("steps")) - set(others.of("steps"))).scan("steps")


def scanning(parts: Parts, keys: Keys) -> Scan:
    def scan(table: str) -> pl.LazyFrame:
        return (
            parts.with_lent(keys)
            if table == "fetches"
            else parts.as_stored(table, ALL_KEYS if table == "lessons" else keys)
        )

    return scan


class _HomeStore:
    """A `learning.Store`."""

    def __init__(self, change: Change, runner: Runner) -> None:
        self._change, self._runner, self._shards = change, runner, texts.shards(change)

    def _parts(self) -> Parts:
        return self._change.parts.only(self._change.parts.of("fetches", "lent", *KEPT, *LEARNED))

    def over(self, name: str, work: Callable[[Scan], T]) -> list[T]:
        return self._runner.over_shards(name, partial(_on_shard, self._parts(), work), self._shards)

    def revise(self, name: str, work: Callable[[Scan], Revision]) -> pl.DataFrame:
        change, parts = self._change, self._parts()
        dues, tables, written = zip(
            *self._runner.over_shards(name, partial(_revise, parts, work), self._shards), strict=True
        )
        due: pl.DataFrame = pl.concat(dues)
        first = due.select(pl.col("since").min()).item()
        for part in parts.of(*tables[0]) if due.height else ():
            rows = parts.only([part]).as_stored(part.table)
            if (
                part.last_at
                and part.last_at >= first
                and learning.from_then_on(rows.select("key", "fetched_at"), due).collect().height
            ):
                change.rewrite(part, learning.until_then(rows, due).collect())
        change.swap([], chain(*written))
        return due

    def get(self, table: str) -> pl.DataFrame:
        return self._change.parts.scan(table).collect()

    def put(self, table: str, rows: pl.DataFrame) -> None:
        self._change.put(table, rows)


def _on_shard(parts: Parts, work: Callable[[Scan], T], keys: Keys) -> T:
    return work(scanning(parts, keys))


def _revise(parts: Parts, work: Callable[[Scan], Revision], keys: Keys) -> tuple[pl.DataFrame, list[str], list[Part]]:
    due, tables = work(scanning(parts, keys))
    return due, [*tables], [write_part(parts.root, table, rows) for table, rows in tables.items() if rows.height]


def ignored(parts: Parts, host: str | None = None, until: datetime | None = None) -> pl.DataFrame:
    """As `diffs.ignored`, for the latest steps of a host, or of each of the hosts that have had most that were none."""
    col = pl.col
    steps = parts.scan("steps").filter(col("edited").is_not_null(), ~col("across"), col("copy") != col("old_copy"))
    steps = steps.filter(col("host") == (pl.lit(host) if host else col("host")), up_to("fetches", until))
    times = steps.select("host", "key", "fetched_at", "edited").collect()
    hosts = times.group_by("host").agg((~col("edited")).sum()).sort(-col("edited").cast(pl.Int64), "host")
    times = times.join(hosts.head(_HOSTS_SHOWN), on="host", how="semi").sort("fetched_at", "key")
    latest = times.group_by("host").tail(_STEPS_SHOWN).select("key", "fetched_at")
    rows = steps.join(latest.lazy(), on=latest.columns, how="semi").collect()
    return diffs.ignored(rows, scanning(parts, ALL_KEYS))
