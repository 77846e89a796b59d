"""Take files, polls and fetches into the record."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import polars as pl

from recrawl.errors import RecrawlError, TransientError
from recrawl.ingest import cut_lines, rows, signals
from recrawl.ingest.gate import Gate, unbar
from recrawl.ingest.intake import BRING_BACK, Intake
from recrawl.ingest.known_rows import KnownPages
from recrawl.ingest.register import Register
from recrawl.ingest.small_logs import Bundler, Waiting
from recrawl.ingest.writer import Writer
from recrawl.readers import hive
from recrawl.readers.bundles import SMALL_BYTES, Bundle, Small
from recrawl.readers.files import LogFile, short_names
from recrawl.readers.identifier import Identifier
from recrawl.readers.live.databases import database_at
from recrawl.readers.live.news import LiveTable, read_news
from recrawl.readers.paths import find
from recrawl.readers.table import ends_continued, read_table
from recrawl.runner import Runner, pool, threads
from recrawl.settings.variables import revealed
from recrawl.state import compaction, retention
from recrawl.state.update import mend, update
from recrawl.storage.places import locate
from recrawl.storage.remote import Remote
from recrawl.store import addresses, check_log
from recrawl.store.edits import remove
from recrawl.store.home import Change, Home
from recrawl.store.manifest import Ingested
from recrawl.tables import Batch, Table
from recrawl.transforms.history.identity import INGEST
from recrawl.words import counted


class _MendedError(Exception):
    """A forgotten file has proved to be a new one, once its rows had gone by."""


class UnreadInputError(TransientError):
    """An input could not be read just now. The others were taken in."""

    def __init__(self, intake: Intake) -> None:
        super().__init__(str(intake.passing_fault))
        self.intake = intake


def ingest(
    home: Home,
    paths: Sequence[str | Path],
    table: Table = "fetches",
    runner: Runner | None = None,
    *,
    nightly: bool = False,
    source: str | None = None,
    seen_at: datetime | None = None,
) -> Intake:
    """Take in every usable file as one commit.

    `nightly` is for the paths in the settings: they are relative to the home, and name no forgotten file.
    `source` and `seen_at` are for saved sitemaps, feeds and listings.
    """
    runner = runner or Runner(home.settings.compute)
    with _taking(home, runner, nightly) as taker:
        files, live = taker.find(paths)
        saved = [file for file in files if table == "signals" and signals.is_saved_source(file)]
        if (source or seen_at) and (files or live) and not saved:
            raise RecrawlError(
                "--source and --seen-at are for saved sitemaps, feeds and listings, with --table signals"
            )
        if table == "fetches" and runner.has_workers:
            files = taker.hand_out(files, runner)
        for number, (file, name) in enumerate(zip(files, short_names(files), strict=True), 1):
            runner.tell(f"read {name} ({number} of {len(files)})")
            if file not in saved:
                taker.take_file(file, table)
        for each in live:
            runner.tell(f"read {each.name}")
            taker.take_live(each, table)
        taker.take_saved(saved, source, seen_at)
    if taker.intake.passing_fault:  # the other inputs are in, so trying again costs little
        raise UnreadInputError(taker.intake)
    return taker.intake


def ingest_batches(
    home: Home, name: str, batches: Iterable[Batch], runner: Runner | None = None, table: Table = "fetches"
) -> Intake:
    """Take in rows that come from no file, as one commit."""
    with _taking(home, runner or Runner(home.settings.compute), nightly=False) as taker:
        taker.named.add(name)
        taker.store(taker.entry(name, table), batches)
    return taker.intake


@contextmanager
def _taking(home: Home, runner: Runner, nightly: bool) -> Iterator["_Taker"]:
    with home.lock():
        mend(home, runner)
        with home.changing() as change, pool(threads(runner.compute)) as writers:
            taker = _Taker(home, change, Writer(change, writers, threads(runner.compute)), nightly)
            yield taker
            taker.finish(runner)
            # A path that was mistyped is no finding about the crawl.
            found = [each for each in taker.intake.checks if nightly or each.subject or each.severity == "error"]
            check_log.note(change, found, mended=taker.tried)
        retention.expire(home, runner)
        compaction.compact(home)


def _is_large_object(file: LogFile) -> bool:
    """Small logs are quicker read together, and a worker may not see this machine's disk."""
    return isinstance(file.place, Remote) and file.size > SMALL_BYTES


def _is_named(found: str, path: str) -> bool:
    """Whether a path is that of the one file or table that it led to, and not a folder or a glob that holds it."""
    if database_at(path, Path.cwd()):
        return True
    return locate(path).resolve() == locate(found).resolve()


class _Taker:
    """Adds files to one change."""

    def __init__(self, home: Home, change: Change, writer: Writer, nightly: bool) -> None:
        self.home, self.change, self.writer, self.nightly = home, change, writer, nightly
        self.register = Register(change.manifest.ingests)
        self.first_number = self.register.next_number
        self.small = Bundler(self._store_alone, self._store_bundle)
        self.intake, self.identify = Intake(), Identifier()
        self.tried: list[str] = []
        self.named: set[str] = set()  # by the user, one by one
        self.forgotten: list[str] = []

    def find(self, paths: Sequence[str | Path]) -> tuple[list[LogFile], list[LiveTable]]:
        found: dict[str, LogFile] = {}
        live: dict[str, LiveTable] = {}
        for path in map(str, paths):
            with self._noting_failure(None):
                files, tables, refusals = (
                    find(revealed(path, "ingest"), self.home.root) if self.nightly else find(path, Path.cwd())
                )
                found |= {file.name: file for file in files if len(files) == 1 or not self.home.owns(file.place)}
                live |= {each.name: each for each in tables}
                for refusal in refusals:
                    self.intake.fail(refusal)
                names = [each.name for each in files] + [each.name for each in tables]
                if not self.nightly and len(names) == 1 and _is_named(names[0], path):
                    self.named.add(names[0])
        self.tried += [*found, *live]
        return list(found.values()), list(live.values())

    def entry(self, name: str, table: Table, stamp: str | None = None) -> Ingested:
        number = self.register.next_number
        return Ingested(number=number, name=name, table=table, stamp=stamp, ingested_at=datetime.now(UTC))

    def take_file(self, file: LogFile, table: Table) -> None:
        versions = self.register.versions(file.name, table)
        if self.nightly and versions and versions[-1].stamp == file.stamp:
            self.intake.known_files += 1
            return
        entry = self.entry(file.name, table, file.stamp)
        with self._noting_failure(file.name), ExitStack() as copy:
            file = copy.enter_context(file.at_hand())
            entry.digest = hive.digest(file, table, self.home.settings.ingest)
            if entry.digest in self.small.waiting:
                self.small.flush()
            if not self._is_known(entry):
                if self.register.open_ends:
                    self._take_back(ends_continued(file, self.register.open_ends), file.name, table)
                is_new_log = table == "fetches" and not versions and not self.register.twins(entry)
                if is_new_log and (content := Small.of(file, self.home.settings.ingest)):
                    self.register.watch(content.open_end)
                    self.small.add(Waiting(file, entry, content), copy.pop_all())
                else:
                    self._store_version(file, entry, table)
            elif versions and versions[-1].digest == entry.digest:
                versions[-1].stamp = entry.stamp
            else:
                self.register.append(entry)

    def hand_out(self, files: list[LogFile], runner: Runner) -> list[LogFile]:
        """Have the workers read the new logs in buckets. Gives the other files: small, grown, copied or faulty."""
        theirs = [file for file in files if _is_large_object(file) and not self.register.versions(file.name, "fetches")]
        if not theirs:
            return files
        entries = [self.entry(file.name, "fetches", file.stamp) for file in theirs]
        for ahead, entry in enumerate(entries):
            entry.number += ahead
        read = partial(rows.store_log, self.home.root, self.home.settings.ingest)
        jobs = [partial(read, self._gate([entry]), file, entry) for file, entry in zip(theirs, entries, strict=True)]
        done = {file: result for file, result in zip(theirs, runner.over("read", jobs, "logs"), strict=True) if result}
        for result in done.values():
            self.register.watch(result.entry.open_end)
        ends = dict(self.register.open_ends)
        compare = [partial(ends_continued, file, ends) for file in done]
        cuts = runner.over("compare ends", compare, "logs") if ends else [[] for _ in done]
        taken = set()
        for (file, (entry, parts, newest, gate)), cut in zip(done.items(), cuts, strict=True):
            if not self.register.twins(entry):
                self._take_back(cut, file.name, "fetches")
                self._enter([entry], [newest], gate)
                self.change.enter(parts)
                taken.add(file)
        return [file for file in files if file not in taken]

    def take_live(self, live: LiveTable, table: Table) -> None:
        """The stamp of a table's latest entry is the mark up to which it was read."""
        versions, settings = self.register.versions(live.name, table), self.home.settings.ingest
        again = live.name in self.named and any(each.forgotten for each in versions)
        mark, wrong = versions[-1].stamp if versions and not again else None, None
        with self._noting_failure(live.name, named=False), live.news(mark, table, settings) as news:
            if news.mark == mark:
                self.intake.known_files += 1
                return
            batches = read_news(news, table, settings, self.identify, first=not versions)
            pages = KnownPages(self.change.parts, [each.number for each in versions])
            entry = self.entry(live.name, table, news.mark)
            gate = self.store(entry, pages.new(batches) if versions and table == "pages" else batches, versions)
            wrong = pages.deleted() if table == "pages" and news.whole else gate.known.corrected(True, news.whole)
        # Outside the above, so that a failure here undoes the commit, and the mark with it.
        if wrong is not None:
            self._replace(wrong, versions, live.name)
            for each in versions:
                each.stamp = None

    def take_saved(self, files: list[LogFile], source: str | None, seen_at: datetime | None) -> None:
        """Saved pages of a source are one read. The same content at another time is a new read, so no digest helps."""
        entries = [self.entry(file.name, "signals", file.stamp) for file in files]
        taken = {(each.name, each.stamp): each for each in self.register.entries}
        earlier = [taken.get((entry.name, entry.stamp)) for entry in entries]
        if self.nightly and all(earlier):
            self.intake.known_files += len(files)
            return
        barred = {each.name for each in earlier if each and each.forgotten} - self.named
        self.forgotten += sorted(barred)
        if files := [file for file in files if file.name not in barred]:
            with self._noting_failure(files[0].name):
                first, *others = (entry for entry in entries if entry.name not in barred)
                self.store(first, signals.saved_batches(self.home, files, source, seen_at))
                for entry in others:
                    self.register.append(entry)
                self.intake.files += len(others)

    def store(self, entry: Ingested, batches: Iterable[Batch], versions: Sequence[Ingested] = ()) -> Gate:
        """Write the batches. The change gets them only once all are written."""
        entry.number, gate = self.register.next_number, self._gate([entry], versions)
        with self.writer.all_or_none() as write:
            thinned = signals.thin_batches(self.home, gate.screen(batches))
            newest, unchanged = rows.store(entry, thinned, gate, write)
            if entry.digest and gate.is_mended():
                raise _MendedError
        self.intake.rows += unchanged
        self.intake.repeats += unchanged
        self._enter([entry], [newest], gate)
        if entry.name in self.named:
            for each in (*versions, *(self.register.twins(entry) if entry.digest else ())):
                each.forgotten = []
        if entry.table == "signals":
            self._settle()  # the next file is thinned against this one
        return gate

    def finish(self, runner: Runner) -> None:
        self.small.flush()
        self._settle()
        if self.forgotten and not self.nightly:
            files = f"{self.forgotten[0]}{' and others' if self.forgotten[1:] else ''}"
            self.intake.warn(f"{files}: left out rows that had been forgotten: {BRING_BACK}", self.forgotten[0])
        if not (self.change.new or self.change.edited):
            return
        edited, new = bool(self.change.edited), self.change.parts.only(self.change.new).count("fetches")
        update(self.change, runner)
        if new:
            repeats = self.change.parts.scan("repeats").filter(self.first_number <= INGEST)
            self.intake.repeats += repeats.select(pl.col("row_id").n_unique()).collect().item()
        if edited:
            addresses.prune(self.change)

    def _gate(self, entries: list[Ingested], versions: Sequence[Ingested] = ()) -> Gate:
        named = all(entry.name in self.named for entry in entries)
        return Gate(self.change.parts, self.home.settings, list(versions), named)

    def _enter(self, entries: list[Ingested], times: list[datetime], gate: Gate) -> None:
        for entry, newest in zip(entries, times, strict=True):
            self.register.append(entry)
            self.intake.count(entry, newest)
        gate.close(self.change, entries, self.intake)

    def _settle(self) -> None:
        self.change.enter(self.writer.written())

    @contextmanager
    def _noting_failure(self, name: str | None, named: bool = True) -> Iterator[None]:
        """With no name, it is a path that failed, which may only have been mistyped."""
        try:
            yield
        except RecrawlError as error:
            message = str(error) if named else f"{name}: {str(error).removeprefix(f'{name}: ')}"
            self.intake.fail(message, name, "error" if name else "warning")
            if isinstance(error, TransientError):
                self.intake.passing_fault = message

    def _is_known(self, entry: Ingested) -> bool:
        twins = self.register.twins(entry)
        if twins and entry.table == "pages" and not any(each.forgotten for each in twins):
            # The latest word wins, so an older file that is given again counts again.
            earlier = self.register.versions(entry.name, "pages") if self.nightly else self.register.entries
            known = [each.digest for each in earlier if each.table == "pages"][-1:] == [entry.digest]
        else:
            forgotten = any(each.forgotten for twin in twins for each in self.register.versions(twin.name, entry.table))
            known = bool(twins) and not (forgotten and entry.name in self.named)
            self.forgotten += [entry.name] * (known and forgotten)
        self.intake.known_files += known
        return known

    def _take_back(self, cut: list[tuple[int, int]], name: str, table: Table) -> None:
        if cut:
            self.small.flush()
            self._settle()
            cut_lines.take_back(self.change, cut, name, table)

    def _replace(self, row_ids: pl.Series, versions: list[Ingested], name: str) -> None:
        if len(row_ids):
            self._settle()
            numbers = [each.number for each in versions]
            remove(self.change, versions[0].table, numbers, pl.col("row_id").is_in(row_ids.implode()))
            self.intake.warn(f"{name}: took back {counted(len(row_ids), 'row')} that it has since changed", name)

    def _store_alone(self, file: LogFile, entry: Ingested) -> None:
        with self._noting_failure(file.name):
            self._store_version(file, entry, "fetches")

    def _store_bundle(self, bundle: Bundle, entries: list[Ingested]) -> None:
        for number, entry in enumerate(entries, self.register.next_number):
            entry.number = number
        gate = self._gate(entries)
        self._enter(entries, rows.store_bundle(bundle, entries, gate, self.writer.write), gate)

    def _store_version(self, file: LogFile, entry: Ingested, table: Table) -> None:
        """A log that grows is read again each night, and only its new rows are stored."""
        versions, blank = self.register.versions(file.name, table), entry.model_copy()
        batches = read_table(file, table, self.home.settings.ingest, self.identify, partial(setattr, entry, "open_end"))
        try:
            self._replace(self.store(entry, batches, versions).known.corrected(False, True), versions, file.name)
        except _MendedError:
            unbar(self.change, pl.col("origin").is_in([each.number for each in versions]))
            self._store_version(file, blank, table)
