"""A place is a local path or one in a bucket. What the two do not share as methods is here as functions.

A bucket is left to obstore, which has the conditional writes that `pyarrow.fs` lacks, and shares its options with
Polars. A disk is left to `pathlib`: obstore's local store has no conditional update, and a commit there needs `fsync`
and a file lock.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from recrawl.errors import RecrawlError, writing
from recrawl.storage import cache, faults
from recrawl.storage.credentials import storage_options
from recrawl.storage.remote import Remote, Status

if TYPE_CHECKING:
    import polars as pl

Place = Path | Remote

SCHEMES = {"s3": "s3", "s3a": "s3", "gs": "gs", "az": "az"}
# One slash will do, since `Path` drops the other. One letter is a drive.
_ADDRESS = re.compile(r"\s*([a-z][a-z0-9+.-]+):(//?)(.*)", re.IGNORECASE | re.DOTALL)
DRAFT = re.compile(r"\..*\.partial")
_REQUESTS_AT_ONCE = 16

# To find a file's footer, each scan would download its last 256 kB. A longer footer only costs a second request.
os.environ.setdefault("POLARS_CLOUD_FOOTER_READ_SIZE", str(2**16))


def locate(name: Place | str, base: Place = Path()) -> Place:
    """The place that a user names. A relative path starts at `base`."""
    if isinstance(name, Remote):
        return name
    if not (address := _ADDRESS.fullmatch(str(name))):
        path = Path(os.path.expanduser(name))  # noqa: PTH111 - unlike Path's, it lets a name such as ~$a.csv be
        return path if path.is_absolute() else base / path.as_posix()
    scheme, slashes, rest = address[1].lower(), address[2], address[3]
    if scheme == "file" and (slashes == "/" or rest.startswith("/")):
        return Path("/", unquote(rest))
    if scheme not in SCHEMES:
        raise RecrawlError(f"{scheme}:// is not supported: only paths and s3://, gs:// or az:// addresses are")
    bucket, _, key = rest.partition("/")
    if not re.fullmatch(r"[\w.-]+", bucket, re.ASCII):
        raise RecrawlError(f"name a bucket after {scheme}://, with no password or port, as in {scheme}://bucket/logs")
    return Remote(SCHEMES[scheme], bucket) / key


def locate_exactly(name: str) -> Place:
    """As `locate`, but a key is not tidied: in a bucket, `a//b` is another object than `a/b`."""
    place = locate(name)
    return replace(place, key=name.partition(f"/{place.bucket}/")[2]) if isinstance(place, Remote) else place


def write_whole(place: Place, write: Callable[[Path], object], durable: bool = True) -> None:
    """Write a file so that a reader, or a crash, finds the old one or the new one. `write` is given a local draft.

    One that is not `durable` is written sooner, and a power cut may damage it.
    """
    if isinstance(place, Remote):
        with TemporaryDirectory() as folder, writing(folder):
            write(draft := Path(folder, "draft"))
            place.write_bytes(draft)
        return
    draft = place.with_name(f".{place.name}.{os.getpid()}.partial")
    try:
        with writing(place):
            write(draft)
            if durable:
                _flush(draft)
        draft.replace(place)
        if durable and os.name == "posix":
            _flush(place.parent)
    finally:
        draft.unlink(missing_ok=True)


def save(place: Place, content: bytes | memoryview) -> None:
    """Write a file that a power cut may take, and make its folder."""
    if isinstance(place, Remote):
        place.write_bytes(bytes(content))
        return
    place.parent.mkdir(parents=True, exist_ok=True)
    write_whole(place, lambda draft: draft.write_bytes(content), durable=False)


def start_flushing(place: Place) -> None:
    """Have the disk begin on a file, so that `flush` will not wait long."""
    if isinstance(place, Path) and hasattr(os, "posix_fadvise"):
        with place.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def flush(places: Iterable[Place]) -> None:
    """Make files outlast a power cut. In a bucket they already do."""
    files = [place for place in places if isinstance(place, Path)]
    for path in (*files, *({file.parent for file in files} if os.name == "posix" else ())):
        _flush(path)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def listing(folder: Place) -> dict[Place, Status]:
    """Every file below a folder, which need not be there. In a bucket, one request finds a thousand."""
    if isinstance(folder, Remote):
        return {file: status for file, status in folder.listing().items() if file != folder}
    found: dict[Place, Status] = {}
    for parent, _, names in os.walk(folder, followlinks=True):
        for name in names:
            with suppress(FileNotFoundError):
                status = (file := Path(parent, name)).stat()
                found[file] = Status(status.st_size, status.st_mtime)
    return found


def remove(files: Iterable[Place]) -> None:
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as workers:
        list(workers.map(lambda file: file.unlink(missing_ok=True), files))


def remove_folder(folder: Place) -> None:
    """Delete a folder, and ignore any failure."""
    if isinstance(folder, Remote):
        with suppress(RecrawlError):
            remove(listing(folder))
    else:
        shutil.rmtree(folder, ignore_errors=True)


def workroom(near: Place) -> TemporaryDirectory[str]:
    """A temporary local folder: inside `near` if that is on a disk, and else in the system's."""
    near.mkdir(parents=True, exist_ok=True)
    return TemporaryDirectory(dir=near if isinstance(near, Path) else gettempdir(), ignore_cleanup_errors=True)


def scan_parquet(files: Sequence[Place], **options: Any) -> "pl.LazyFrame":
    """Only the columns and row groups that a query needs are read. Collect it within `faults.reaching`."""
    import polars as pl

    options |= {"glob": False, "hive_partitioning": False}
    if not isinstance(first := files[0], Remote):
        return pl.scan_parquet([str(file) for file in files], **options)
    retries = {"max_retries": faults.RETRIES, "retry_timeout_ms": 1000 * faults.RETRY_SECONDS}
    remote = options | {"storage_options": storage_options(first.scheme) | retries, "credential_provider": None}
    sources: list[Any] = [cache.kept(file) or str(file) for file in files]
    # One scan takes either addresses or contents.
    return pl.concat(
        pl.scan_parquet([*some], **(remote if kind is str else options)) for kind, some in groupby(sources, type)
    )
