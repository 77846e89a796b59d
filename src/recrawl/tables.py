"""The schema of every table that users read or write, each defined once."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import polars as pl

TIME = pl.Datetime("us", "UTC")
RAW_BYTES = "raw-bytes"  # the `extractor` of a hash that covers a whole body
MAX_FIELD_CHARS, MAX_FIELDS_CHARS = 256, 16_384  # of one tracked value, and of a logged object of them
MAX_REJECT_CHARS = 2000


class _Schema(pl.Schema):
    def to_frame(self, *, eager: bool = True) -> Any:
        """Polars takes milliseconds to make an empty frame of many columns, and a small plan needs dozens."""
        frame = _empty(tuple(self.items())).clone()
        return frame if eager else frame.lazy()


@cache
def _empty(columns: tuple[tuple[str, pl.DataType], ...]) -> pl.DataFrame:
    return pl.DataFrame(schema=dict(columns))


@cache
def null(name: str, dtype: pl.DataType) -> pl.Expr:
    return pl.lit(None, dtype).alias(name)


def schema_of(columns: Mapping[str, pl.DataType | type[pl.DataType]]) -> pl.Schema:
    """`pl.Schema`, typed so that mypy takes classes and instances in one dict."""
    return _Schema(columns)


FETCHES = schema_of(
    {
        "url": pl.String,
        "fetched_at": TIME,
        "status": pl.Int16,
        "final_url": pl.String,
        "content_hash": pl.String,
        "extractor": pl.String,
        "etag": pl.String,
        "last_modified": pl.String,
        "cache_control": pl.String,
        "retry_after": pl.String,
        "location": pl.String,
        "conditional": pl.Boolean,
        "bytes": pl.Int64,
        "elapsed_ms": pl.Int32,
        "rendered": pl.Boolean,
        "error": pl.String,
        "page_type": pl.String,
        "plan_id": pl.String,
        "credits": pl.Float64,
        "fields": pl.String,  # a JSON object
    }
)
# What the extractor says of a body besides its hash: see content/pointers.py. The record keeps these as they are.
POINTERS = schema_of(
    {
        **dict.fromkeys(("former_hash", "bare_hash", "text_gist", "canonical_link", "refresh_url"), pl.String),
        "robots_noindex": pl.Boolean,
    }
)
COPY_COLUMN, LINKS_COLUMN = "recrawl_copy", "recrawl_links"
OF_THE_BODY = schema_of({**POINTERS, COPY_COLUMN: pl.String, LINKS_COLUMN: pl.String})
# What a log may have besides. The record keeps what it needs of them. recrawl's fetchers write OF_THE_BODY.
FETCH_INPUTS = schema_of({**FETCHES, "body": pl.Binary, "content_type": pl.String, **OF_THE_BODY})
PAGES = schema_of(
    {
        "url": pl.String,
        "id": pl.String,
        "active": pl.Boolean,
        "page_type": pl.String,
        "tier": pl.String,
        "value": pl.Float64,
        "render": pl.Boolean,
        "fetch_url": pl.String,
    }
)
SIGNALS = schema_of(
    {
        "url": pl.String,
        "seen_at": TIME,
        "source": pl.String,
        "lastmod": TIME,
        "summary_hash": pl.String,
        "present": pl.Boolean,
        "fields": pl.String,  # a JSON object, kept where the source is the record
    }
)
READS = schema_of(
    {
        "source": pl.String,
        "read_at": TIME,
        "kind": pl.String,
        "complete": pl.Boolean,
        "entries": pl.Int64,
        "unchanged": pl.Int64,
        "requests": pl.Int64,
        "bytes": pl.Int64,
        "error": pl.String,
        "files": pl.Int64,  # that it took, even if the user's own fetcher made the requests
    }
)
# A link that was the first to lead to a URL. `found_on` is the key of its page.
LINKS = schema_of({"url": pl.String, "seen_at": TIME, "found_on": pl.UInt64})
REJECTS = schema_of({"line": pl.Int64, "reason": pl.String, "content": pl.String})
PLAN = schema_of(
    {
        "rank": pl.Int64,
        "url": pl.String,
        "id": pl.String,
        "fetch_url": pl.String,
        "host": pl.String,
        "plan_id": pl.String,
        "lane": pl.String,
        "reason": pl.String,
        "priority": pl.Float64,
        "value": pl.Float64,
        "expected_cost": pl.Float64,
        "p_changed": pl.Float64,
        "change_rate": pl.Float64,
        "ratio_304": pl.Float64,
        "last_fetched_at": TIME,
        "if_none_match": pl.String,
        "if_modified_since": pl.String,
        "render": pl.Boolean,
        "not_before": TIME,
        "page_type": pl.String,
        "tier": pl.String,
    }
)
URL_STATS = schema_of(
    {
        "url": pl.String,
        "host": pl.String,
        "page_type": pl.String,
        "tier": pl.String,
        "state": pl.String,
        "change_rate": pl.Float64,
        "rate_low": pl.Float64,
        "rate_high": pl.Float64,
        "p_changed": pl.Float64,
        "fetches": pl.Int64,
        "visits": pl.Int64,
        "changes": pl.Int64,
        "ratio_304": pl.Float64,
        "last_fetched_at": TIME,
        "revisit_hours": pl.Float64,
        "first_seen_at": TIME,
        "last_changed_at": TIME,
        "last_status": pl.Int16,
        "gone_at": TIME,
        "credits": pl.Float64,
        "arm": pl.String,
    }
)
CHANGES = schema_of(
    {
        "seq": pl.Int64,
        "url": pl.String,
        "id": pl.String,
        "kind": pl.String,
        "seen_at": TIME,
        "since": TIME,
        "old": pl.String,
        "new": pl.String,
        "state": pl.String,
        "moved_to": pl.String,
        "flapping": pl.Boolean,
        "corrects": pl.Int64,
        "diff": pl.String,
    }
)
HOST_STATS = schema_of(
    {
        "host": pl.String,
        "urls": pl.Int64,
        "planned": pl.Int64,
        "expected_spend": pl.Float64,
        "health": pl.Float64,
        "p_success": pl.Float64,
        "latency_ms": pl.Float64,
        "incident": pl.Boolean,
        "held_until": TIME,
        "cap": pl.Int64,
        "validators": pl.String,
        "honour_rate": pl.Float64,
        "best_hour": pl.Int64,
    }
)
SOURCE_STATS = schema_of(
    {
        "source": pl.String,
        "kind": pl.String,
        "pages": pl.Int64,
        "precision": pl.Float64,
        "recall": pl.Float64,
        "verdict": pl.String,
        "last_read_at": TIME,
        "complete": pl.Boolean,
        "error": pl.String,
        "revisit_hours": pl.Float64,
    }
)
PLAN_STATS = schema_of(
    {
        "plan_id": pl.String,
        "as_of": TIME,
        "budget": pl.Float64,
        "budget_unit": pl.String,
        "visits": pl.Int64,
        "expected_spend": pl.Float64,
        "expected_changes": pl.Float64,
        "freshness": pl.Float64,
        "up_to_date": pl.Float64,
    }
)
CHECKS = schema_of(
    {"as_of": TIME, "name": pl.String, "severity": pl.String, "subject": pl.String, "message": pl.String}
)

Table = Literal["fetches", "pages", "signals", "reads", "links", "lent"]
SCHEMAS: dict[Table, pl.Schema] = {
    "fetches": FETCHES,
    "pages": PAGES,
    "signals": SIGNALS,
    "reads": READS,
    "links": LINKS,
}
INPUTS: dict[Table, pl.Schema] = SCHEMAS | {"fetches": FETCH_INPUTS}
REQUIRED: dict[Table, tuple[str, ...]] = {
    "fetches": ("url", "fetched_at", "status"),  # an item export needs no status
    "pages": ("url",),
    "signals": ("url", "seen_at", "source"),
}
TIME_COLUMN: dict[Table, str] = {"fetches": "fetched_at", "signals": "seen_at", "reads": "read_at"}
TIME_COLUMN |= {"links": "seen_at", "lent": "fetched_at"}


@dataclass(frozen=True)
class Batch:
    """Rows on their way into the record.

    `rows` has the table's types, and of its optional columns only those that the input gave. Rows about pages also
    have a canonical `url` and its `key`. `rejects` are the rows that could not be used.
    """

    table: Table
    rows: pl.DataFrame
    rejects: pl.DataFrame | None = None


def complete(rows: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """The rows with exactly the schema's columns, in its order; those that they lack are null."""
    have = set(rows.columns)
    lacking = [null(name, dtype) for name, dtype in schema.items() if name not in have]
    return rows.with_columns(lacking).select(schema.names())


def looked_up(rows: pl.DataFrame, table: pl.DataFrame, on: str | list[str]) -> pl.DataFrame:
    """A left join that keeps the rows in order. It takes no time where the table is empty, as it often is."""
    if table.height:
        return rows.join(table, on=on, how="left", maintain_order="left")
    keys = [on] if isinstance(on, str) else on
    return rows.with_columns(null(name, dtype) for name, dtype in table.schema.items() if name not in keys)
