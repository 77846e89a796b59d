"""Synthetic fetch logs for the benchmarks: a Parquet file a day."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

START = datetime(2026, 1, 1, tzinfo=UTC)
FAILURE_SHARE = 0.01
MONTH = 30  # days, after which a `planned` crawl fetches only some of its URLs


def nights(
    urls: int, days: int, giant_host: float = 0.0, seed: int = 0, planned: bool = False, first: int = 0
) -> Iterator[pl.DataFrame]:
    """Pages change between once a year and twice a day. Hosts differ widely in size, and a third answer 304.

    Each night fetches every URL. After a month, a `planned` crawl fetches a tenth, and a tenth of its hosts are down.
    `giant_host` is the share of the URLs that are moved to one host. Days before the `first` are not given.
    """
    rng = np.random.default_rng(seed)
    host = (rng.random(urls) ** 3 * max(urls // 500, 3)).astype(int) * (rng.random(urls) >= giant_host)
    chance = -np.expm1(-np.exp(rng.uniform(np.log(1 / 365), np.log(2), urls)))
    pages = pl.DataFrame({"host": host, "size": rng.integers(8_000, 98_000, urls)}).with_row_index("page")
    kind = pl.lit(pl.Series(["product", "category", "article"])).gather((pl.col("page") % 4).clip(1) - 1)
    pages = pages.with_columns(
        url=pl.format("https://www.store-{}.example/{}/item-{}", "host", kind, "page"), page_type=kind
    )
    version, held = np.zeros(urls, dtype=int), np.full(urls, -1)
    for day in range(days):
        version += rng.random(urls) < chance
        failed, validates = rng.random(urls) < FAILURE_SHARE, host % 3 == 0
        fetched, seconds = np.ones(urls, dtype=bool), rng.integers(6 * 3600, size=urls)
        if planned and day >= MONTH:
            fetched, failed = rng.random(urls) < 0.1, failed | (host % 10 == 1)
        status = np.select([failed, validates & (held == version)], [503, 304], 200).astype(np.int16)
        content = pl.struct("page", version=pl.Series(version))
        digits = [(content.hash(salt) % 10**16).cast(pl.String).str.zfill(16) for salt in (0, 1)]
        if day >= first:
            rows = pages.with_columns(status=status).select(
                "url",
                fetched_at=START + timedelta(days=day) + pl.duration(seconds=pl.Series(seconds)),
                status="status",
                content_hash=pl.when(status=200).then(pl.concat_str(digits)),
                etag=pl.when(pl.Series(validates & ~failed)).then(pl.format('"{}"', digits[0])),
                conditional=pl.Series(validates & (held >= 0)),
                bytes=pl.when(status=200).then("size").otherwise(700).cast(pl.Int32),
                page_type="page_type",
            )
            yield rows.filter(fetched).sort("fetched_at", "url")
        held = np.where(failed | ~fetched, held, version)


def write(folder: Path, urls: int, days: int, giant_host: float = 0.0, planned: bool = False) -> list[Path]:
    """The files, of which those are made that are not yet there."""
    folder = folder / f"{urls}-urls-{giant_host:g}"
    (folder / "planned").mkdir(parents=True, exist_ok=True)
    files = [folder / ("planned" if planned and day >= MONTH else "") / f"{day:03}.parquet" for day in range(days)]
    if (first := next((day for day, file in enumerate(files) if not file.exists()), None)) is not None:
        for file, night in zip(files[first:], nights(urls, days, giant_host, 0, planned, first), strict=True):
            night.write_parquet(file.with_suffix(".partial"), row_group_size=122_880)
            file.with_suffix(".partial").replace(file)
    return files
