"""Take rows out of the record. What they were billed stays, and the change notes whose state must be replayed."""

from collections import Counter
from collections.abc import Collection

import polars as pl

from recrawl.runner import ranges
from recrawl.settings import Settings
from recrawl.store.home import Change
from recrawl.store.manifest import Span
from recrawl.store.parts import Part, Parts
from recrawl.store.tables import TIMES
from recrawl.tables import TIME, Batch, complete
from recrawl.transforms import billing
from recrawl.transforms.history.fold import distinct_reads, stored
from recrawl.transforms.history.identity import INGEST, REQUEST, in_order, paired, without
from recrawl.transforms.history.state import among
from recrawl.transforms.history.thinning import rebase
from recrawl.transforms.history.urls import tokens
from recrawl.transforms.schemas import FOLDS, KEYED, WRITTEN_OFF


def rows_by_ingest(rows: pl.LazyFrame) -> Counter[int]:
    return Counter(dict(rows.group_by(INGEST).len().collect().iter_rows()))


def during(table: str, span: Span) -> pl.Expr:
    """From the span's start up to, but not at, its end."""
    since, until = span
    if not since and not until:
        return pl.lit(True)
    time = pl.col(TIMES[table])
    return (time >= since if since else pl.lit(True)) & (time < until if until else pl.lit(True))


def remove(change: Change, table: str, numbers: Collection[int], when: pl.Expr) -> pl.LazyFrame:
    """Rewrite the table's files without those rows of those ingests, and give the rows."""
    doomed, before = INGEST.is_in(list(numbers)) & when, change.parts
    affected = []
    for part in before.of(table):
        rows = before.only([part]).as_stored(table)
        if not set(part.ingests).isdisjoint(numbers) and rows.select(doomed.any()).collect().item():
            keep(change, part, rows.collect(), rows.filter(~doomed).collect())
            affected.append(part)
    return before.only(affected).scan(table).filter(doomed)


def keep(change: Change, part: Part, rows: pl.DataFrame, kept: pl.DataFrame) -> None:
    """Rewrite a part with some of its rows, and count the others off their ingests."""
    change.rewrite(part, kept)
    if part.table in FOLDS:
        change.edited.append(without(rows, kept["row_id"])["key"].unique())
    if part.table in (*KEYED, "rejects"):
        lost, name = (
            rows_by_ingest(rows.lazy()) - rows_by_ingest(kept.lazy()),
            "rows" if part.table in KEYED else "rejected",
        )
        for entry in (each for each in change.manifest.ingests if each.number in lost):
            setattr(entry, name, max(getattr(entry, name) - lost[entry.number], 0))


def as_written_off(fetches: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Fetches, with no more than tells them apart and what they were billed."""
    rows = billing.charged(fetches, settings).with_columns(
        content=tokens(fetches["content_hash"]), extractor=tokens(fetches["extractor"]), spent_on=pl.lit("fetches")
    )
    return complete(rows.with_columns(owed=True, barred=False), WRITTEN_OFF).cast(WRITTEN_OFF)


def write_off_fetches(change: Change, before: Parts, **fate: pl.Expr) -> None:
    """Keep the bill of the fetches that have left the record since it was `before`. `fate` sets more columns."""
    held = set(change.manifest.parts)
    rewritten = before.only(part for part in before.of("fetches") if part not in held)
    since = min((part.first_at for part in rewritten.parts if part.first_at), default=None)
    nearby = sum(part.rows for part in before.of("fetches") if since and part.last_at and part.last_at >= since)
    for keys in ranges(change.settings.compute, nearby) if since else ():
        was, left = (each.scan("fetches", keys, since).collect() for each in (before, change.parts))
        gone = without(was, left["row_id"])
        was, left = (in_order(each.filter(among(gone["key"])))[0] for each in (was, left))
        # Where another log tells of the same request, the record still has its bill.
        is_gone = pl.col("row_id").is_in(gone["row_id"].implode())
        told = paired(was.sort(is_gone, maintain_order=True), left, REQUEST)["row_id"]
        owed = pl.col("row_id").is_in(without(was, told)["row_id"].implode())
        change.add("written_off", as_written_off(gone, change.settings).with_columns(**fate, owed=owed))


def write_off_days(change: Change, charges: pl.DataFrame, spent_on: str) -> None:
    """Keep the bill of rows that no log can bring again. Each has a `day`."""
    rows = charges.with_columns(fetched_at=pl.col("day").cast(TIME), owed=True, barred=False, spent_on=pl.lit(spent_on))
    change.add("written_off", complete(rows.filter(pl.col("requests") > 0), WRITTEN_OFF).cast(WRITTEN_OFF))


def write_off_reads(change: Change, reads: pl.DataFrame) -> None:
    charges = billing.charged_reads(distinct_reads(reads), change.settings)
    write_off_days(change, charges.with_columns(day=pl.col("read_at").dt.date()), "reads")


def restore_signals(change: Change, removed: pl.LazyFrame) -> None:
    """Later reads left out what they repeated, so they get those values back as rows of their own."""
    gone = removed.collect()
    if gone.is_empty():
        return
    reads = change.parts.scan("reads").collect()
    kept = change.parts.scan("signals").join(gone.lazy(), on="key", how="semi").collect()
    owners = reads.group_by("source", seen_at="read_at").agg(pl.col("row_id").min())
    rows = rebase(gone, kept, reads).join(owners, on=["source", "seen_at"])
    change.add("signals", stored(Batch("signals", rows), 0).with_columns(rows["row_id"]))
