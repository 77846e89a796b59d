"""A home: opening it, locking it, and changing it whole or not at all."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from recrawl.errors import RecrawlError, writing
from recrawl.settings import Settings, load_settings
from recrawl.storage.cache import Cache, cache_for
from recrawl.storage.faults import reaching
from recrawl.storage.locks import DiskLock, Lease, locked
from recrawl.storage.places import DRAFT, Place, listing, locate, remove, remove_folder, write_whole
from recrawl.storage.remote import Remote, Status
from recrawl.store import catalog, damage, restores
from recrawl.store.manifest import FORMAT, Manifest
from recrawl.store.parts import EMPTY, NAME, Part, Parts, folder, write_part
from recrawl.store.tables import RECORD, SCHEMAS
from recrawl.transforms import billing
from recrawl.transforms.history.state import STATE_VERSION

if TYPE_CHECKING:
    from recrawl.web.robots import Robots

SETTINGS_FILE = "recrawl.toml"


def state_version(settings: Settings) -> str:
    """What the state depends on beside the record: this release, and the settings that price and judge fetches."""
    judging = {"soft_404", "complete_runs"}
    hosts = {name: host for name, host in settings.hosts.items() if judging & host.model_fields_set}
    said = {name: host.model_dump(include=judging, exclude_unset=True) for name, host in hosts.items()}
    stating = {"match", "exclude", "ignore_parameters", "keep_parameters"}
    rules = [rule.model_dump(include=stating) for rule in settings.rules if len(stating & rule.model_fields_set) > 1]
    terms = repr((billing.prices(settings), settings.cycle, settings.ingest.variants_within, said, rules))
    return f"{STATE_VERSION}-{zlib.crc32(terms.encode()):x}"


class Change:
    """A manifest in the making. Nothing of it shows until it is committed."""

    def __init__(self, root: Place, manifest: Manifest, settings: Settings) -> None:
        self.root, self.manifest, self.settings = root, manifest, settings
        self.abandoned = False  # for work that only looks
        self.caught_up()

    def caught_up(self) -> None:
        """The state covers the record. From here on, the change notes what it has yet to learn."""
        self.folded = self.parts
        self.new: list[Part] = []
        self.edited: list[pl.Series] = []  # the keys of the rows that were removed, for each removal

    @property
    def parts(self) -> Parts:
        return Parts(self.root, tuple(self.manifest.parts))

    @property
    def edited_keys(self) -> pl.Series:
        return pl.concat([pl.Series("key", [], pl.UInt64), *self.edited]).unique()

    def add(self, table: str, rows: pl.DataFrame) -> None:
        if not rows.is_empty():
            self.enter([write_part(self.root, table, rows)])

    def enter(self, parts: Sequence[Part]) -> None:
        self.manifest.parts += parts
        self.new += parts

    def swap(self, old: Iterable[Part], new: Iterable[Part] = ()) -> None:
        names = {part.name for part in old}
        self.manifest.parts = [*(part for part in self.manifest.parts if part.name not in names), *new]

    def replace(self, table: str, rows: pl.DataFrame) -> None:
        self.swap(self.parts.of(table))
        self.add(table, rows)

    def put(self, table: str, rows: pl.DataFrame) -> None:
        """As `replace`, for rows that are no news to the state."""
        self.swap(self.parts.of(table), [write_part(self.root, table, rows)] if rows.height else [])

    def rewrite(self, part: Part, rows: pl.DataFrame) -> None:
        """Put other rows in the place of a part's."""
        damage.refuse(damage.find(self.parts.only([part])))  # or damage would get a new checksum
        written = [write_part(self.root, part.table, rows)] if rows.height else []
        if part.table == "planned":  # its times are those of its cycle
            written = [each.model_copy(update={"first_at": part.first_at, "last_at": part.last_at}) for each in written]
        for parts in (self.manifest.parts, self.new):
            if part in parts:
                place = parts.index(part)
                parts[place : place + 1] = written


class Home:
    def __init__(self, root: Place) -> None:
        self.root = root
        self.settings = load_settings(root / SETTINGS_FILE)
        self.plans, self.scratch = root / "plans", root / "derived" / "scratch"
        self.latest_plan = self.plans / "latest.parquet"
        self.robots: dict[str, Robots] = {}  # by origin, for a run's poll and the fetches after it
        self._manifest = root / "record" / "manifest.json"
        self._lock: DiskLock | Lease | None = None
        self._cache: Cache | None = None  # lasts as long as the lock
        self._change: Change | None = None

    @classmethod
    def open(cls, path: Place | str, create: bool = False, drop_lost: bool = False) -> "Home":
        """A home of an earlier format is migrated, if need be without its lost files."""
        root = locate(path).resolve()
        if root.is_file():
            raise RecrawlError(f"{root} is a file, and a home is a folder")
        home = cls(root)
        if home._manifest.exists():
            if home.manifest.format < FORMAT:
                from recrawl.store.migration import migrate

                with home.changing(repairing=True) as change:
                    migrate(change.root, change.manifest, change.settings, drop_lost)
                home.erase_retired()  # they may hold secrets
            return home
        if any(NAME.fullmatch(file.name) for file in listing(root / "record")):
            raise RecrawlError(f"{home._manifest} is missing: restore it from a backup")
        if not create and not (root / SETTINGS_FILE).exists():
            raise RecrawlError(f"{root} is not a home: make one with `recrawl ingest`, or name one with --home")
        with home.lock():
            return home

    @property
    def manifest(self) -> Manifest:
        return Manifest.read(self._manifest)

    @property
    def parts(self) -> Parts:
        """The committed files or, for the writer, those of the change that it is making."""
        return self._change.parts if self._change else Parts(self.root, tuple(self.manifest.parts))

    def scan(self, table: str) -> pl.LazyFrame:
        return self.parts.scan(table)

    def lost(self) -> list[damage.Loss]:
        """The files that have gone, or been written over, since the last commit. Quick enough for every command."""
        manifest = self.manifest
        return damage.find(Parts(self.root, tuple(manifest.parts)), manifest.committed_at)

    def owns(self, path: Place) -> bool:
        """Whether a file is one that the home itself wrote."""
        folders = ("record", "derived", "plans", "cache", "fetching", "bodies")
        place = locate(path).as_posix()
        return any(f"{place}/".startswith(f"{(self.root / name).as_posix()}/") for name in folders)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Be the one writer. The lock may be taken again by its holder, and goes with a process that dies."""
        if self._lock:
            yield
            return
        with locked(self.root / "record" / "lock", f"{self.root} is locked by") as self._lock:
            try:
                self._cache = cache_for(self.root, self.settings.compute.cache_bytes)
                with reaching(self.root):
                    self._tidy()
                    yield
            finally:
                self._lock = self._cache = None

    def confirm_lock(self) -> None:
        """Before a write that no commit guards. A process that stalls can lose the lock of a bucket."""
        assert self._lock
        self._lock.confirm()

    @contextmanager
    def changing(self, repairing: bool = False) -> Iterator[Change]:
        """Commit what the block does to the change, unless it raises. Only a repair may build on a broken record."""
        with self.lock(), writing(self.root), reaching(self.root):
            before = self.manifest
            if restores.may_be_rolled_back(before.committed_at):
                before.last_seq = max(before.last_seq, restores.unused_seq())  # kept only if there is a commit
            if not repairing:
                found = self.lost()
                damage.refuse([loss for loss in found if loss.part.table in RECORD])
                for loss in found:
                    loss.path.unlink(missing_ok=True)  # once older than the commit, it would pass for whole
            change = self._change = Change(self.root, before.draft(), self.settings)
            try:
                yield change
                if change.abandoned:
                    self._sweep()
                elif change.manifest != before:
                    change.manifest.previous = [part.name for part in before.parts]
                    now = change.manifest.committed_at = datetime.now(UTC)
                    dropped = set(change.manifest.previous) - {part.name for part in change.manifest.parts}
                    change.manifest.retired = before.lately_retired() | dict.fromkeys(sorted(dropped), now)
                    change.parts.only(set(change.manifest.parts) - set(before.parts)).make_durable()
                    self.confirm_lock()
                    change.manifest.write(self._manifest)
            except BaseException:
                with suppress(RecrawlError):
                    self._sweep()  # so that a full disk has its room back
                raise
            finally:
                self._change = None
                self._clear_scratch()

    def erase_retired(self) -> None:
        """Delete replaced files now, though a query that is under way may fail for it."""
        with self.lock():
            manifest = self.manifest
            manifest.retired, manifest.previous = {}, [part.name for part in manifest.parts]
            manifest.write(self._manifest)
            self._sweep()

    def _tidy(self) -> None:
        """Make what a new or damaged home lacks, and clear away what earlier writers left."""
        if restores.was_copied(self._manifest):
            manifest = self.manifest
            manifest.last_seq = max(manifest.last_seq, restores.unused_seq())
            manifest.write(self._manifest)
        present = self._sweep() if self._manifest.exists() else {}
        self.plans.mkdir(exist_ok=True)
        for table in SCHEMAS:
            empty, content = folder(self.root, table) / EMPTY, catalog.empty_file()
            empty.parent.mkdir(parents=True, exist_ok=True)
            if empty not in present or present[empty].st_size != len(content):
                write_whole(empty, partial(Path.write_bytes, data=content))
        views, script = self.root / "views.sql", catalog.script(self.root, "following").encode()
        if not views.exists() or views.read_bytes() != script:
            write_whole(views, partial(Path.write_bytes, data=script))
        if not self._manifest.exists():
            Manifest(state_version=state_version(self.settings)).write(self._manifest)

    def _sweep(self) -> dict[Place, Status]:
        """Delete the files that no commit holds, and that no query under way can still be reading. Gives all it saw."""
        manifest = self.manifest
        held = {*(part.name for part in manifest.parts), *manifest.lately_retired()}
        files = listing(self.root / "record") | listing(self.root / "derived")
        doomed = [file for file in files if NAME.fullmatch(file.name) and file.name not in held]
        if doomed and isinstance(self.root, Remote):
            # Neither a later holder's files, nor those that a stalled earlier one could still commit.
            self.confirm_lock()
            manifest.write(self._manifest)
        remove([*doomed, *(file for file in (*files, *listing(self.plans)) if DRAFT.fullmatch(file.name))])
        return files

    def _clear_scratch(self) -> None:
        with suppress(RecrawlError):
            if self.scratch.is_dir():
                self.confirm_lock()
                remove_folder(self.scratch)
