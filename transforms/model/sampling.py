"""The sample that the model is fitted to, in which small hosts and page types are whole."""

import numpy as np
import polars as pl

from recrawl.transforms import tuning
from recrawl.transforms.history.state import among
from recrawl.transforms.history.urls import draw
from recrawl.transforms.schemas import GROUP


def add_up(counts: pl.DataFrame) -> pl.DataFrame:
    """GROUPS. The large ones share equally what the small ones leave of the sample."""
    groups = counts.group_by(GROUP).sum()
    ascending = np.sort(groups["urls"].to_numpy().astype(float))
    left = (tuning.SAMPLE_URLS - np.cumsum(ascending) + ascending) / np.arange(len(ascending), 0, -1)
    each = left.max() if ascending.sum() > tuning.SAMPLE_URLS else np.inf
    return groups.with_columns(sampled=pl.Series(np.minimum(1, each / groups["urls"].to_numpy())))


def take(groups: pl.DataFrame, urls: pl.DataFrame, *tables: pl.DataFrame) -> list[pl.DataFrame]:
    """The sampled URLs, and their rows of the other tables."""
    if (groups["sampled"] == 1).all():
        return [urls, *tables]
    shares = urls.select(GROUP).join(groups, on=GROUP, how="left", maintain_order="left")["sampled"]
    urls = urls.filter(draw(urls["key"].to_numpy(), seed=-1) < shares.to_numpy())
    return [urls, *(rows.filter(among(urls["key"])) for rows in tables)]


def weighted(sample: pl.DataFrame, groups: pl.DataFrame) -> pl.DataFrame:
    return sample.join(groups.select(*GROUP, weight=1 / pl.col("sampled")), GROUP, "left", maintain_order="left")
