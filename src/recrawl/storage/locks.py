"""Locks that do not outlive their holder: the system's on a disk, and a lease in a bucket."""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from threading import Event, Lock, Thread
from types import TracebackType
from uuid import uuid4

import filelock

from recrawl.errors import RecrawlError, TransientError
from recrawl.storage.places import Place
from recrawl.storage.remote import OvertakenError, Remote, Version

LEASE_SECONDS = 30.0
_RENEWALS_A_LEASE = 6


class HeldError(TransientError):
    """Another process has the lock."""


@contextmanager
def locked(place: Place, refusal: str) -> Iterator["DiskLock | Lease"]:
    """Hold the lock. If another process has it, raise `HeldError` at once, with `refusal` and the holder's name."""
    lock = Lease(place) if isinstance(place, Remote) else DiskLock(place)
    with ExitStack() as held:
        try:
            held.enter_context(lock)
        except HeldError as holder:
            raise HeldError(f"{refusal} {holder}") from None
        yield lock


class DiskLock:
    def __init__(self, path: Path) -> None:
        self._holder = path.with_name(f"{path.name}-holder")
        self._lock = filelock.FileLock(path, timeout=0, thread_local=False)

    def __enter__(self) -> None:
        self._holder.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise HeldError(self._holder.read_text("utf-8") if self._holder.exists() else "another process") from None
        with suppress(OSError):  # a full disk must not stop the sweep that frees it
            self._holder.write_text(_this_process(), encoding="utf-8")

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self._lock.release()

    def confirm(self) -> None:
        """Nothing to check: a process keeps a file lock for as long as it lives."""


class Lease:
    """A lock in a bucket: an object that its holder keeps rewriting. After `LEASE_SECONDS` idle, anyone may take it."""

    def __init__(self, file: Remote) -> None:
        self._file, self._writing = file, Lock()
        self._version: Version | None = None

    def __enter__(self) -> None:
        self._who, self._sent, self._done = _this_process(), set[bytes](), Event()
        try:
            content, self._version = self._file.read_versioned()
        except FileNotFoundError:
            content, self._version = b"", None
        if (holder := content.decode(errors="replace").partition("\n")[2]) and self._age() < LEASE_SECONDS:
            raise HeldError(f"{holder}; should that have died, the lock lapses within {LEASE_SECONDS:.0f} seconds")
        try:
            self._write(self._who)
        except OvertakenError:
            raise HeldError("another process") from None
        self._check_server()
        Thread(target=self._keep, args=[self._done], daemon=True).start()

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self._done.set()
        with suppress(OvertakenError, RecrawlError):  # it will lapse
            self._write("")  # since a delete cannot be made conditional

    def confirm(self) -> None:
        """Raises unless the lease has been this process's all along."""
        try:
            self._write(self._who)
        except OvertakenError:
            raise TransientError(f"{self._file} lapsed, and another process took it: this one has stopped") from None

    def _keep(self, done: Event) -> None:
        while not done.wait(LEASE_SECONDS / _RENEWALS_A_LEASE):
            with suppress(RecrawlError):  # the holder is told when it next confirms
                self.confirm()

    def _write(self, who: str) -> None:
        with self._writing:
            if who and self._done.is_set():
                raise OvertakenError
            self._sent.add(content := f"{uuid4().hex}\n{who}".encode())
            try:
                self._version = self._file.write_if(content, self._version)
            except OvertakenError:
                found, version = self._file.read_versioned()
                if found not in self._sent:
                    raise
                self._version = self._file.write_if(content, version)  # a renewal that seemed to fail had not

    def _age(self) -> float:
        """Seconds since the lease was renewed, by the bucket's clock, since two machines' clocks may differ."""
        clock = self._file.with_name(f"{self._file.name}-clock")
        clock.write_bytes(b"")
        return clock.stat().st_mtime - self._file.stat().st_mtime

    def _check_server(self) -> None:
        with suppress(OvertakenError):
            self._file.write_if(uuid4().hex.encode(), None)
            raise RecrawlError(f"{self._file}: this server ignores conditional writes, which a home needs")


def _this_process() -> str:
    command = " ".join([Path(sys.argv[0]).name, *sys.argv[1:2]])
    return f"process {os.getpid()} on {socket.gethostname()} ({command}), since {datetime.now(UTC):%F %T} UTC"
