"""Sequential logic over rows sorted by URL, without a loop or a window function."""

from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Rows = NDArray[np.int32]
_Item = TypeVar("_Item", bound=np.generic)


class Runs:
    """The run of rows that each key has in a sorted column. Row numbers are -1 where there is no such row."""

    def __init__(self, keys: pl.Series) -> None:
        values = keys.to_numpy()
        self.opens = np.ones(len(values), dtype=bool)
        self.opens[1:] = values[1:] != values[:-1]
        self.first = np.flatnonzero(self.opens).astype(np.int32)
        self.sizes = np.diff(self.first, append=len(values)).astype(np.int32)
        self.last = self.first + self.sizes - 1
        self._row = np.arange(len(values), dtype=np.int32)
        self._single = len(self.first) == len(values)  # as on most nights, and then there is nothing to add up
        self._start = self.spread(self.first)

    def spread(self, per_run: NDArray[_Item]) -> NDArray[_Item]:
        """Repeat each run's value on all its rows."""
        return per_run if self._single else np.repeat(per_run, self.sizes)

    @cached_property
    def number(self) -> Rows:
        """Each row's run."""
        return self.spread(np.arange(len(self.first), dtype=np.int32))

    def previous(self, mask: Mask) -> Rows:
        """For each row, the nearest earlier row of its run that is in the mask."""
        found = np.zeros(len(mask), dtype=np.int32)
        if not self._single:
            np.maximum.accumulate(self._row[1:] * mask[:-1], out=found[1:])
            found *= found > self._start
        return found - 1

    def carried(self, values: NDArray[_Item], mask: Mask, initial: NDArray[_Item]) -> NDArray[_Item]:
        """For each row, the value at `previous`, or else its run's initial one."""
        if self._single:
            return initial
        held, begins = np.roll(values, 1), np.roll(mask, 1) | self.opens
        held[self.first] = initial
        return held.take(np.maximum.accumulate(self._row * begins))

    def last_of(self, mask: Mask) -> Rows:
        """For each run, its last row in the mask."""
        if not mask.any():
            return np.full(len(self.first), -1, dtype=np.int32)
        if mask[self.last].all():
            return self.last
        rows = (self._row + 1) * mask  # a product has no branch to mispredict
        return (rows if self._single else np.maximum.reduceat(rows, self.first)) - 1

    def after(self, rows: Rows) -> Mask:
        """The rows that follow the given one in each run."""
        return self._row > self.spread(rows)

    def count(self, mask: Mask) -> Rows:
        if not mask.any():
            return np.zeros(len(self.first), dtype=np.int32)
        return mask.astype(np.int32) if self._single else np.add.reduceat(mask, self.first, dtype=np.int32)

    def total(self, values: NDArray[np.int64]) -> NDArray[np.int64]:
        return values.astype(np.int64) if self._single else np.add.reduceat(values, self.first, dtype=np.int64)

    def count_before(self, mask: Mask) -> Rows:
        """For each row, how many earlier rows of its run are in the mask."""
        if self._single:
            return np.zeros(len(mask), dtype=np.int32)
        running = np.cumsum(mask, dtype=np.int32) - mask
        return running - self.spread(running[self.first])

    def count_after(self, mask: Mask) -> Rows:
        running = np.cumsum(mask, dtype=np.int32)
        return self.spread(running[self.last]) - running

    def tail(self, size: int) -> Mask:
        """The last rows of each run."""
        return self.after(self.last - size)


def as_before(*columns: str | pl.Expr) -> pl.Expr:
    """Whether a row has the same values as the one above it."""
    values = (pl.col(each) if isinstance(each, str) else each for each in columns)
    return pl.all_horizontal(each.eq_missing(each.shift()) for each in values)


def grouped(rows: pl.DataFrame) -> tuple[pl.DataFrame, NDArray[np.intp]]:
    """The distinct rows, and which of them each row is. Quick for columns of flags, enums, days and small numbers."""
    code, size = np.zeros(rows.height, dtype=np.uint32), 1
    for digits, base in sorted(map(_as_digits, (each for each in rows if each.count())), key=lambda each: each[1]):
        if base > 1:
            if size * base > 4 * rows.height:
                code, size = _renumbered(code, size)
            size *= base
            code = code.astype(np.uint32 if size < 2**32 else np.uint64, copy=False)
            code *= code.dtype.type(base)
            code += digits
    code, size = _renumbered(code, size)
    group, example = code.astype(np.intp), np.empty(size, dtype=np.uint32)
    example[group] = np.arange(rows.height, dtype=np.uint32)
    return rows[example], group


def _as_digits(column: pl.Series) -> tuple[NDArray[Any], int]:
    """The column as numbers from 0, with the highest for a null, and how many there may be."""
    values = column.cast(pl.UInt8) if column.dtype == pl.Boolean else column.to_physical()
    low, high = cast(int, values.min()), cast(int, values.max()) + column.has_nulls()
    digits = (values.fill_null(high) if column.has_nulls() else values).to_numpy() - low
    return digits.view(f"u{digits.itemsize}"), high - low + 1


def _renumbered(code: NDArray[Any], size: int) -> tuple[NDArray[np.uint32], int]:
    """Codes below `size`, with no gaps between them, and how many there then are."""
    if size > 16 * len(code):
        distinct, numbered = np.unique(code, return_inverse=True)
        return numbered.astype(np.uint32), len(distinct)
    used = np.zeros(size, dtype=bool)
    used[code] = True
    present, numbers = np.flatnonzero(used), np.empty(size, dtype=np.uint32)
    numbers[present] = np.arange(len(present))
    return numbers.take(code), len(present)


def places(ordered: pl.Series, wanted: pl.Series) -> NDArray[np.uint32]:
    """The row of each wanted value in a sorted column that is not empty. One that it lacks gets some other row."""
    return ordered[:-1].search_sorted(wanted, "left").to_numpy()


def is_among(wanted: pl.Series, ordered: pl.Series) -> Mask:
    """Whether a sorted column has each wanted value. It is quickest if those are sorted too."""
    if ordered.is_empty():
        return np.zeros(len(wanted), dtype=bool)
    return np.asarray(ordered.to_numpy()[places(ordered, wanted)] == wanted.to_numpy())


def pick(values: pl.Series, rows: Rows, otherwise: pl.Series | None = None) -> pl.Series:
    """The values at the given rows, and `otherwise` (or null) where there is no row."""
    found = rows >= 0
    if not found.any():
        return nulls(values, len(rows)) if otherwise is None else otherwise
    in_place = len(rows) == len(values) and ((rows == np.arange(len(rows), dtype=rows.dtype)) == found).all()
    picked = values if in_place else values[rows.clip(0).astype(np.uint32)]
    return either(found, picked, nulls(values, len(rows)) if otherwise is None else otherwise)


def nulls(like: pl.Series, size: int) -> pl.Series:
    """`like.clear(size)`, without waking Polars' threads."""
    return pl.Series(like.name, [None], like.dtype).new_from_index(0, size)


def either(mask: Mask, values: pl.Series, otherwise: pl.Series) -> pl.Series:
    return values if mask.all() else values.zip_with(pl.Series(mask), otherwise) if mask.any() else otherwise
