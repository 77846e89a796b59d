"""The files of a home. Each is written once, under a new name, and belongs to one table."""

import os
import re
import uuid
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import groupby
from pathlib import Path

import polars as pl
from pydantic import BaseModel, ConfigDict
from zlib_ng.zlib_ng import crc32

from recrawl.storage.cache import keep
from recrawl.storage.places import Place, flush, listing, scan_parquet, start_flushing, write_whole
from recrawl.storage.remote import Remote
from recrawl.store import packing
from recrawl.store.tables import FOLDED, RECORD, RESULTS, SCHEMAS, STATE, TIMES
from recrawl.tables import complete, null, schema_of
from recrawl.transforms.history.fold_fetches import Folded
from recrawl.transforms.history.identity import INGEST
from recrawl.transforms.history.state import State, among, by_key, within
from recrawl.transforms.runs import Runs, places
from recrawl.transforms.schemas import ROW_BITS, STORED

# Each run compares these with their checksums. Outcomes grow with the record, and nothing is derived from them.
_CHECKED = FOLDED.keys() - {"outcomes"}
_UNQUERIED = ("versions", "trail", "findings", "events")  # on a disk, these are in Arrow's format
NAME = re.compile(r"part-[0-9a-f]{20}\.(?:parquet|arrow)")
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
    packed: bool = False  # see packing.py


def folder(root: Place, table: str) -> Place:
    return root / ("record" if table in RECORD else "derived") / table


@cache
def on_disk(table: str) -> pl.Schema:
    return schema_of({name: pl.String if dtype == pl.Enum else dtype for name, dtype in SCHEMAS[table].items()})


def write_part(root: Place, table: str, rows: pl.DataFrame) -> Part:
    """Write rows, in the order of their keys, as a file that the home does not hold until it is committed."""
    from recrawl.store import arrow, parquet  # here, since Arrow is slow to load and most readers do without it

    keys, blank = ALL_KEYS, [column.name for column in rows if column.null_count() == rows.height]
    sent = isinstance(root, Remote)
    mapped = table in _UNQUERIED and not sent
    path, crc = folder(root, table) / f"part-{uuid.uuid4().hex[:20]}.{'arrow' if mapped else 'parquet'}", 0
    if rows.height:
        rows = rows.drop(name for name in blank if name in SCHEMAS[table] and name != TIMES.get(table))
    if "key" in rows.columns and rows.height:
        rows = rows if rows["key"].is_sorted() else by_key(rows)
        keys = (rows["key"][0], rows["key"][-1])
    if packed := table in packing.REPEATS and sent:
        rows = packing.packed(table, rows)

    def write(to: Path) -> None:
        nonlocal crc
        # What is written anew each night is not worth compressing, unless it goes over a network.
        compact = table in RECORD or table in ("outcomes", "steps", "votes") or sent
        if mapped:
            arrow.write(rows, to)
        else:
            parquet.write(rows, to, compact, ("key", "day", "seq", TIMES.get(table, "")), sent)
        crc = checksum(to)
        keep(path, to)

    write_whole(path, write, durable=False)
    if table not in _CHECKED:
        start_flushing(path)
    times = rows[TIMES[table]] if table in TIMES else pl.Series()
    return Part.model_validate(
        {
            "table": table,
            "name": path.name,
            "rows": rows.height,
            "keys": keys,
            "first_at": times.min(),
            "last_at": times.max(),
            "ingests": _ingests(rows["row_id"]) if table in (*STORED, "rejects") else (),
            "blank": blank,
            "crc": crc,
            "packed": packed,
        }
    )


def _ingests(row_ids: pl.Series) -> list[int]:
    ends = {each >> ROW_BITS for each in (row_ids.min(), row_ids.max()) if isinstance(each, int)}
    return sorted(ends if len(ends) < 2 else (row_ids // 2**ROW_BITS).unique())


def checksum(path: Place) -> int:
    if isinstance(path, Remote):
        return crc32(path.read_bytes())
    crc = 0
    with path.open("rb", buffering=0) as file:
        while block := file.read(2**18):
            crc = crc32(block, crc)
    return crc


def _scanned(table: str, paths: list[Place]) -> pl.LazyFrame:
    """A part lacks the columns that are blank in it."""
    schema = {**on_disk(table), **(scan_parquet(paths[:1]).collect_schema() if table in RESULTS else {})}
    enums = (pl.col(name).cast(dtype) for name, dtype in SCHEMAS[table].items() if dtype == pl.Enum)
    return scan_parquet(paths, schema=schema, missing_columns="insert").with_columns(enums)


def _unpacked(table: str, paths: list[Place]) -> pl.LazyFrame:
    return packing.unpacked(table, _scanned(table, paths))


def _mapped(table: str, paths: Iterable[Place]) -> pl.LazyFrame:
    from recrawl.store import arrow

    return pl.concat(complete(arrow.read(path), SCHEMAS[table]) for path in paths).lazy()


def _reader(part: Part) -> Callable[[str, list[Place]], pl.LazyFrame]:
    """A home may have been copied between a disk and a bucket."""
    return _mapped if part.name.endswith(".arrow") else _unpacked if part.packed else _scanned


@dataclass(frozen=True)
class Parts:
    """Some of a home's files, to read from. It is small enough to send to a worker."""

    root: Place
    parts: tuple[Part, ...]
    addresses: tuple[Part, ...] = ()  # of the whole home, where these are only some of its files

    def of(self, *tables: str) -> list[Part]:
        return [part for part in self.parts if part.table in tables]

    def only(self, parts: Iterable[Part]) -> "Parts":
        return Parts(self.root, tuple(parts), self.addresses or tuple(self.of("addresses")))

    def path(self, part: Part) -> Place:
        return folder(self.root, part.table) / part.name

    def scan(self, table: str, keys: Keys = ALL_KEYS, since: datetime | None = None) -> pl.LazyFrame:
        rows = self.as_stored(table, keys, since)
        if table != "fetches":
            return rows
        rows = rows.join(self._addresses(keys).rename({"url": "address"}), on="key", how="left", maintain_order="left")
        return rows.with_columns(url=pl.coalesce("url", "address")).drop("address")

    def by_key(self, table: str, keys: Keys) -> pl.DataFrame:
        """The rows of `scan`, in the order of their keys. Fetches come far sooner than by a sort of it."""
        if table != "fetches":
            return by_key(self.scan(table, keys).collect())
        rows, known = (by_key(each.collect()) for each in (self.as_stored("fetches", keys), self._addresses(keys)))
        if known.is_empty():
            return rows
        runs = Runs(rows["key"])
        spelt = known["url"][runs.spread(places(known["key"], rows["key"][runs.first]))]
        return rows.with_columns(spelt if rows["url"].null_count() == rows.height else rows["url"].fill_null(spelt))

    def _addresses(self, keys: Keys) -> pl.LazyFrame:
        return self.only(self.addresses or self.parts).as_stored("addresses", keys)

    def as_stored(self, table: str, keys: Keys = ALL_KEYS, since: datetime | None = None) -> pl.LazyFrame:
        """As `scan`, but most fetches lack their `url`, which the record keeps once, in `addresses`."""
        parts = [
            part
            for part in self.of(table)
            if part.keys[0] <= keys[1] and keys[0] <= part.keys[1]
            if not (since and part.last_at and part.last_at < since)
        ]
        if not parts:
            return SCHEMAS[table].to_frame().lazy()
        rows = pl.concat(read(table, [*map(self.path, some)]) for read, some in groupby(parts, _reader))
        if any(part.keys[0] < keys[0] or keys[1] < part.keys[1] for part in parts):
            rows = rows.filter(within(keys))
        if since:
            rows = rows.filter(pl.col(TIMES[table]) >= since)
        # Most logs leave half of the columns empty, and a constant costs nothing to read or to sort.
        blank = set.intersection(*(set(part.blank) for part in parts))
        return rows.with_columns(null(name, dtype) for name, dtype in SCHEMAS[table].items() if name in blank)

    def with_lent(self, keys: Keys = ALL_KEYS, since: datetime | None = None) -> pl.LazyFrame:
        """The fetches that URLs are judged by: their own as they are stored, and those of their aliases."""
        own = self.as_stored("fetches", keys, since)
        return pl.concat([own, self.as_stored("lent", keys, since)]) if self.of("lent") else own

    def state(self, keys: Keys) -> State:
        # The streaming engine would cut a mapped table into pieces, and it would take a copy to join them.
        tables = pl.collect_all((self.scan(table, keys) for table in STATE), engine="in-memory")
        return State(*(rows.rechunk() for rows in tables))

    def rows(self, table: str, keys: pl.Series, since: datetime | None = None) -> pl.DataFrame:
        """Those of some URLs."""
        ordered = keys.sort()
        return self.scan(table, (ordered[0], ordered[-1]) if len(keys) else (1, 0), since).filter(among(keys)).collect()

    def checkpoint(self, keys: pl.Series | Keys) -> Folded:
        """Where a fold of some URLs, or of a range of them, starts."""
        urls, versions, findings = (
            by_key(self.rows(table, keys) if isinstance(keys, pl.Series) else self.scan(table, keys).collect())
            for table in ("checkpoint_urls", "checkpoint_versions", "checkpoint_findings")
        )
        return Folded(State(urls, versions), findings=lambda: findings)

    def steps(self, fetches: pl.DataFrame) -> pl.LazyFrame | None:
        if not self.of("steps"):
            return None
        keys, first = fetches["key"], fetches.select(pl.col("fetched_at").min()).item()
        return self.scan("steps", (keys[0], keys[-1]), first).filter(among(keys))

    def of_ingests(self, table: str, numbers: Collection[int], since: datetime | None = None) -> pl.LazyFrame:
        """The rows that some ingests stored."""
        parts = self.only(part for part in self.of(table) if not set(part.ingests).isdisjoint(numbers))
        return parts.as_stored(table, since=since).filter(INGEST.is_in(list(numbers)))

    def count(self, *tables: str) -> int:
        return sum(part.rows for part in self.of(*tables))

    def page_bytes(self) -> float:
        """What the ledger counts for a download of unknown size."""
        return float(self.scan("ledger").select(pl.col("page_bytes").first().fill_null(0)).collect().item())

    def newest_fetch_at(self, until: datetime) -> datetime | None:
        """The last up to a time, since a row may be dated years ahead by mistake."""
        ends = {part: (part.first_at or until, part.last_at or until) for part in self.of("fetches")}
        across = self.only(part for part, (first, last) in ends.items() if first <= until < last).as_stored("fetches")
        inside = across.select(pl.col("fetched_at").filter(pl.col("fetched_at") <= until).max()).collect().item()
        return max(
            (time for time in (inside, *(last for _, last in ends.values())) if time and time <= until), default=None
        )

    @property
    def horizon(self) -> datetime | None:
        """The time of the newest fetch that retention has dropped."""
        return max((part.last_at for part in self.of("dropped") if part.last_at), default=None)

    def make_durable(self) -> None:
        """Before they are committed. The state need not be, since it is checked before each use."""
        flush(self.path(part) for part in self.parts if part.table not in _CHECKED)

    def are_sound(self) -> bool:
        """Whether the files of the state are still as they were written."""
        if isinstance(self.root, Remote):  # a bucket checks its own bytes, and they are dear to move
            return set(map(self.path, self.of(*FOLDED))) <= listing(self.root / "derived").keys()

        def is_sound(part: Part) -> bool:
            return self.path(part).is_file() and (part.table not in _CHECKED or checksum(self.path(part)) == part.crc)

        with ThreadPoolExecutor(os.cpu_count()) as workers:
            return all(workers.map(is_sound, self.of(*FOLDED)))
