"""Time cut into cells, such as days or the hours of a day, and what the visits say of the pace of change in each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recrawl.transforms.model.spans import Floats, Ints, sums


@dataclass(frozen=True)
class Cells:
    """Where some spans start and end among each one's row of cells. They may go round the row several times."""

    shape: tuple[int, int]
    row: Ints
    laps: Floats
    cell: Ints  # of the starts, and of the ends, numbered through all rows
    share: Floats  # of that cell that lies before them

    @classmethod
    def of(cls, shape: tuple[int, int], row: Ints, start: Floats, end: Floats) -> "Cells":
        """`start` and `end` are counted in cells."""
        places = np.stack([start, end])
        whole = np.floor(places)
        laps = np.floor(whole / shape[1])
        cell = (whole - laps * shape[1]).astype(np.int64)
        return cls(shape, row, laps[1] - laps[0], row * shape[1] + cell, places - whole)

    def total(self, values: Floats, through: Floats | None = None) -> Floats:
        """For each span, the values of the cells that it covers, or its share of them. `through` is their cumsum."""
        through = values.cumsum(axis=1) if through is None else through
        start, end = through.take(self.cell) - (1 - self.share) * values.take(self.cell)
        end -= start
        return np.asarray(end + self.laps * through[:, -1].take(self.row) if self._go_round else end).clip(0)

    @cached_property
    def _go_round(self) -> bool:
        return bool(self.laps.any())

    def spread(self, weights: Floats) -> Floats:
        """For each cell, the weights of the spans that cover it, or its share of them."""
        size = self.shape[0] * self.shape[1]
        steps = sums(self.cell[0], weights, size) - sums(self.cell[1], weights, size)
        edges = sums(self.cell[1], weights * self.share[1], size) - sums(self.cell[0], weights * self.share[0], size)
        laps = sums(self.row, weights * self.laps, self.shape[0])[:, None] if self._go_round else 0
        return np.asarray((steps.reshape(self.shape).cumsum(axis=1) + edges.reshape(self.shape) + laps).clip(0))

    def support(self, rate: Floats, days: Floats) -> Floats:
        """What spans with a change say for more `days` in each cell, to be set against what the quiet ones say."""
        return self.spread(rate / np.expm1((rate * self.total(days)).clip(1e-9, 30)))
