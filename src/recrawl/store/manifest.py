"""The manifest: the one file that says what a home holds. Replacing it commits a change."""

import json
from datetime import UTC, date, datetime, timedelta
from uuid import uuid4

from pydantic import BaseModel, PrivateAttr

from recrawl.errors import RecrawlError, TransientError
from recrawl.readers.endings import OpenEnd
from recrawl.storage.places import Place, write_whole
from recrawl.storage.remote import OvertakenError, Remote, Version
from recrawl.store import restores
from recrawl.store.parts import Keys, Part
from recrawl.transforms.history.urls import shard_range

FORMAT = 3
LONGEST_QUERY = timedelta(minutes=10)
Span = tuple[datetime | None, datetime | None]


class Ingested(BaseModel):
    """A file, poll or fetch that was taken in."""

    number: int
    name: str
    table: str
    ingested_at: datetime
    stamp: str | None = None
    digest: str | None = None
    rows: int = 0
    rejected: int = 0
    forgotten: list[Span] = []  # if any of its rows were; a span with ends keeps later rows of that time out
    dropped: dict[date, int] = {}  # on a log's first ingest: a checksum of each day of it that retention dropped
    open_end: OpenEnd | None = None


class Manifest(BaseModel):
    format: int = FORMAT
    committed_at: datetime = datetime.fromtimestamp(0, UTC)
    parts: list[Part] = []
    # The files before this commit, for a query that began before it.
    previous: list[str] = []
    # When each lately replaced file was let go. It stays on disk for a while, for the same reason.
    retired: dict[str, datetime] = {}
    ingests: list[Ingested] = []
    state_version: str = ""
    shards: int = 1
    last_seq: int = 0  # the highest that the feed has ever had
    fed_until: datetime | None = None  # the newest fetch that the feed covers, unless it has yet to be checked whole
    judged_at: datetime | None = None  # the time of the verdicts
    judgements: int = 0  # how often the feed was added to
    last_plan: dict[str, str] = {}
    ran_at: datetime | None = None  # by the clock, when a plan was last published
    nonce: str = ""  # no two writes are alike, since a bucket tells versions apart by their content
    _version: Version | None = PrivateAttr(None)  # of the object that this was read from

    @classmethod
    def read(cls, path: Place) -> "Manifest":
        content, version = path.read_versioned() if isinstance(path, Remote) else (path.read_bytes(), None)
        try:
            fields = json.loads(content)
            if fields["format"] <= FORMAT:
                manifest = cls.model_validate(fields)
                manifest._version = version
                return manifest
        except (ValueError, KeyError, TypeError):
            raise RecrawlError(f"{path} is damaged: restore it from a backup") from None
        raise RecrawlError(f"{path}: this home has format {fields['format']}, which needs a newer recrawl")

    @property
    def shard_keys(self) -> list[Keys]:
        return [shard_range(number, self.shards) for number in range(self.shards)]

    def draft(self) -> "Manifest":
        """A copy to change. Parts are frozen, and too many to copy."""
        copy = self.model_copy(update={"parts": []}).model_copy(deep=True)
        copy.parts = list(self.parts)
        return copy

    def lately_retired(self) -> dict[str, datetime]:
        return {name: at for name, at in self.retired.items() if datetime.now(UTC) - at < LONGEST_QUERY}

    def write(self, path: Place) -> None:
        """In a bucket, only over the manifest that this one was read from. On a disk, the lock sees to that."""
        self.nonce = uuid4().hex
        content = self.model_dump_json().encode()
        if isinstance(path, Remote):
            try:
                self._version = path.write_if(content, self._version)
            except OvertakenError:
                raise TransientError(f"another writer changed {path} first, so this change was not made") from None
        else:
            write_whole(path, lambda to: to.write_bytes(content))
        restores.note_written(path)
