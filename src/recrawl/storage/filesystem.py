"""A bucket as DuckDB reads it, with no extension to download."""

from datetime import UTC, datetime
from typing import Any, BinaryIO

from fsspec import AbstractFileSystem

from recrawl.storage.places import Place, listing, locate
from recrawl.storage.remote import Remote, Status


class BucketFiles(AbstractFileSystem):  # type: ignore[misc]
    """Read-only. obstore has such a class too, but it would know neither the credentials nor which faults pass."""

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

    def _open(self, path: str, mode: str = "rb", **_: Any) -> BinaryIO:
        if mode != "rb":
            raise PermissionError(f"{self._place(path)}: a query cannot write to a bucket")
        return self._place(path).open(buffering=0)  # DuckDB asks for just the ranges that it needs

    def _place(self, path: str) -> Remote:
        place = locate(f"{self.protocol}://{self._strip_protocol(path)}")
        assert isinstance(place, Remote)
        return place


def _described(file: Place, status: Status) -> dict[str, Any]:
    return {"name": str(file).partition("://")[2], "size": status.st_size, "type": "file"}
