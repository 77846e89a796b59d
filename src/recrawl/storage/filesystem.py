"""A bucket as DuckDB reads it, with no extension to download."""

import os
from datetime import UTC, datetime
from threading import get_ident
from typing import Any

from fsspec import AbstractFileSystem

from recrawl.storage.places import Place, listing, locate
from recrawl.storage.remote import Reader, Remote, Status


class BucketFiles(AbstractFileSystem):  # type: ignore[misc]
    """A read-only file system over a bucket. obstore's own would lack our credentials and our handling of errors."""

    cachable = False

    def __init__(self, scheme: str = "s3") -> None:
        super().__init__()
        self.protocol = scheme

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path.rpartition("://")[2].rstrip("/")

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return _described(file := self._place(path), file.stat())

    def find(self, path: str, *_: Any, detail: bool = False, **__: Any) -> Any:
        described = (_described(*each) for each in listing(self._place(path)).items())
        found = {each["name"]: each for each in described}
        return found if detail else sorted(found)

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(self._place(path).stat().st_mtime, UTC)

    def _open(self, path: str, mode: str = "rb", **_: Any) -> Reader:
        if mode != "rb":
            raise PermissionError(f"{self._place(path)}: a query cannot write to a bucket")
        return (_SharedReader if path.endswith(".parquet") else Reader)(self._place(path))

    def _place(self, path: str) -> Remote:
        place = locate(f"{self.protocol}://{self._strip_protocol(path)}")
        assert isinstance(place, Remote)
        return place


class _SharedReader(Reader):
    """DuckDB's threads each seek and then read in one open Parquet file, so each needs a position of its own."""

    def __init__(self, file: Remote) -> None:
        super().__init__(file)
        self._positions: dict[int, int] = {}

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        at = self._positions[get_ident()] = offset + (0, self._positions.get(get_ident(), 0), self._size)[whence]
        return at

    def _next(self, size: int) -> memoryview:
        data = self.read_at(self.tell(), size)
        self.seek(len(data), os.SEEK_CUR)
        return data


def _described(file: Place, status: Status) -> dict[str, Any]:
    return {"name": str(file).partition("://")[2], "size": status.st_size, "type": "file"}
