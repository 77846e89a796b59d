"""On many hosts a long page changes more often than a short one of its type. How much more is learned for each host."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from recrawl.transforms import tuning
from recrawl.transforms.model.spans import Floats, Ints, sums


@dataclass(frozen=True)
class Sizes:
    """An entry per group."""

    usual: Floats  # the mean log of its pages' bytes
    slope: Floats

    @classmethod
    def fit(cls, urls: pl.DataFrame, group: Ints, host: Ints, log_rate: Floats) -> "Sizes":
        """One Newton step from no slope. `log_rate` is each URL's mean belief, and `host` is each group's."""
        sizes = _log_bytes(urls)
        known = np.flatnonzero(~np.isnan(sizes))
        with np.errstate(invalid="ignore"):
            usual = sums(group[known], sizes[known], len(host)) / np.bincount(group[known], minlength=len(host))
        typical = sums(group, log_rate, len(host)) / np.bincount(group, minlength=len(host)).clip(1)
        score = _larger(sizes, usual[group]) * (log_rate - typical[group])
        first, second = (sums(host[group], values, host[-1] + 1) for values in (score, score * score))
        return cls(usual, (first / (second + tuning.SIZE_DOUBT))[host])

    def tilt(self, urls: pl.DataFrame, group: Ints) -> Floats:
        """For each URL, the power of the rate by which its group's prior is multiplied."""
        return np.asarray(_larger(_log_bytes(urls), self.usual[group]) * self.slope[group], dtype=np.float32)


def _log_bytes(urls: pl.DataFrame) -> Floats:
    return np.asarray(np.log(urls["plain_bytes"].cast(pl.Float64).to_numpy().clip(100)))


def _larger(sizes: Floats, usual: Floats) -> Floats:
    return np.nan_to_num(sizes - usual).clip(-tuning.SIZE_REACH, tuning.SIZE_REACH)
