"""The files that this process has lately written to a bucket, so that a run's later passes need not download them.

They are kept in memory, where a kill leaves nothing behind for a takedown to miss.
"""

from pathlib import Path
from threading import Lock
from weakref import WeakValueDictionary

from recrawl.storage.remote import Remote

_caches: "WeakValueDictionary[str, Cache]" = WeakValueDictionary()
_lock = Lock()


class Cache:
    """Serves the files below one root, for as long as something refers to it. The oldest file leaves first."""

    def __init__(self, root: Remote, room_bytes: int) -> None:
        self._root, self._room_bytes = root, room_bytes
        self._files: dict[Remote, bytes] = {}
        self._bytes = 0

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle it without its files, since Dask may move it to another worker or spill it to a disk."""
        return cache_for, (self._root, self._room_bytes)

    def add(self, file: Remote, content: bytes) -> None:
        if len(content) > self._room_bytes:
            return
        with _lock:
            self._bytes += len(content) - len(self._files.get(file, b""))
            self._files[file] = content
            while self._bytes > self._room_bytes:
                self._bytes -= len(self._files.pop(next(iter(self._files))))

    def get(self, file: Remote) -> bytes | None:
        return self._files.get(file)


def cache_for(root: Path | Remote, room_bytes: int) -> Cache | None:
    """This process's cache for a root, made if there is none. A root on a disk gets no cache."""
    with _lock:
        return _caches.setdefault(str(root), Cache(root, room_bytes)) if isinstance(root, Remote) else None


def keep(file: Path | Remote, draft: Path | None = None) -> None:
    """Cache a file that never changes: from its local draft or, given none, by downloading it."""
    if isinstance(file, Remote) and (cache := _serving(file)) and not cache.get(file):
        cache.add(file, (draft or file).read_bytes())


def kept(file: Path | Remote) -> bytes | None:
    return cache.get(file) if isinstance(file, Remote) and (cache := _serving(file)) else None


def _serving(file: Remote) -> Cache | None:
    with _lock:
        return next((cache for root, cache in _caches.items() if str(file).startswith(f"{root}/")), None)
