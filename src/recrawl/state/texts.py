"""Keep the text of a home's pages: each block and each copy once, for as long as a fetch refers to it."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from itertools import chain

import polars as pl

from recrawl.runner import Runner, ranges
from recrawl.storage.places import remove
from recrawl.store.home import Change
from recrawl.store.parts import Keys, Part, Parts, write_part
from recrawl.transforms.content import blocks, sightings, template
from recrawl.transforms.content.blocks import COPY, OUTER
from recrawl.transforms.history.state import among

_BLOCK = ["key", "number"]
BLOCKS_A_READING = 200
_NO_TEXT = pl.lit(None, pl.String)


def shards(change: Change) -> list[Keys]:
    """So many that each one's blocks, and its fetches' few columns, fit in memory."""
    parts = change.parts
    fetches = parts.only(part for part in parts.of("fetches") if "copy" not in part.blank).count("fetches")
    rows = parts.count("blocks", "steps") + fetches // 4 + BLOCKS_A_READING * parts.count("readings")
    return ranges(change.settings.compute, rows)


def take_in(change: Change, runner: Runner) -> None:
    """Turn the change's readings into blocks and copies."""
    parts, keep_text = change.parts, change.settings.storage.keep_text
    if parts.of("readings"):
        work = partial(_take_in, parts.only(parts.of("readings", "blocks", "copies")), keep_text)
        written = parts.only(chain(*runner.over_shards("keep text", work, shards(change))))
        for table, on, text in (("blocks", _BLOCK, pl.col("text").is_null()), ("copies", COPY, ~pl.col("has_text"))):
            if keep_text:  # those that were held without their text have come again
                bare = parts.scan(table).filter(text).select(on)
                drop(change, table, bare.join(written.scan(table), on=on, how="semi").collect())
        change.swap(parts.of("readings"), written.parts)
        remove(map(parts.path, parts.of("readings")))  # no commit ever holds them
    if not keep_text:
        _edit(change, "blocks", lambda rows: rows.with_columns(text=_NO_TEXT), "text")
        _edit(change, "copies", lambda rows: rows.with_columns(title=_NO_TEXT, has_text=False), "title")
        _edit(change, "changes", lambda rows: rows.with_columns(diff=_NO_TEXT), "diff")


def _take_in(parts: Parts, keep_text: bool, keys: Keys) -> list[Part]:
    known = parts.scan("copies", keys).filter(pl.col("has_text") | (not keep_text)).select(COPY)
    readings = parts.scan("readings", keys).join(known, on=COPY, how="anti").unique(COPY).collect()
    if readings.is_empty():
        return []
    held = parts.scan("blocks", keys).filter(among(readings["key"])).with_columns(has_text=pl.col("text").is_not_null())
    found = blocks.taken_in(readings.sort(COPY), held.drop("text").collect(), keep_text)
    return [
        write_part(parts.root, table, rows)
        for table, rows in zip(("copies", "blocks"), found, strict=True)
        if rows.height
    ]


def prune(change: Change, runner: Runner, edited: pl.Series | None = None) -> None:
    """Let go of the text that no fetch refers to any more: of some URLs, or of all."""
    work = partial(_unused, change.parts, edited)
    copies, unused = map(pl.concat, zip(*runner.over_shards("prune text", work, shards(change)), strict=True))
    drop(change, "copies", copies)
    drop(change, "blocks", unused)


def _unused(parts: Parts, edited: pl.Series | None, keys: Keys) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A copy goes too if some of its blocks were lost. What retention has left of the template stays."""
    fetches, past, copies, held = (
        rows.filter(pl.lit(True) if edited is None else among(edited))
        for rows in (
            parts.with_lent(keys),
            *(parts.as_stored(each, keys) for each in ("checkpoint_sightings", "copies", "blocks")),
        )
    )
    used = copies.join(pl.concat([fetches.select(COPY), past.select(COPY)]), on=COPY, how="semi")
    members = used.select(*COPY, number="numbers").explode("number").collect().lazy()
    broken = members.join(held, on=_BLOCK, how="anti")
    whole = used.select(COPY).join(broken, on=COPY, how="anti")
    unused = held.join(members.join(whole, on=COPY, how="semi"), on=_BLOCK, how="anti")
    if parts.of("checkpoint_sightings"):
        unused = unused.filter(~(pl.col("text").is_null() & _tells_of_the_template(parts)))
    return copies.select(COPY).join(whole, on=COPY, how="anti").collect(), unused.select(_BLOCK).collect()


def _tells_of_the_template(parts: Parts) -> pl.Expr:
    shared = parts.scan("lessons").select("slot").collect()["slot"]
    return (pl.col("role") == OUTER) & (pl.col("link").is_not_null() | template.text_slot().is_in(shared.implode()))


def expire(change: Change, until: datetime, runner: Runner) -> None:
    """Before the fetches up to a time are dropped: keep their last sightings, and no text but that of the latest."""
    _edit(change, "changes", lambda rows: rows.with_columns(pl.when(pl.col("seen_at") >= until).then("diff")), "diff")
    if not change.parts.of("copies"):
        return
    found = runner.over_shards("expire text", partial(_expire, change.parts, until), shards(change))
    written, steps, copies, texts = zip(*found, strict=True)
    change.swap(change.parts.of("checkpoint_sightings"), chain(*written))
    drop(change, "steps", pl.concat(steps))
    for table, old, blank in (
        ("copies", copies, {"title": _NO_TEXT, "has_text": False}),
        ("blocks", texts, {"text": _NO_TEXT}),
    ):
        _update(change, table, pl.concat(old).with_columns(**blank))


def _expire(parts: Parts, until: datetime, keys: Keys) -> tuple[list[Part], pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The checkpoint, the steps that it lacks, and the copies and blocks whose text is no longer needed."""
    time, on = pl.col("fetched_at"), ["key", "fetched_at"]
    copies, fetches = parts.scan("copies", keys), parts.with_lent(keys)
    old = fetches.filter(time < until, among(copies.select("key").collect()["key"]))
    steps = (
        parts.scan("steps", keys)
        .filter(time < until)
        .select(*on, "wall", opens=pl.col("after").is_not_null())
        .collect()
    )
    kept = sightings.checkpoint(sightings.of_record(old, parts.scan("checkpoint_sightings", keys)), steps)
    read = pl.concat([kept.lazy().filter("is_read").select(COPY), fetches.filter(time >= until).select(COPY)])
    numbers = copies.join(read, on=COPY, how="semi").select("key", number="numbers").explode("number")
    unread = parts.scan("blocks", keys).filter(pl.col("text").is_not_null()).join(numbers, on=_BLOCK, how="anti")
    return (
        [write_part(parts.root, "checkpoint_sightings", kept.drop("is_read"))] if kept.height else [],
        steps.select(on).join(kept, on=on, how="anti"),
        copies.filter("has_text").select(COPY).join(read, on=COPY, how="anti").collect(),
        unread.select(_BLOCK).collect(),
    )


def drop(change: Change, table: str, doomed: pl.DataFrame) -> None:
    """Remove the rows that agree with one of these in all its columns."""
    for part in _holding(change, table, doomed):
        change.rewrite(
            part,
            change.parts.only([part])
            .scan(table)
            .collect()
            .join(doomed, on=doomed.columns, how="anti", maintain_order="left"),
        )


def _update(change: Change, table: str, values: pl.DataFrame) -> None:
    """The first two columns say which rows get the others."""
    on = values.columns[:2]
    for part in _holding(change, table, values.select(on)):
        rows = change.parts.only([part]).scan(table).collect()
        change.rewrite(part, rows.update(values, on=on, include_nulls=True, maintain_order="left"))


def _holding(change: Change, table: str, rows: pl.DataFrame) -> list[Part]:
    def holds(part: Part) -> bool:
        found = (
            change.parts.only([part]).scan(table).select(rows.columns).join(rows.lazy(), on=rows.columns, how="semi")
        )
        return not found.collect().is_empty()

    return [*filter(holds, change.parts.of(table))] if rows.height else []


def _edit(change: Change, table: str, edit: Callable[[pl.DataFrame], pl.DataFrame], column: str) -> None:
    """Rewrite the files in which a column has values, if the edit takes any away."""
    for part in (each for each in change.parts.of(table) if column not in each.blank):
        rows = change.parts.only([part]).scan(table).collect()
        if (edited := edit(rows))[column].count() < rows[column].count():
            change.rewrite(part, edited)
