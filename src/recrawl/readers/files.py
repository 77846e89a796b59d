"""The files that a path, folder or glob names, on disk or in S3."""

import glob
import hashlib
import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from recrawl.errors import RecrawlError, TransientError
from recrawl.readers import s3
from recrawl.readers.s3 import storage_options

__all__ = ["LogFile", "find_files", "short_names", "storage_options"]

_WILDCARD = re.compile(r"[*?\[]")
# Hidden files, markers such as _SUCCESS, Office's lock files, and files that are still being written.
_NOT_A_LOG = re.compile(r"^[._]|^~\$|(?:\.(?:tmp|temp|part|partial|open|crdownload|crc|lock|lck)|~)$", re.IGNORECASE)
_BLOCK_BYTES = 1 << 20


@dataclass(frozen=True, order=True)
class LogFile:
    name: str  # an absolute path or an s3:// URL
    stamp: str  # moves when the file is rewritten, and takes no reading to find

    @property
    def in_s3(self) -> bool:
        return self.name.startswith(s3.SCHEME)

    def open(self) -> BinaryIO:
        try:
            if self.in_s3:
                remote = s3.filesystem().open_input_file(self.name.removeprefix(s3.SCHEME))
                return io.BufferedReader(remote, 4 * _BLOCK_BYTES)
            return Path(self.name).open("rb")
        except OSError as error:
            raise unreadable(self.name, error) from None

    def digest(self) -> str:
        """A hash of the content, which stays the same when the file is renamed or copied."""
        digest = hashlib.sha256()
        with self.open() as stream:
            while block := stream.read(_BLOCK_BYTES):
                digest.update(block)
        return digest.hexdigest()[:32]


def short_names(files: Sequence[LogFile]) -> list[str]:
    """Each file's path below the folder that holds them all."""
    paths = [Path(file.name).parts for file in files]
    folders = zip(*(path[:-1] for path in paths), strict=False)
    shared = sum(1 for _ in takewhile(lambda names: len(set(names)) == 1, folders))
    return [Path(*path[shared:]).as_posix() for path in paths]


def unreadable(name: str, error: OSError) -> RecrawlError:
    """What to raise for an error of the disk or the network."""
    passing = re.search("NETWORK_CONNECTION|SLOW_DOWN|SERVICE_UNAVAILABLE|INTERNAL_FAILURE", str(error))
    return (TransientError if passing else RecrawlError)(f"{name}: {error.strerror or error}")


def find_files(patterns: Iterable[str], base: Path) -> list[LogFile]:
    """Every file that the patterns name, once each, sorted. Relative paths start at `base`."""
    files: set[LogFile] = set()
    for pattern in patterns:
        if re.match(r"(?!s3:)[a-z][a-z0-9]+://", pattern):
            raise RecrawlError(f"{pattern}: only paths and s3:// URLs can be read; download it first")
        try:
            found = list(_in_s3(pattern) if pattern.startswith(s3.SCHEME) else _on_disk(pattern, base))
        except OSError as error:
            raise unreadable(pattern, error) from None
        if not found:
            raise RecrawlError(f"{pattern}: no files found")
        files.update(found)
    return sorted(files)


def _on_disk(pattern: str, base: Path) -> Iterator[LogFile]:
    if not pattern.strip():
        return
    given = Path(pattern).expanduser() if pattern.startswith("~/") else Path(pattern)
    if (base / given).exists():
        named = [base / given]
    else:
        parts = given.parts
        matches = map(Path, glob.glob(str(given), root_dir=base, recursive=True))  # noqa: PTH207
        named = [base / path for path in matches if _is_log(part for part in path.parts if part not in parts)]
    for path in named:
        for file in _under(path) if path.is_dir() else [path]:
            if file.exists() and not file.is_file():
                raise RecrawlError(f"{file}: not a regular file; save it to one first")
            status = file.stat() if file.exists() else file.lstat()  # a broken link fails when it is read
            yield LogFile(str(file.parent.resolve() / file.name), f"{status.st_size}-{status.st_mtime_ns}")


def _under(folder: Path) -> Iterator[Path]:
    def stop(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=stop):
        folders[:] = [name for name in folders if _is_log([name])]
        yield from (Path(parent, name) for name in names if _is_log([name]))


def _in_s3(pattern: str) -> Iterator[LogFile]:
    from pyarrow.fs import FileSelector

    parts = [part for part in pattern.removeprefix(s3.SCHEME).split("/") if part]
    fixed = next((index for index, part in enumerate(parts) if _WILDCARD.search(part)), len(parts))
    if not fixed:
        raise RecrawlError(f"{pattern}: name a bucket, as in s3://bucket/logs/")
    root, store = "/".join(parts[:fixed]), s3.filesystem()

    def is_named(path: str) -> bool:
        below = path.split("/")[fixed:]
        return _matches(below, parts[fixed:]) and _is_log(part for part in below if part not in parts)

    if "*" not in pattern and (exact := store.get_file_info("/".join(parts))).is_file:
        objects = [exact]
    else:
        listed = store.get_file_info(FileSelector(root, recursive=True, allow_not_found=True))
        objects = [each for each in listed if each.is_file and is_named(each.path)]
    # A listing may give the time more finely than the object itself does.
    return (LogFile(s3.SCHEME + each.path, f"{each.size}-{each.mtime_ns // 10**9}") for each in objects)


def _matches(parts: list[str], pattern: list[str]) -> bool:
    """Whether a glob names this key, or a folder that holds it."""
    if not pattern or not parts:
        return not pattern
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _is_log(parts: Iterable[str]) -> bool:
    return not any(map(_NOT_A_LOG.search, parts))
