"""Signals on their way into the record: saved sources become rows, and rows that say nothing new are left out."""

import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from functools import cache
from pathlib import Path

import polars as pl

from recrawl.errors import TransientError
from recrawl.readers.files import LogFile
from recrawl.sources.catalog import Known, expand, listing_pages, named
from recrawl.state import aliases
from recrawl.storage.places import workroom
from recrawl.store.home import Home
from recrawl.tables import READS, Batch, complete
from recrawl.transforms.history.state import within
from recrawl.transforms.history.thinning import KEYED_SIGNALS, by_listing, lists_a_url, reads_of, thin, under_first_page
from recrawl.transforms.history.urls import shard_range

ROWS_AT_ONCE = 250_000
_HEAD_BYTES = 65_536
_MARKUP = re.compile(r"<(?!http)|\ufffd\ufffd\x00?<")  # the second is UTF-16, read as UTF-8
_URL_LIST = re.compile(r"(?:#.*\s+)*https?://(?!.*[,;\t]\W?\d{4}-\d\d-\d\d)")
_JSON_TABLE = re.compile(r'"seen.?at"\s*:|\A\{.*\}\s*\n\{', re.IGNORECASE)


def is_saved_source(file: LogFile) -> bool:
    """Whether a file is a sitemap, feed or listing page, as against a signals table."""
    head = b""
    # A file that cannot be read is left to the table reader, which says why.
    try:
        with file.open() as stream:
            head = stream.read(_HEAD_BYTES)
        if head.startswith(b"\x1f\x8b"):
            head = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(head, _HEAD_BYTES)
    except TransientError:
        raise
    except (ValueError, OSError, zlib.error):
        pass
    text = head.decode("utf-8-sig", "replace").lstrip()
    if text.startswith(("{", "[")):
        return not _JSON_TABLE.search(text)
    return bool(_MARKUP.match(text) or _URL_LIST.match(text))


def catalog_of(home: Home, reads: pl.DataFrame | None = None) -> pl.DataFrame:
    """The home's sources one by one, as they stand after any new reads. It needs `update.mend` first."""
    stored = home.scan("reads").select(READS.names()).collect()
    every = stored if reads is None else pl.concat([stored, reads])
    return expand(home.settings.sources, every, Known.of(home.scan))


def saved_batches(home: Home, files: list[LogFile], source: str | None, seen_at: datetime | None) -> Iterator[Batch]:
    """The signals and reads in files that the user's own fetcher saved."""
    from recrawl.sources.saved import read_saved  # the parsers are slow to import, and planning needs none

    with workroom(home.scratch) as folder:
        yield from read_saved(files, source, seen_at, home.settings, catalog_of(home), Path(folder))


def thin_batches(home: Home, batches: Iterable[Batch]) -> Iterator[Batch]:
    """The batches less the signals that the record already holds, plus the URLs that left, and the reads.

    A URL may be in any batch of a read, so signals wait in the scratch folder until the last has come.
    """
    waiting: list[Path] = []
    reads: list[pl.DataFrame] = []
    small: list[pl.DataFrame] = []  # a shop's many pages are written together
    rows, kin = 0, cache(lambda: aliases.stored(home.parts))
    with workroom(home.scratch) as folder:

        def set_aside() -> None:
            waiting.append(Path(folder, f"{len(waiting)}.parquet"))
            pl.concat(small).sort("key").write_parquet(waiting[-1], compression="lz4", row_group_size=20_000)
            small.clear()

        for batch in batches:
            if "source" in batch.rows.columns:
                batch = replace(batch, rows=named(batch.rows, home.settings.sources))
            if batch.table == "reads":
                reads.append(complete(batch.rows, READS))
            elif batch.table != "signals":
                yield batch
            else:
                small.append(kin().respelt(complete(batch.rows, KEYED_SIGNALS), home.settings.rules))
                if (rows := rows + batch.rows.height) >= ROWS_AT_ONCE // 10:
                    set_aside()
                    rows = 0
                if batch.rejects is not None:
                    yield Batch("signals", KEYED_SIGNALS.to_frame(), batch.rejects)
        if small:
            set_aside()
        if waiting or reads:
            new = pl.scan_parquet(waiting, glob=False) if waiting else KEYED_SIGNALS.to_frame().lazy()
            yield from _thinned(home, new, pl.concat([READS.to_frame(), *reads]))


def _thinned(home: Home, new: pl.LazyFrame, told: pl.DataFrame) -> Iterator[Batch]:
    reads = pl.concat([told, reads_of(new.filter(~pl.col("source").is_in(told["source"].implode())))])
    # Settled here, so that the feed follows from the rows alone, whatever the settings become.
    sources = home.settings.sources
    kept = expand(sources, reads).filter("record")["source"].to_list() if any(s.record for s in sources) else []
    new = new.filter(lists_a_url()).with_columns(pl.when(pl.col("source").is_in(kept)).then("fields"))
    record, pages = home.parts, _pages_beside(home, reads)
    of_these = pl.col("source").is_in(pl.concat([reads["source"], pages["source"]]).unique().implode())
    stored, stored_reads = record.scan("signals").filter(of_these), record.scan("reads").filter(of_these).collect()
    shards = 1 + sum(rows.select(pl.len()).collect().item() for rows in (new, stored)) // ROWS_AT_ONCE
    reads = reads.with_columns(unchanged=pl.lit(0, pl.Int64))
    listed = by_listing(reads, pages)
    for shard in range(shards):
        keys = within(shard_range(shard, shards))
        given, held = new.filter(keys).collect(), stored.filter(keys).collect()
        thinned = thin(under_first_page(given, held, pages) if len(pages) else given, listed, held, stored_reads)
        counted = reads.join(thinned.unchanged, on=["source", "read_at"], how="left", maintain_order="left")
        reads = reads.with_columns(pl.col("unchanged") + counted["unchanged_right"].fill_null(0))
        if not thinned.rows.is_empty():
            yield Batch("signals", thinned.rows)
    if not reads.is_empty():
        yield Batch("reads", reads)


def _pages_beside(home: Home, reads: pl.DataFrame) -> pl.DataFrame:
    """Every page of the listings that the reads are pages of."""
    if not any(source.match for source in home.settings.sources):
        return pl.DataFrame(schema={"source": pl.String, "listing": pl.String, "needed": pl.Boolean})
    pages = listing_pages(catalog_of(home, reads))
    return pages.join(pages.join(reads, on="source", how="semi"), on="listing", how="semi")
