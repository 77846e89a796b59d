"""The planner in memory: the whole record as one shard."""

import logging
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import partial
from typing import ParamSpec, TypeVar, cast

import polars as pl

from recrawl.budget import Budget
from recrawl.checks import abridged
from recrawl.ingest.bodies import BodyReader, readings_of
from recrawl.readers.conform import conform
from recrawl.readers.frames import Data, as_frame
from recrawl.readers.values.times import as_time
from recrawl.settings import Settings
from recrawl.sources.catalog import Known, named
from recrawl.sources.schedule import sources_of
from recrawl.store.parts import ALL_KEYS
from recrawl.tables import REJECTS, TIME_COLUMN, URL_STATS, Batch, Table, schema_of
from recrawl.transforms import billing, ledger, pipeline, replay
from recrawl.transforms.content.memory import InMemory
from recrawl.transforms.content.schemas import READINGS
from recrawl.transforms.cycle import Cycle, in_utc
from recrawl.transforms.history import fold
from recrawl.transforms.history.fold_fetches import Folded
from recrawl.transforms.history.state import Scan, State, add_up, among
from recrawl.transforms.history.thinning import lists_a_url, reads_of
from recrawl.transforms.hosts import verdicts
from recrawl.transforms.hosts.activity import Activity
from recrawl.transforms.hosts.verdicts import Verdicts
from recrawl.transforms.pipeline import Fit, Shard
from recrawl.transforms.plan import scores
from recrawl.transforms.schemas import ACTIVITY, ASKED, AWAITED, ROW_BITS, STORED
from recrawl.transforms.site import aliases
from recrawl.transforms.site.aliases import Kin
from recrawl.transforms.site.links import Sieve
from recrawl.transforms.site.outline import Outline
from recrawl.transforms.tuning import ACTIVITY_WINDOW

P = ParamSpec("P")
T = TypeVar("T")
log = logging.getLogger("recrawl")


@dataclass(frozen=True)
class _InMemory:
    shard: Shard
    count: int = 1

    def map(self, name: str, work: Callable[[Shard], T], /, last: bool = False) -> list[T]:
        return [work(self.shard)]

    def once(self, name: str, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return work(*args, **kwargs)


class _Record:
    def __init__(self) -> None:
        self.tables = {table: schema.to_frame() for table, schema in STORED.items()}
        self.tables["lent"] = self.tables["fetches"]
        self.content = InMemory()

    def steps(self, fetches: pl.DataFrame) -> pl.LazyFrame | None:
        steps = self.content.get("steps")
        return steps.lazy().filter(among(fetches["key"])) if steps.height else None

    def rows(self, table: Table, keys: pl.Series, since: datetime | None = None) -> pl.DataFrame:
        return self.tables[table].filter(among(keys), pl.col(TIME_COLUMN[table]) >= since if since else True)

    def checkpoint(self, keys: pl.Series) -> Folded:
        return Folded(State())


def _scan(state: State, table: str) -> pl.LazyFrame:
    return cast(pl.DataFrame, getattr(state, table)).lazy()


def _over(state: State, name: str, work: Callable[[Scan], T]) -> list[T]:
    return [work(partial(_scan, state))]


class Planner:
    """Takes in fetches, pages and signals as tables in memory, and plans from them as a home would.

    Of its own plans it remembers only the sources that they asked for, since an empty one may yield no row. Otherwise
    each call of `plan` is a what-if. Warnings go to the `recrawl` logger.
    """

    def __init__(self, settings: Settings | None = None) -> None:
        self._settings = settings or Settings()
        self._record = _Record()
        self._state, self._activity = State(), ACTIVITY.to_frame()
        self._rows, self._kin = 0, Kin()
        self._asked: dict[int, pl.DataFrame] = {}  # by the first plan of each cycle
        self._warned: set[str] = set()

    def observe(
        self,
        fetches: Data | None = None,
        *,
        pages: Data | None = None,
        signals: Data | None = None,
    ) -> pl.DataFrame:
        """Add rows, in any order. Returns those that could not be used: their table, line, reason and content."""
        given: dict[Table, Data | None] = {"fetches": fetches, "pages": pages, "signals": signals}
        batches = [self._conform(frame, table) for table, frame in given.items() if frame is not None]
        batches += [Batch("reads", reads_of(batch.rows)) for batch in batches if batch.table == "signals"]
        new, rows = {}, self._rows
        for batch in batches:
            new[batch.table] = fold.stored(batch, rows)
            rows += 2**ROW_BITS  # each is as a file to a home
        if "signals" in new:
            new["signals"] = self._kin.respelt(new["signals"].filter(lists_a_url()), self._settings.rules)
        readings = READINGS.to_frame()
        for batch in (each for each in batches if each.table == "fetches"):
            numbered, readings = (
                batch.rows.with_columns(new["fetches"]["row_id"]),
                readings_of(batch.rows, new["fetches"]),
            )
            reader = Sieve(self._settings, self._state.urls.lazy, lambda: self._kin)
            new["fetches"], new["links"] = reader.take(new["fetches"], numbered)
        self._fold(new, readings, self._record)
        self._rows = rows
        self._lend(new.get("fetches", STORED["fetches"].to_frame()))
        return self._rejects(batches)

    def _fold(self, new: replay.Rows, readings: pl.DataFrame, record: _Record, edited: pl.Series | None = None) -> None:
        """`record` is this planner's, less any rows of the URLs that were `edited`."""
        record, keys = copy(record), [pl.Series("key", [], pl.UInt64) if edited is None else edited]
        tables = record.tables | {table: record.tables[table].vstack(rows) for table, rows in new.items()}
        fetches = pl.concat(
            [rows for table, rows in new.items() if table in ("fetches", "lent")] or [tables["lent"].clear()]
        )
        record.content = InMemory(record.content)
        keys.append(record.content.take_in(readings, tables["fetches"].vstack(tables["lent"]), fetches, keys[0]))
        folded = replay.advance(self._state, new, record, self._settings, replay.Edit(pl.concat(keys), self._record))
        record.tables = tables
        self._record, self._state = record, folded.state
        self._activity = pl.concat([self._activity, folded.activity], rechunk=True)

    def _lend(self, new: pl.DataFrame) -> None:
        """Find the aliases, and fold their fetches into the pages that they stand for."""
        earlier, record = self._kin, copy(self._record)
        self._kin = aliases.find(partial(_over, self._state), earlier, self._settings.rules)
        if earlier.aliases.height or self._kin.aliases.height:
            revised = aliases.revised(earlier, self._kin)
            void, lent = pl.col("lender").is_in(revised.implode()), record.tables["lent"]
            record.tables = record.tables | {"lent": lent.filter(~void)}
            fetches = pl.concat([record.tables["fetches"].filter(among(revised)), new.filter(~among(revised))])
            self._fold(
                {"lent": aliases.lent(fetches, self._kin.merged)}, READINGS.to_frame(), record, lent.filter(void)["key"]
            )

    def plan(self, as_of: date | str | None = None, budget: float | str | None = None) -> pl.DataFrame:
        """The plan table for the cycle that starts at `as_of` (default: now). `budget` defaults to the setting."""
        settings, given = self._settings, self._settings.spending(budget)
        shards, fit, sample, cycle, bill = self._fit(as_of)
        weighted = partial(pipeline.score_sample, sample, fit, settings, cycle, given)
        afforded = pipeline.afford(weighted, fit, bill, settings, cycle, given)
        made, _ = pipeline.plan(shards, fit, settings, cycle, afforded, lambda _, __, offer: (offer, None))
        self._asked.setdefault(cycle.number, made.visits.filter(lane="source").select("url", planned_at=cycle.now))
        for warning in (check.message for check in abridged([*afforded.checks, *made.checks])):
            if warning not in self._warned:
                self._warned.add(warning)
                log.warning(warning)
        return made.visits

    def stats(self, as_of: date | str | None = None, budget: float | str | None = None) -> pl.DataFrame:
        """A row of `url_stats` for each known URL. `revisit_hours` is null without a budget."""
        settings, (shards, fit, sample, cycle, bill) = self._settings, self._fit(as_of)
        given, prices = Budget(0), {}
        if budget is not None or settings.budget or settings.target:
            given = settings.spending(budget)
            weighted = pipeline.score_sample(sample, fit, settings, cycle, given)
            steady = pipeline.afford(lambda: weighted, fit, bill, settings, cycle, given).steady
            prices = scores.clearing_prices(weighted, steady, settings.policy, cycle.length)
        scored = pipeline.score(shards.shard, fit, settings, cycle, given)
        scored = scores.with_revisits(scored, prices, settings.policy, cycle.length)
        return scored.select(URL_STATS.names()).cast(URL_STATS).sort("url")

    def _fit(self, as_of: date | str | None) -> tuple[_InMemory, Fit, Shard, Cycle, Callable[[], pl.LazyFrame]]:
        settings, cycle = self._settings, Cycle(in_utc(as_time(as_of) or datetime.now(UTC)), self._settings.cycle)
        state, later, *_ = replay.advance(self._state, {}, self._record, settings, until=cycle.as_of)
        days = add_up([self._activity, later]) if later.height else self._activity
        ever, recent = map(Activity.of, (days, days.filter(pl.col("day") >= pl.col("day").max() - ACTIVITY_WINDOW)))
        reads = fold.distinct_reads(self._record.tables["reads"].filter(pl.col("read_at") <= cycle.as_of))

        def bill() -> pl.LazyFrame:
            return ledger.of(ever, reads, found.rulings, billing.page_bytes(recent.days), settings).lazy()

        newest = replace(cycle, as_of=cast(datetime | None, state.urls["last_fetched_at"].max()) or cycle.as_of)
        found = verdicts.find(partial(_over, state), state.urls.height, recent, ever, Verdicts(), settings, newest)
        asked = pl.concat([ASKED.to_frame(), *(rows for number, rows in self._asked.items() if number < cycle.number)])
        shards = self._shards(state, Outline.of(self._kin.merged, reads, settings, cycle))
        sources = partial(sources_of, settings, reads, asked.lazy(), Known.of(partial(_scan, state)), cycle)
        return shards, *pipeline.fit(shards, settings, cycle, recent, ever, found, reads, sources), cycle, bill

    def _shards(self, state: State, outline: Outline) -> _InMemory:
        return _InMemory(Shard.of(state, AWAITED.to_frame(), ALL_KEYS, outline, self._settings))

    def _conform(self, data: Data, table: Table) -> Batch:
        batch = conform(as_frame(data, table), table, self._settings.ingest)
        if table == "fetches":
            reader = BodyReader(self._settings, lambda keys: self._state.facts.filter(among(keys)))
            return replace(batch, rows=reader.with_copies(batch.rows))
        return replace(batch, rows=named(batch.rows, self._settings.sources)) if table == "signals" else batch

    @staticmethod
    def _rejects(batches: list[Batch]) -> pl.DataFrame:
        found = [schema_of({"table": pl.String, **REJECTS}).to_frame()]
        for batch in batches:
            if batch.rejects is not None and batch.rejects.height:
                log.warning(
                    "%s: %d rows cannot be used (%s)", batch.table, len(batch.rejects), batch.rejects["reason"][0]
                )
                found.append(batch.rejects.select(pl.lit(batch.table).alias("table"), pl.all()))
        return pl.concat(found)
