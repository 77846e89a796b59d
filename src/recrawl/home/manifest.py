"""The manifest: the one file that says what a home holds. Replacing it commits a change."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pydantic import BaseModel

from recrawl.errors import RecrawlError
from recrawl.home.parts import Part, write_whole
from recrawl.readers.endings import OpenEnd

FORMAT = 2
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
    forgotten: list[Span] = []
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
    last_plan: dict[str, str] = {}

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        try:
            fields = json.loads(path.read_bytes())
            if fields["format"] <= FORMAT:
                return cls.model_validate(fields)
        except (ValueError, KeyError, TypeError):
            raise RecrawlError(f"{path} is damaged: restore it from a backup") from None
        raise RecrawlError(f"{path}: this home has format {fields['format']}, which needs a newer recrawl")

    def lately_retired(self) -> dict[str, datetime]:
        return {name: at for name, at in self.retired.items() if datetime.now(UTC) - at < LONGEST_QUERY}

    def write(self, path: Path) -> None:
        write_whole(path, lambda to: to.write_text(self.model_dump_json(), encoding="utf-8"))
