"""When two rows of the record tell of one fetch."""

from collections.abc import Sequence

import polars as pl

from recrawl.tables import FETCHES
from recrawl.transforms.history.state import by_key
from recrawl.transforms.runs import as_before
from recrawl.transforms.schemas import REPEATS, ROW_BITS

REQUEST = ["key", "fetched_at", "status"]
INGEST = pl.col("row_id") // 2**ROW_BITS
ORIGIN = pl.coalesce("origin", INGEST)
_PRIME = 2**31 - 1
_DETAILS = [name for name in FETCHES if name not in ("url", "content_hash", *REQUEST)]


def in_order(fetches: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The distinct fetches by key and time, and REPEATS. Of two accounts of a fetch, the fuller stays."""
    col, fetches, time = pl.col, by_key(fetches), pl.col("fetched_at")
    if fetches.select((as_before("key") & (time < time.shift())).any()).item():
        fetches = fetches.sort("key", time)
    twin = as_before("key", "fetched_at")
    if not fetches.select(twin.any()).item():
        return fetches, REPEATS.to_frame()
    rows = fetches.filter(twin | twin.shift(-1, fill_value=False))
    blanks = pl.sum_horizontal(col(_DETAILS).is_null())
    # Within one instant, a success is taken to follow the failure that it retried.
    rows = rows.sort("key", time, -col("status"), "content_hash", "lender", blanks, *_DETAILS, "row_id")

    # A log that counts in whole seconds has retries that look alike. Another log of them adds none.
    status = col("status").fill_null(500)
    retry = (status.is_in([403, 408, 429]) | (status >= 500) | (col("credits") > 0)) & (time.dt.microsecond() == 0)
    rows = rows.with_columns(origin_=ORIGIN, reading=col("extractor").fill_null("") + col("content_hash").str.head(0))
    rows = rows.with_columns(nth=pl.when(retry).then(_nth([*REQUEST, "content_hash", "origin_"])).otherwise(0))
    # One response that two logs hashed in different ways is as the first of them had it.
    first = col("reading", "origin_").sort_by(col("reading").is_null(), "row_id").first().over(REQUEST)
    rows = rows.with_columns(first.name.prefix("first_"))
    stands = col("reading").eq_missing(col("first_reading")) | (col("origin_") == col("first_origin_"))
    kept = rows.filter(stands).unique([*REQUEST, "content_hash", "nth"], keep="first", maintain_order=True)
    lone = fetches.filter(~(twin | twin.shift(-1, fill_value=False)))
    distinct = pl.concat([lone, kept.select(fetches.columns)]).sort("key", time, maintain_order=True)
    return distinct, rows.filter(col("lender").is_null()).join(kept, on="row_id", how="anti").select(REPEATS.names())


def paired(rows: pl.DataFrame, others: pl.DataFrame, on: Sequence[str]) -> pl.DataFrame:
    """The `row_id` of each row that one of the others agrees with, and that `other`'s. Each is used once, in order."""
    rows, others = (each.select(*on, "row_id", nth=_nth(on)) for each in (rows, others))
    pairs = rows.join(others.rename({"row_id": "other"}), on=[*on, "nth"], nulls_equal=True)
    return pairs.select("row_id", "other")


def day_checksums(fetches: pl.DataFrame) -> pl.DataFrame:
    """For each `origin` and `day`, the `rows`, and a `checksum` of their URLs and times that can be added to."""
    mixed = (pl.col("key") % _PRIME).cast(pl.Int64) * (pl.col("fetched_at").to_physical() % _PRIME) % _PRIME
    return fetches.group_by("origin", day=pl.col("fetched_at").dt.date()).agg(checksum=mixed.sum(), rows=pl.len())


def without(rows: pl.DataFrame, row_ids: pl.Series) -> pl.DataFrame:
    return rows.filter(~pl.col("row_id").is_in(row_ids.implode())) if len(row_ids) else rows


def _nth(on: Sequence[str]) -> pl.Expr:
    return pl.col("row_id").cum_count().over(on) - 1
