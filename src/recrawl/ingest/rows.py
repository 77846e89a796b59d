"""Turn the batches of one file into parts of the record, here or on a cluster's worker."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import NamedTuple

import polars as pl

from recrawl.errors import RecrawlError
from recrawl.ingest.bodies import readings_of
from recrawl.ingest.gate import Gate
from recrawl.readers import hive
from recrawl.readers.bundles import FILE, Bundle
from recrawl.readers.files import LogFile
from recrawl.readers.table import read_table
from recrawl.settings.logs import Ingest
from recrawl.storage.places import Place
from recrawl.store.edits import rows_by_ingest
from recrawl.store.manifest import Ingested
from recrawl.store.parts import Part, write_part
from recrawl.tables import REJECTS, TIME_COLUMN, Batch
from recrawl.transforms.history.fold import stored
from recrawl.transforms.history.identity import INGEST
from recrawl.transforms.schemas import KEYED, ROW_BITS

Write = Callable[[str, pl.DataFrame], object]


class Stored(NamedTuple):
    """All that a worker tells of a log."""

    entry: Ingested
    parts: list[Part]
    newest: datetime
    gate: Gate


def store(entry: Ingested, batches: Iterable[Batch], gate: Gate, write: Write) -> tuple[datetime, int]:
    """Number the rows, and count in the entry those that pass. Gives the newest time, and the unchanged signals."""
    first_id = row_id = entry.number << ROW_BITS
    newest, unchanged = entry.ingested_at, 0
    for batch in batches:
        if batch.table == "reads":
            entry.table = "signals"
            unchanged += int(batch.rows["unchanged"].sum())
        if batch.table == "fetches":
            batch = replace(batch, rows=gate.bodies.with_copies(batch.rows))
        if batch.rows.height and (rows := gate.admit(batch.table, numbered := stored(batch, row_id))).height:
            _write(batch.table, rows, batch.rows.with_columns(numbered["row_id"]), gate, write)
            entry.rows += rows.height * (batch.table in KEYED)
            if batch.table in TIME_COLUMN:
                newest = max(newest, rows.select(pl.col(TIME_COLUMN[batch.table]).max()).item())
        row_id += batch.rows.height
        rejects = REJECTS.to_frame() if batch.rejects is None else batch.rejects
        if rejects.height and (rejects := gate.admit("rejects", rejects)).height:
            write("rejects", rejects.with_columns(row_id=pl.lit(first_id, pl.Int64)))
            entry.rejected += rejects.height
    return newest, unchanged


def _write(table: str, rows: pl.DataFrame, given: pl.DataFrame, gate: Gate, write: Write) -> None:
    """Some admitted rows, with the text and the links that were `given` beside them."""
    rows, links = gate.links.take(rows, given)
    for name, some in ((table, rows), ("readings", readings_of(given, rows)), ("links", gate.admit("links", links))):
        if some.height:
            write(name, some)


def store_bundle(bundle: Bundle, entries: list[Ingested], gate: Gate, write: Write) -> list[datetime]:
    """The same for small logs that were read together, whose entries have numbers in a row."""
    first_id = (pl.col(FILE) + entries[0].number) * (1 << ROW_BITS)
    row_ids = bundle.rows.select(row_id=first_id + pl.int_range(pl.len()).over(FILE))
    read = gate.bodies.with_copies(bundle.rows)
    rows = gate.admit("fetches", stored(Batch("fetches", read), 0).with_columns(row_ids))
    rejects = gate.admit("rejects", bundle.rejects.with_columns(row_id=first_id).drop(FILE))
    _write("fetches", rows, read.with_columns(row_ids), gate, write)
    if rejects.height:
        write("rejects", rejects)
    found = rows.group_by(INGEST).agg(pl.len(), pl.col("fetched_at").max()).rows_by_key("row_id", unique=True)
    rejected, times = rows_by_ingest(rejects.lazy()), []
    for entry, end in zip(entries, bundle.open_ends, strict=True):
        entry.rows, newest = found.get(entry.number, (0, entry.ingested_at))
        entry.rejected, entry.open_end = rejected[entry.number], end
        times.append(newest)
    return times


def store_log(root: Place, settings: Ingest, gate: Gate, file: LogFile, entry: Ingested) -> Stored | None:
    """On a worker. None for a log with a fault, which is told when it is read again by the coordinator."""
    entry, gate, parts = entry.model_copy(), deepcopy(gate), []
    try:
        with file.at_hand() as file:
            entry.digest = hive.digest(file, "fetches", settings)
            batches = read_table(file, "fetches", settings, on_open_end=partial(setattr, entry, "open_end"))
            newest, _ = store(entry, batches, gate, lambda table, rows: parts.append(write_part(root, table, rows)))
    except RecrawlError:
        return None
    return Stored(entry, parts, newest, gate)
