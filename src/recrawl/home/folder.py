"""A home: opening it, locking it, and changing it whole or not at all."""

import os
import shutil
import socket
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import filelock
import polars as pl

from recrawl.errors import RecrawlError, TransientError, writing
from recrawl.home import catalog, losses
from recrawl.home.manifest import Manifest
from recrawl.home.parts import EMPTY, NAME, RECORD, SCHEMAS, Part, Parts, folder, write_part, write_whole
from recrawl.home.upgrade import upgrade
from recrawl.settings import load_settings

SETTINGS_FILE = "recrawl.toml"


class Change:
    """A manifest in the making. Nothing of it shows until it is committed."""

    def __init__(self, root: Path, manifest: Manifest) -> None:
        self.root, self.manifest = root, manifest

    @property
    def parts(self) -> Parts:
        return Parts(self.root, tuple(self.manifest.parts))

    def add(self, table: str, rows: pl.DataFrame) -> None:
        if not rows.is_empty():
            self.manifest.parts.append(write_part(self.root, table, rows))

    def swap(self, old: Iterable[Part], new: Iterable[Part] = ()) -> None:
        names = {part.name for part in old}
        self.manifest.parts = [*(part for part in self.manifest.parts if part.name not in names), *new]

    def replace(self, table: str, rows: pl.DataFrame) -> None:
        self.swap(self.parts.of(table))
        self.add(table, rows)


class Home:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.settings = load_settings(root / SETTINGS_FILE)
        self.plans, self.scratch = root / "plans", root / "derived" / "scratch"
        self.latest_plan = self.plans / "latest.parquet"
        self._manifest = root / "record" / "manifest.json"
        self._lock = filelock.FileLock(root / "record" / "lock", timeout=0, thread_local=False)
        self._change: Change | None = None

    @classmethod
    def open(cls, path: Path | str, create: bool = False) -> "Home":
        root = Path(path).expanduser().resolve()
        if root.is_file():
            raise RecrawlError(f"{root} is a file, and a home is a folder")
        home = cls(root)
        if home._manifest.exists():
            return home
        if any(NAME.fullmatch(file.name) for file in (root / "record").glob("*/*")):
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

    def lost(self) -> list[losses.Loss]:
        """The files that have gone, or been written over, since the last commit. Quick enough for every command."""
        manifest = self.manifest
        return losses.find(Parts(self.root, tuple(manifest.parts)), manifest.committed_at)

    def owns(self, path: Path) -> bool:
        """Whether a file is one that the home itself wrote."""
        folders = ("record", "derived", "plans", "cache", "fetching", "bodies")
        return any(path.is_relative_to(self.root / name) for name in folders)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Be the one writer. The lock may be taken again by its holder, and goes with a process that dies."""
        holder = self._manifest.with_name("lock-holder")
        holder.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            who = holder.read_text(encoding="utf-8") if holder.exists() else "another process"
            raise TransientError(f"{self.root} is locked by {who}") from None
        try:
            if self._lock.lock_counter == 1:
                self._tidy()
                command = " ".join([Path(sys.argv[0]).name, *sys.argv[1:2]])
                who = f"process {os.getpid()} on {socket.gethostname()} ({command})"
                with writing(holder):
                    holder.write_text(f"{who}, since {datetime.now(UTC):%F %T} UTC", encoding="utf-8")
            yield
        finally:
            self._lock.release()

    @contextmanager
    def changing(self, repairing: bool = False) -> Iterator[Change]:
        """Commit what the block does to the change, unless it raises. Only a repair may build on a broken record."""
        with self.lock(), writing(self.root):
            before = self.manifest
            if not repairing:
                found = self.lost()
                losses.refuse([loss for loss in found if loss.part.table in RECORD])
                for loss in found:
                    loss.path.unlink(missing_ok=True)  # once older than the commit, it would pass for whole
            change = self._change = Change(self.root, before.model_copy(deep=True))
            try:
                if not repairing:
                    upgrade(self.root, change.manifest, self.settings.ingest)
                yield change
                if change.manifest != before:
                    change.manifest.previous = [part.name for part in before.parts]
                    now = change.manifest.committed_at = datetime.now(UTC)
                    dropped = set(change.manifest.previous) - {part.name for part in change.manifest.parts}
                    change.manifest.retired = before.lately_retired() | dict.fromkeys(sorted(dropped), now)
                    change.manifest.write(self._manifest)
            except BaseException:
                self._sweep()  # so that a full disk has its room back
                raise
            finally:
                self._change = None
                shutil.rmtree(self.scratch, ignore_errors=True)

    def _tidy(self) -> None:
        """Make what a new or damaged home lacks, and clear away what earlier writers left."""
        if self._manifest.exists():
            self._sweep()
        self.plans.mkdir(exist_ok=True)
        for table, schema in SCHEMAS.items():
            empty = folder(self.root, table) / EMPTY
            empty.parent.mkdir(parents=True, exist_ok=True)
            _ensure(empty, catalog.empty_file(schema))
        _ensure(self.root / "views.sql", catalog.script(self.root, self.settings.costs, "following").encode())
        if not self._manifest.exists():
            Manifest().write(self._manifest)

    def _sweep(self) -> None:
        """Delete the files that no commit holds, and that no query under way can still be reading."""
        manifest = self.manifest
        held = {*(part.name for part in manifest.parts), *manifest.lately_retired()}
        tables = (*self.root.glob("record/*/"), *self.root.glob("derived/*/"))
        for directory in (self.plans, self._manifest.parent, *tables):
            for file in directory.glob("*"):
                if file.match(".*.partial") or (NAME.fullmatch(file.name) and file.name not in held):
                    file.unlink()


def _ensure(path: Path, content: bytes) -> None:
    if not path.exists() or path.read_bytes() != content:
        write_whole(path, lambda to: to.write_bytes(content))
