"""What a replay is billed for a visit and for a read, in the unit of its budget and at the log's own prices."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from recrawl.budget import Unit
from recrawl.settings import Settings
from recrawl.transforms import billing
from recrawl.transforms.history.pages import stated_credits
from recrawl.transforms.history.urls import host
from recrawl.transforms.model.spans import Floats
from recrawl.transforms.tuning import USUAL_EMPTY_BYTES, USUAL_PAGE_BYTES


@dataclass(frozen=True)
class Prices:
    page: Floats  # by cycle and page
    not_modified: Floats  # by page
    missing: Floats  # by page: a 404


def in_requests(shape: tuple[int, int]) -> Prices:
    each = np.ones(shape[1])
    return Prices(np.broadcast_to(each, shape), each, each)


def in_bytes(answers: pl.DataFrame, shape: tuple[int, int]) -> Prices:
    """Prices in bytes. Until a page has a logged size, it costs the median of the pages' first sizes."""
    col = pl.col
    downloads = answers.filter("download", col("bytes") > 0)
    usual = downloads.select(col("bytes").filter(col("page").is_first_distinct()).median()).item()
    empty = answers.filter(~col("download")).select(col("bytes").median().fill_null(USUAL_EMPTY_BYTES).clip(1))
    each = np.full(shape[1], empty.item())
    return Prices(_latest(downloads, "bytes", shape, usual or USUAL_PAGE_BYTES), each, each)


def in_credits(answers: pl.DataFrame, pages: pl.DataFrame, shape: tuple[int, int], settings: Settings) -> Prices:
    """Prices in credits, as logged. Where the log has none: the stated price, the host's mean, or the default."""
    col, pages = pl.col, pages.with_columns(host=host(pl.col("url")))
    priced = answers.drop_nulls("credits").join(pages.select("page", "host", "render"), on="page")

    def on_host(kind: pl.Expr) -> pl.Series:
        means = priced.filter(kind).group_by("host", "render").agg(col("credits").mean())
        return pages.join(means, on=["host", "render"], how="left", maintain_order="left")["credits"]

    stated = stated_credits(col("host"), col("render"), settings)
    usual = pl.coalesce(stated, on_host(col("download")), billing.usual_credits(col("render"), settings.costs))
    page = _latest(priced.filter("download"), "credits", shape, pages.with_columns(usual=usual)["usual"].to_numpy())
    spared = on_host(col("visit") & ~col("download")).to_numpy()
    return Prices(page, np.where(np.isnan(spared), page[-1], spared), on_host(~col("visit")).fill_null(0).to_numpy())


def _latest(rows: pl.DataFrame, name: str, shape: tuple[int, int], otherwise: float | Floats) -> Floats:
    """Each page's last logged amount, as of each cycle."""
    amounts = np.full(shape, np.nan)
    amounts[rows["cycle"].to_numpy(), rows["page"].to_numpy()] = rows[name].to_numpy()
    latest = np.maximum.accumulate(np.where(np.isnan(amounts), 0, np.arange(shape[0])[:, None]), axis=0)
    amounts = np.take_along_axis(amounts, latest, axis=0)
    return np.where(np.isnan(amounts), otherwise, amounts)


def of_reads(reads: pl.DataFrame, pages: pl.DataFrame, page_price: Floats, unit: Unit, settings: Settings) -> float:
    """The cost of the reads. A poll costs what it was billed, and a saved file as much as a page of its host."""
    col = pl.col
    usual = pages.select(host=host(col("url")), price=page_price).group_by("host").mean()
    rows = reads.with_columns(host=host(col("source"))).join(usual, on="host", how="left")
    fetched = col("source").str.contains("(?i)^https?://") * col("files").fill_null(1)
    own = fetched * col("price").fill_null(float(page_price.mean()))
    paid = pl.when(col("requests") > 0).then(billing.source_spend(unit, settings)).otherwise(own)
    return float(rows.select(paid.sum()).item())
