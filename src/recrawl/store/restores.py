"""Notice that a home was restored from a backup, so that its feed never gives out a number twice.

A backup knows nothing of the numbers that were given out after it. So each write of the manifest is followed by a
note of the time that the disk or bucket gave the file. No copy keeps that time. A snapshot of the whole disk does,
and once it is rolled back it looks like a pause. So every pause is taken for one.
"""

import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from recrawl.errors import RecrawlError
from recrawl.storage.places import Place, save

QUICKEST_ROLLBACK_SECONDS = 600


def _time_of(manifest: Place) -> bytes:
    # Unlike a file's mtime, its ctime cannot be set by `cp -a`, `rsync` or `tar`.
    return str(manifest.stat().st_ctime_ns if isinstance(manifest, Path) else manifest.stat().st_mtime).encode()


def note_written(manifest: Place) -> None:
    with suppress(RecrawlError, OSError):  # the commit stands, and a stale note only leaves a gap in the numbers
        save(manifest.with_suffix(".written"), _time_of(manifest))


def was_copied(manifest: Place) -> bool:
    try:
        return manifest.with_suffix(".written").read_bytes() != _time_of(manifest)
    except FileNotFoundError:
        return False


def may_be_rolled_back(committed_at: datetime) -> bool:
    return 0 < committed_at.timestamp() < time.time() - QUICKEST_ROLLBACK_SECONDS  # a new home has the time 0


def unused_seq() -> int:
    """Past any number so far, since no feed gains a row each microsecond. A double holds it exactly."""
    return time.time_ns() // 1000
