"""The Parquet files of a home. Each is written once, under a new name, and belongs to one table."""

import math
import os
import re
import uuid
import zlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import pairwise
from pathlib import Path

import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ConfigDict

from recrawl.storage.places import Place, listing, scan_parquet, write_whole
from recrawl.storage.remote import Remote
from recrawl.tables import CHECKS, HOST_STATS, PLAN, PLAN_STATS, REJECTS, SOURCE_STATS, URL_STATS, schema_of
from recrawl.transforms import schemas
from recrawl.transforms.history.past import Past
from recrawl.transforms.history.state import State, among, within
from recrawl.transforms.schemas import FOLLOWUP, PLANNED, REPEATS, ROW_BITS, STORED

RECORD: dict[str, pl.Schema] = {
    **{str(table): schema for table, schema in STORED.items()},
    "rejects": schema_of({**REJECTS, "row_id": pl.Int64}),
    "planned": PLANNED,
    "changes": schemas.FEED,
    "plan_stats": PLAN_STATS,
    **schemas.PAST,
    "past_activity": schemas.ACTIVITY,
    "takedowns": schemas.TAKEDOWNS,
    "written_off": schemas.WRITTEN_OFF,
    "checks": CHECKS,
}
STATE = {
    "urls": schemas.URLS,
    "versions": schemas.VERSIONS,
    "recent_signals": schemas.RECENT_SIGNALS,
    "facts": schemas.FACTS,
}
FOLDED = {**STATE, "activity": schemas.ACTIVITY, "repeats": REPEATS, "rulings": schemas.RULINGS}
# The feed's own. Findings and events last only from one step of a commit to the next.
FOLDED |= {"outcomes": schemas.OUTCOMES, "trail": schemas.FINDINGS, "verdicts": schemas.VERDICTS}
FOLDED |= {"findings": schemas.FINDINGS, "events": schemas.EVENTS}
# What the last plan or what-if worked out. `scores` and `sample` have further columns: the factors of each score.
_SCORES = schema_of({"key": pl.UInt64, **URL_STATS, "repeats": pl.Int64, "bytes": pl.Int64})
_SCORES |= schema_of({"on_record": pl.Boolean, "source": pl.String, "full_cost": pl.Float64})
RESULTS = {
    "scores": _SCORES,
    "sample": schema_of({**_SCORES, **dict.fromkeys(("recall", "precision", "last_pace"), pl.Float64)}),
    "chosen": PLAN,
    "host_stats": HOST_STATS,
    "source_stats": SOURCE_STATS,
    "followup": FOLLOWUP,
}
SCHEMAS = RECORD | FOLDED | RESULTS | {"plan": PLAN}
# The state keeps these names until it is next folded, and is read until then.
_FORMERLY = {"spells": "versions", "sightings": "recent_signals"}

_TIME = {"fetches": "fetched_at", "signals": "seen_at", "reads": "read_at", "planned": "planned_at"}
_TIME |= {"past_urls": "last_fetched_at", "changes": "seen_at"}
# A row group has at most about this many rows, so that a lookup of one URL reads little.
ROW_GROUP_ROWS = 16_384
_DISTINCT = ("url", "id", "content_hash", "summary_hash", "etag")
NAME = re.compile(r"part-[0-9a-f]{20}\.parquet")
EMPTY = "empty.parquet"  # DuckDB cannot make a view over no files

Keys = tuple[int, int]
ALL_KEYS = (0, 2**64 - 1)


class Part(BaseModel):
    model_config = ConfigDict(frozen=True)

    table: str
    name: str
    rows: int
    keys: Keys = ALL_KEYS
    first_at: datetime | None = None
    last_at: datetime | None = None
    ingests: tuple[int, ...] = ()
    crc: int | None = None
    blank: tuple[str, ...] = ()  # the columns that are null throughout


def folder(root: Place, table: str) -> Place:
    return root / ("record" if table in RECORD else "derived") / table


def on_disk(schema: pl.Schema) -> pl.Schema:
    return schema_of({name: pl.String if dtype == pl.Enum else dtype for name, dtype in schema.items()})


def write_part(root: Place, table: str, rows: pl.DataFrame) -> Part:
    """Write rows, in the order of their keys, as a file that the home does not hold until it is committed."""
    keys = ALL_KEYS
    if "key" in rows.columns and rows.height:
        rows = rows if rows["key"].is_sorted() else rows.sort("key", maintain_order=True)
        keys = (rows["key"][0], rows["key"][-1])
    path = folder(root, table) / f"part-{uuid.uuid4().hex[:20]}.parquet"
    # Keys, times and hashes shrink little, and what is written anew each night is not worth the time.
    for_text, for_others = ("zstd", "lz4") if table in RECORD else ("lz4", "none")
    if isinstance(root, Remote):  # where bytes are dearer than time
        for_text = for_others = "zstd"
    # Arrow's writer can be told which columns to spare a dictionary and statistics, which halves its time.
    arrow = rows.with_columns(cs.enum().cast(pl.String)).to_arrow(compat_level=pl.CompatLevel.newest())
    writer = partial(
        pq.ParquetWriter,
        schema=arrow.schema,
        data_page_size=2**17,  # stays in the cache while it is compressed
        compression={name: for_text if dtype == pl.String else for_others for name, dtype in rows.schema.items()},
        # So that a query for one URL's fetches need not read them all.
        bloom_filter_options={"url": {"ndv": ROW_GROUP_ROWS, "fpp": 0.02}} if table == "fetches" else None,
        use_dictionary=[name for name, dtype in rows.schema.items() if name not in _DISTINCT and _repeats(dtype)],
        write_statistics=[name for name in rows.columns if name in ("key", "day", "seq", _TIME.get(table))],
    )

    crc = 0

    def write(to: Path) -> None:
        nonlocal crc
        with writer(to) as file:
            for start, end in pairwise(_cuts(rows, keys)):
                file.write_table(arrow.slice(start, end - start), row_group_size=2 * ROW_GROUP_ROWS)
        crc = checksum(to)

    write_whole(path, write)
    times = rows[_TIME[table]] if table in _TIME else pl.Series()
    numbers = rows["row_id"] // 2**ROW_BITS if table in RECORD and "row_id" in rows.columns else pl.Series()
    return Part.model_validate(
        {
            "table": table,
            "name": path.name,
            "rows": rows.height,
            "keys": keys,
            "first_at": times.min(),
            "last_at": times.max(),
            "ingests": numbers.unique().sort().to_list(),
            "blank": [column.name for column in rows if column.null_count() == rows.height],
            "crc": crc,
        }
    )


def _cuts(rows: pl.DataFrame, keys: Keys) -> list[int]:
    """Where row groups begin and end: on the borders of shards, so that a shard reads none but its own rows."""
    groups = rows.height // ROW_GROUP_ROWS
    if "key" not in rows.columns or not groups:
        return [0, rows.height]
    width = 1 << int(math.log2((keys[1] - keys[0]) / groups + 1))
    borders = pl.Series([*range(keys[0] // width * width, keys[1], width)], dtype=pl.UInt64)
    return sorted({0, *rows["key"].search_sorted(borders), rows.height})


def checksum(path: Place) -> int:
    if isinstance(path, Remote):
        return zlib.crc32(path.read_bytes())
    with pa.memory_map(str(path)) as file:
        return zlib.crc32(file.read_buffer())


def _repeats(dtype: pl.DataType) -> bool:
    return dtype in (pl.String, pl.Int16, pl.Int32, pl.Enum)


@dataclass(frozen=True)
class Parts:
    """Some of a home's files, to read from. It is small enough to send to a worker."""

    root: Place
    parts: tuple[Part, ...]

    def of(self, *tables: str) -> list[Part]:
        return [part for part in self.parts if _FORMERLY.get(part.table, part.table) in tables]

    def only(self, parts: Iterable[Part]) -> "Parts":
        return Parts(self.root, tuple(parts))

    def path(self, part: Part) -> Place:
        return folder(self.root, part.table) / part.name

    def scan(self, table: str, keys: Keys = ALL_KEYS, since: datetime | None = None) -> pl.LazyFrame:
        parts = [
            part
            for part in self.of(table)
            if part.keys[0] <= keys[1] and keys[0] <= part.keys[1]
            if not (since and part.last_at and part.last_at < since)
        ]
        if not parts:
            return SCHEMAS[table].to_frame().lazy()
        paths = [self.path(part) for part in parts]
        # A part lacks the columns that were added after it was written.
        schema = {**on_disk(SCHEMAS[table]), **scan_parquet(paths[:1]).collect_schema()}
        rows = scan_parquet(paths, schema=schema, missing_columns="insert")
        if any(part.keys[0] < keys[0] or keys[1] < part.keys[1] for part in parts):
            rows = rows.filter(within(keys))
        if since:
            rows = rows.filter(pl.col(_TIME[table]) >= since)
        # Most logs leave half of the columns empty, and a constant costs nothing to read or to sort.
        blank = set.intersection(*(set(part.blank) for part in parts))
        return rows.with_columns(
            pl.lit(None, dtype).alias(name) if name in blank else pl.col(name).cast(dtype)
            for name, dtype in SCHEMAS[table].items()
            if name in blank or dtype == pl.Enum
        )

    def state(self, keys: Keys) -> State:
        return State(*(rows.rechunk() for rows in pl.collect_all(self.scan(table, keys) for table in STATE)))

    def past(self, keys: Keys, wanted: pl.Series | None = None) -> Past:
        if not self.horizon:
            return Past()
        chosen = pl.lit(True) if wanted is None else among(wanted)
        return Past.of({table: self.scan(table, keys).filter(chosen).collect() for table in schemas.PAST})

    @property
    def horizon(self) -> datetime | None:
        """The time of the newest fetch that the record has let go."""
        return max((part.last_at for part in self.of("past_urls") if part.last_at), default=None)

    def are_sound(self) -> bool:
        """Whether the files of the state are still as they were written."""
        if isinstance(self.root, Remote):  # a bucket checks its own bytes, and they are dear to move
            return set(map(self.path, self.of(*FOLDED))) <= listing(self.root / "derived").keys()

        def is_sound(part: Part) -> bool:
            # Outcomes grow with the record, and nothing is derived from them.
            return self.path(part).is_file() and (part.table == "outcomes" or checksum(self.path(part)) == part.crc)

        with ThreadPoolExecutor(os.cpu_count()) as workers:
            return all(workers.map(is_sound, self.of(*FOLDED)))
