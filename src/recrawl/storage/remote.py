"""An object in a bucket, or a prefix of some, with the methods of `Path` that make sense there."""

import errno
import io
import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, Literal, NamedTuple

from recrawl.errors import RecrawlError, TransientError
from recrawl.storage import faults, raw_s3
from recrawl.storage.credentials import storage_options

_READ_AHEAD_BYTES = 4 << 20

Version = dict[str, str]  # what a conditional write names an object's content by


class Status(NamedTuple):
    st_size: int
    st_mtime: float


class OvertakenError(Exception):
    """Another writer came first."""


@dataclass(frozen=True, order=True)
class Remote:
    """A path in a bucket. It is not an `os.PathLike`, so no library can mistake it for a local folder named `s3:`."""

    scheme: str
    bucket: str
    key: str = ""

    def __str__(self) -> str:
        return f"{self.scheme}://{self.bucket}/{self.key}".removesuffix("/")

    as_posix = __str__

    def __truediv__(self, name: str) -> "Remote":
        return replace(self, key=posixpath.normpath(f"/{self.key}/{name}").lstrip("/"))

    @property
    def name(self) -> str:
        return posixpath.basename(self.key) or self.bucket

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.key).suffix

    @property
    def parent(self) -> "Remote":
        return self / ".."

    def with_name(self, name: str) -> "Remote":
        return self.parent / name

    def with_suffix(self, suffix: str) -> "Remote":
        return self.with_name(self.name.removesuffix(self.suffix) + suffix)

    def resolve(self) -> "Remote":
        return self

    def mkdir(self, parents: bool = False, exist_ok: bool = False) -> None:
        """A bucket has no folders to make."""

    def stat(self) -> Status:
        return _status(self._head())

    def is_file(self) -> bool:
        with suppress(FileNotFoundError):
            return bool(self.key and self.stat())
        return False

    exists = is_file

    def is_dir(self) -> bool:
        with self._request() as store:
            return bool(next(iter(store.list(self.key or None, chunk_size=1)), None))

    def iterdir(self) -> Iterator["Remote"]:
        with self._request() as store:
            found = store.list_with_delimiter(self.key or None)
        return (replace(self, key=key) for key in (*found["common_prefixes"], *(o["path"] for o in found["objects"])))

    def listing(self) -> dict["Remote", Status]:
        """Every object below this prefix."""
        from obstore.exceptions import InvalidPathError

        with self._request() as store:
            try:
                found = store.list(self.key or None, chunk_size=1000).collect()
            except InvalidPathError:
                if self.scheme != "s3":
                    raise
                every = raw_s3.objects(self.bucket, self.key and f"{self.key}/")
                found = [each for each in every if not each["path"].endswith("/")]
        return {replace(self, key=each["path"]): _status(each) for each in found}

    def read_bytes(self) -> bytes:
        return self.read_versioned()[0]

    def read_text(self, encoding: str = "utf-8") -> str:
        return self.read_bytes().decode(encoding)

    def read_versioned(self) -> tuple[bytes, Version]:
        with self._reading() as store:
            got = store.get(self.key)
            version = _version(got.meta)
            return bytes(got.bytes()), version

    def open(self, mode: Literal["rb"] = "rb") -> BinaryIO:
        return io.BufferedReader(Reader(self), _READ_AHEAD_BYTES)

    def write_bytes(self, data: bytes | Path) -> None:
        """A reader finds the old object or the new one."""
        with self._request(writing=True) as store:
            store.put(self.key, data)

    def write_if(self, data: bytes, version: Version | None) -> Version:
        """Write only if the object still has that version or, given none, does not exist.

        `data` must be unique to this write, since that is how a retry recognises its own first attempt.
        """
        from obstore.exceptions import AlreadyExistsError, PreconditionError

        with self._request(writing=True) as store, suppress(AlreadyExistsError, PreconditionError):
            return _version(store.put(self.key, data, mode=version or "create"))
        # A write whose answer was lost is sent again, and then collides with itself.
        with suppress(FileNotFoundError):
            found, version = self.read_versioned()
            if found == data:
                return version
        raise OvertakenError

    def unlink(self, missing_ok: bool = True) -> None:
        with suppress(FileNotFoundError), self._request() as store:
            store.delete(self.key)

    @property
    def _is_odd(self) -> bool:
        return self.scheme == "s3" and bool(raw_s3.ODD_KEY.search(self.key))

    def _head(self) -> Any:
        with self._reading() as store:
            return raw_s3.head(self.bucket, self.key) if self._is_odd else store.head(self.key)

    @contextmanager
    def _reading(self) -> Iterator[Any]:
        """A request that reads this object.

        Under a grant of one folder, S3 may answer 403 for a missing key. That becomes `FileNotFoundError`.
        """
        from obstore.exceptions import PermissionDeniedError

        with self._request() as store:
            try:
                yield store
            except PermissionDeniedError:
                if self.scheme == "s3" and raw_s3.lacks(self.bucket, self.key):
                    raise FileNotFoundError from None
                raise

    @contextmanager
    def _request(self, writing: bool = False) -> Iterator[Any]:
        with faults.reaching(self):
            try:
                yield _store(self.scheme, self.bucket, faults.RETRIES, **storage_options(self.scheme))
                return
            except FileNotFoundError as error:
                no_bucket = writing or "NoSuchBucket" in str(error)
        if no_bucket:
            raise RecrawlError(f"{self}: there is no bucket of that name")
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self))


class Reader(io.RawIOBase):
    """Reads ranges of an object as it was when it was opened."""

    def __init__(self, file: Remote) -> None:
        about = file._head()
        self._file, self._size, self._tag, self._at = file, about["size"], about["e_tag"], 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return bytes(self._next(self._size))

    def _next(self, size: int) -> memoryview:
        data = self.read_at(self._at, size)
        self._at += len(data)
        return data

    def read_at(self, start: int, size: int) -> memoryview:
        from obstore.exceptions import PreconditionError

        if (end := min(start + size, self._size)) <= start:
            return memoryview(b"")
        with self._file._request() as store:
            if self._file._is_odd:
                return memoryview(raw_s3.read(self._file.bucket, self._file.key, start, end, self._tag))
            try:
                got = store.get(self._file.key, options={"range": (start, end), "if_match": self._tag}).bytes()
            except PreconditionError:
                raise TransientError(f"{self._file} was replaced while it was being read") from None
        return memoryview(got)


@lru_cache(maxsize=16)
def _store(scheme: str, bucket: str, retries: int, **options: Any) -> Any:
    from obstore.store import from_url

    client: Any = {name: options.pop(name) for name in list(options) if name.startswith("proxy_")}
    client |= {"allow_http": bool(options.pop("aws_allow_http", "")), "timeout": "10m", "read_timeout": "60s"}
    return from_url(
        f"{scheme}://{bucket}",
        client_options=client,
        retry_config={
            "max_retries": retries,
            "retry_timeout": timedelta(seconds=faults.RETRY_SECONDS),
            "backoff": {"init_backoff": timedelta(seconds=0.1), "max_backoff": timedelta(seconds=4), "base": 2},
        },
        **options,
    )


def _status(about: Any) -> Status:
    return Status(about["size"], about["last_modified"].timestamp())


def _version(about: Any) -> Version:
    return {name: about[name] for name in ("e_tag", "version") if about.get(name)}
