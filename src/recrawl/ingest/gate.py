"""The one gate into the record. It keeps out what was taken down, forgotten or dropped by retention, and what is known.

It only reads the home while rows pass, so a cluster's worker can use it. `close` then makes its changes to the home.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from functools import cached_property, partial

import polars as pl

from recrawl.ingest.bodies import BodyReader
from recrawl.ingest.intake import BRING_BACK, Intake
from recrawl.ingest.known_rows import KnownFetches, same_fetches
from recrawl.settings import Settings
from recrawl.state import aliases
from recrawl.store.edits import as_written_off, during
from recrawl.store.home import Change
from recrawl.store.manifest import Ingested
from recrawl.store.parts import Parts
from recrawl.store.takedowns import Takedown
from recrawl.tables import TIME_COLUMN, Batch
from recrawl.transforms.history.identity import INGEST, REQUEST, day_checksums, in_order, paired, without
from recrawl.transforms.history.state import among
from recrawl.transforms.schemas import KEYED
from recrawl.transforms.site.aliases import Kin
from recrawl.transforms.site.links import Sieve
from recrawl.words import counted

_ZONES = timedelta(days=2)  # more than any two readings of one time lie apart


class Gate:
    """For one log, of which the home has taken `earlier` versions, or for many new ones.

    Forgotten rows come in again only from a log that the user has `named`.
    """

    def __init__(self, record: Parts, settings: Settings, earlier: list[Ingested], named: bool) -> None:
        tables = ("takedowns", "dropped", "written_off", "fetches", *(("rejects",) if earlier else ()))
        self._record, self._settings = record.only(record.of(*tables)), settings
        self._earlier, self._named, self._numbers = earlier, named, [each.number for each in earlier]
        self.known = KnownFetches(self._record, self._numbers)
        read = record.only(record.of("urls", "facts", *(("fetches",) if earlier else ())))
        self.bodies = BodyReader(settings, partial(read.rows, "facts"), read, self._numbers)
        state = record.only(record.of("urls", *Kin._fields))
        self.links = Sieve(settings, partial(state.scan, "urls"), partial(aliases.stored, state))
        self._left_out = Counter[str]()
        self._too_old: list[pl.DataFrame] = []  # day_checksums
        self._taken_down: list[pl.DataFrame] = []  # WRITTEN_OFF
        self._met: list[int] = []  # the written-off rows that came again
        self._paid: list[int] = []  # and those whose bill a new row takes over

    @cached_property
    def _takedown(self) -> Takedown:
        return Takedown.of(self._record)

    def screen(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Leave out the spans of time that were forgotten. Signals must be rid of them before they are thinned."""
        spans = [] if self._named else [span for each in self._earlier for span in each.forgotten if any(span)]
        for batch in batches:
            rows = batch.rows
            if spans and batch.table in TIME_COLUMN:
                rows = rows.filter(~pl.any_horizontal(during(batch.table, span) for span in spans))
                self._left_out["forgotten"] += batch.rows.height - rows.height
            yield replace(batch, rows=rows)

    def admit(self, table: str, rows: pl.DataFrame) -> pl.DataFrame:
        """Those of some numbered rows that are to be stored."""
        if table == "fetches":
            rows = self._newer_than_checkpoint(self._as_read_before(rows))
        elif table == "links" and rows.height and not rows["found_on"].count():  # a poll's
            rows = self.links.new(rows)
        kept = self._takedown.cleared(rows)
        self._left_out["taken down"] += (rows.height - kept.height) * (table in KEYED)
        if table == "rejects" and self._earlier:
            known = self._record.of_ingests("rejects", self._numbers).collect()
            return kept.join(known, on=["line", "content"], how="anti", nulls_equal=True)
        if table != "fetches":
            return kept
        if kept.height < rows.height:
            self._taken_down.append(as_written_off(in_order(without(rows, kept["row_id"]))[0], self._settings))
        if self._earlier and kept.height:
            new = self.known.new(kept).with_columns(origin=pl.lit(self._numbers[0], pl.Int64))
            self._left_out["known"] += kept.height - new.height
            kept = new
        kept = self._not_forgotten(kept)
        self.known.note(kept)
        return kept

    def _as_read_before(self, rows: pl.DataFrame) -> pl.DataFrame:
        """A time that the record already has keeps its reading, though `timezone` or `day_first` has changed since."""
        if not rows["written_time"].count():
            return rows
        parts = self._record.only(part for part in self._record.parts if "written_time" not in part.blank)
        since = rows.select(pl.col("fetched_at").min()).item() - _ZONES
        nearby = (parts.as_stored(table, since=since) for table in ("fetches", "dropped"))
        return _retimed(rows, [*nearby, parts.of_ingests("fetches", self._numbers)])

    def _newer_than_checkpoint(self, rows: pl.DataFrame) -> pl.DataFrame:
        """A fetch that is no later than its URL's last dropped one cannot be told from a repeat."""
        horizon, time = self._record.horizon, pl.col("fetched_at")
        if not horizon or (early := rows.filter(time <= horizon)).is_empty():
            return rows
        ends = self._record.rows("dropped", early["key"]).group_by("key").agg(end=time.max())
        old = early.join(ends, on="key").filter(time <= pl.col("end"))
        self._too_old.append(day_checksums(old.with_columns(origin=INGEST)))
        self._left_out["known"] += old.height
        return without(rows, old["row_id"])

    def _not_forgotten(self, rows: pl.DataFrame) -> pl.DataFrame:
        col = pl.col
        if not self._record.of("written_off") or (gone := self._record.rows("written_off", rows["key"])).is_empty():
            return rows
        new = _retimed(as_written_off(rows.filter(among(gone["key"])), self._settings), [gone.lazy()])
        barred = without(gone, pl.Series(self._met)).filter(
            "barred", col("origin").is_in(self._numbers).fill_null(True)
        )
        again = same_fetches(new, barred, ["content"], "content")
        self._met += again["other"].to_list()
        if not self._named:
            self._left_out["forgotten"] += again.height
            rows, new = without(rows, again["row_id"]), without(new, again["row_id"])
        owed = without(gone, pl.Series(self._paid)).filter("owed")
        self._paid += paired(new, owed, ["key", "fetched_at"])["other"].to_list()
        return rows

    def is_mended(self) -> bool:
        """Whether a file that was forgotten whole now lacks some of those rows, and so has not merely grown."""
        own = self._record.scan("written_off").filter("barred", pl.col("origin").is_in(self._numbers))
        return bool(
            self._left_out["forgotten"] and without(own.select("row_id").collect(), pl.Series(self._met)).height
        )

    def close(self, change: Change, entries: list[Ingested], intake: Intake) -> None:
        col, name = pl.col, entries[0].name if len(entries) == 1 else f"{entries[0].name} and others"
        intake.rows += self._left_out["known"] + self._left_out["taken down"]
        intake.repeats += self._left_out["known"]
        intake.taken_down += self._left_out["taken down"]
        if count := self._left_out["forgotten"]:
            intake.warn(f"{name}: left out {counted(count, 'row')} that had been forgotten: {BRING_BACK}", name)
        for warning in self.bodies.unmatched.selectors():
            intake.warn(f"{name}: {warning}", name)
        if self._paid or (self._named and self._met):
            unbar(change, col("row_id").is_in(self._met) & self._named, paid=self._paid)
        if self._taken_down:
            rows = pl.concat(self._taken_down)
            # A day that was written off as one sum cannot tell which fetches it has counted.
            summed = change.parts.scan("written_off").filter(col("key").is_null(), spent_on="fetches").collect()
            rows = rows.filter(~col("fetched_at").dt.truncate("1d").is_in(summed["fetched_at"].implode()))
            owed = change.parts.rows("written_off", rows["key"]).filter("owed")
            change.add("written_off", without(rows, paired(_retimed(rows, [owed.lazy()]), owed, REQUEST)["row_id"]))
        if self._too_old:
            self._tell_of_old_rows({entry.number: entry for entry in entries}, intake)

    def _tell_of_old_rows(self, entries: dict[int, Ingested], intake: Intake) -> None:
        """A log that grows repeats the dropped rows every night, so only the days that differ are told of, once."""
        counted_before, unseen = Counter[object](), Counter[int]()
        for each in self._earlier:
            counted_before.update(each.dropped)
        for number, day, checksum, rows in pl.concat(self._too_old).group_by("origin", "day").sum().iter_rows():
            if difference := checksum - counted_before[day]:
                entries[number].dropped[day] = difference
                unseen[number] += rows
        for number, rows in unseen.items():
            reason = "older than storage.keep_fetches, and taken to have been counted"
            intake.warn(f"{entries[number].name}: left out {counted(rows, 'row')} {reason}", entries[number].name)


def unbar(change: Change, which: pl.Expr, paid: Iterable[int] = ()) -> None:
    """Let some forgotten fetches in again. Those that a new row has `paid` for are owed no more."""
    col = pl.col
    flags = col("barred") & ~which.fill_null(False), col("owed") & ~col("row_id").is_in(list(paid)).fill_null(False)
    for part in change.parts.of("written_off"):
        rows = change.parts.only([part]).scan("written_off").collect()
        if not (changed := rows.with_columns(flags)).equals(rows):
            change.rewrite(part, changed)


def _retimed(rows: pl.DataFrame, earlier: list[pl.LazyFrame]) -> pl.DataFrame:
    written = ["key", "written_time"]
    times = pl.concat(each.select(*written, "fetched_at") for each in earlier).join(rows.lazy(), on=written, how="semi")
    return rows.update(times.unique(written).collect(), on=written, maintain_order="left")
