"""Text files that end with no line break.

Nothing in such a file tells a finished last line from one that is still being written. So the line is read, and
where it ended is noted. A later file that has the same text and goes on with that line proves that it was cut.
"""

import io
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, BinaryIO

_BLOCK_BYTES = 1 << 20
_BREAKS = b"\r\n"


@dataclass(frozen=True)
class OpenEnd:
    """The size and checksum of such a text, and what its last line gave: a row with this key and time, or a reject."""

    size: int
    crc: int
    key: int | None = None
    at: datetime | None = None
    rejected_line: int | None = None


class Tap(io.RawIOBase):
    """A stream that notes how it ended, and stays ended though its file may grow."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self._size, self._crc, self._last, self._ended = stream, 0, 0, b"", False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = b"" if self._ended else self._stream.read(len(buffer))
        buffer[: len(block)] = block
        self._size, self._crc = self._size + len(block), zlib.crc32(block, self._crc)
        self._last, self._ended = block[-1:] or self._last, not block
        return len(block)

    @property
    def open_end(self) -> OpenEnd | None:
        return None if self._last in _BREAKS else OpenEnd(self._size, self._crc)


def continued(stream: BinaryIO, ends: Mapping[int, set[int]]) -> Iterator[tuple[int, int]]:
    """Of these open ends, given as the checksums for each size, those whose last line the stream goes on with."""
    sizes = sorted(ends, reverse=True)
    start = crc = 0
    while sizes and (block := memoryview(stream.read(_BLOCK_BYTES))):
        done = 0
        while sizes and (place := sizes[-1] - start) < len(block):
            crc, done = zlib.crc32(block[done:place], crc), place
            if crc in ends[sizes.pop()] and block[place] not in _BREAKS:
                yield start + place, crc
        start, crc = start + len(block), zlib.crc32(block[done:], crc)
