"""A file of lines that grows, and is now and then replaced by a shorter one."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from threading import Lock, Thread
from uuid import uuid4

from recrawl.errors import RecrawlError, writing
from recrawl.storage.places import Place, remove, save
from recrawl.storage.remote import Remote

SEND_SECONDS = 2.0


def lines_at(place: Place) -> "DiskLines | BucketLines":
    return BucketLines(place) if isinstance(place, Remote) else DiskLines(place)


class DiskLines:
    def __init__(self, path: Path) -> None:
        self._path = path

    def append(self, line: bytes) -> None:
        # The newline comes first, so that a line torn by a kill or a full disk cannot spoil the next.
        with writing(self._path), self._path.open("ab") as file:
            file.write(b"\n" + line)

    def read(self) -> Iterator[bytes]:
        with self._path.open("rb") as file:
            yield from file

    def replace(self, line: bytes) -> None:
        save(self._path, line)


class BucketLines:
    """An object cannot grow, so lines go into further ones beside it. A kill loses those of the last `SEND_SECONDS`."""

    def __init__(self, file: Remote) -> None:
        self._file, self._folder = file, file.with_suffix("")
        self._waiting: list[bytes] = []
        self._sending = Lock()
        self._pieces: list[Remote] = []
        self._sender: Thread | None = None

    def append(self, line: bytes) -> None:
        self._waiting.append(line)
        if not (self._sender and self._sender.is_alive()):
            self._sender = Thread(target=self._keep_sending, daemon=True)
            self._sender.start()

    def read(self) -> Iterator[bytes]:
        self._send()
        first, _, replaced = self._file.read_bytes().partition(b"\n")
        yield first
        self._pieces = sorted(self._folder.listing())
        for piece in self._pieces:
            if piece.name.encode() not in replaced:
                yield from piece.read_bytes().splitlines()

    def replace(self, line: bytes) -> None:
        """Replace the lines that were last read with this one.

        The file lists the objects that it replaces, so they are skipped if a kill leaves some undeleted.
        """
        self._file.write_bytes(line + b"\n" + json.dumps([piece.name for piece in self._pieces]).encode())
        remove(self._pieces)

    def _keep_sending(self) -> None:
        while self._waiting:
            time.sleep(SEND_SECONDS)
            with suppress(RecrawlError):  # the lines wait on, and `read` raises if the fault lasts
                self._send()

    def _send(self) -> None:
        with self._sending:
            if lines := self._waiting[:]:
                (self._folder / f"{time.time_ns()}-{uuid4().hex[:8]}.jsonl").write_bytes(b"\n".join(lines))
                del self._waiting[: len(lines)]
