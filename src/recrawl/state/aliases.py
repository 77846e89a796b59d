"""Keep a home's aliases, and lend their fetches to the pages that they stand for."""

from functools import partial
from itertools import chain

import polars as pl

from recrawl.runner import Runner, ranges
from recrawl.state import scans, texts
from recrawl.store.home import Change
from recrawl.store.parts import Keys, Part, Parts, write_part
from recrawl.store.takedowns import Takedown
from recrawl.transforms.content.blocks import borrowed
from recrawl.transforms.history.state import among, within
from recrawl.transforms.site import aliases
from recrawl.transforms.site.aliases import Kin


def stored(parts: Parts) -> Kin:
    return Kin(*(parts.scan(table).collect() for table in Kin._fields))


def catch_up(change: Change, added: Parts, edited: pl.Series | None, runner: Runner) -> bool:
    """After a fold of the `added` parts, in which some URLs or all were `edited`. Gives whether any merge differs."""
    earlier, parts = stored(change.parts), change.parts
    state = parts.only(parts.of("urls", "facts"))
    now = aliases.find(partial(scans.over, state, change.manifest.shard_keys, runner), earlier, change.settings.rules)
    if now.aliases.height:
        now = Kin(now.parameters, now.aliases.filter(~Takedown.of(parts).covers(now.aliases["moved_to"])))
    for table, before, rows in zip(Kin._fields, earlier, now, strict=True):
        if not rows.equals(before):
            change.put(table, rows)
    revised = aliases.revised(earlier, now)
    again = now.merged["key"] if edited is None else pl.concat([revised, edited])
    if len(again) and parts.of("lent"):
        void = parts.scan("lent").select("key", "lender").filter(pl.col("lender").is_in(again.implode())).collect()
        texts.drop(change, "lent", void)
        change.edited += [void["key"]] * bool(void.height)
    # Each alias lends all its fetches once, and from then on the new ones.
    for record, merged in ((parts, now.merged.filter(among(again))), (added, now.merged.filter(~among(again)))):
        if merged.height and record.of("fetches"):
            _lend(change, record.only(record.of("fetches")), merged, runner)
    return bool(len(revised))


def _lend(change: Change, record: Parts, merged: pl.DataFrame, runner: Runner) -> None:
    rows = record.as_stored("fetches").filter(among(merged["key"])).select(pl.len()).collect().item()
    work = partial(_lent, record, change.parts.only(change.parts.of("copies", "blocks")), merged)
    lots = ranges(change.settings.compute, rows * (texts.BLOCKS_A_READING if change.parts.of("copies") else 1))
    change.enter([*chain(*runner.over_shards("lend", work, lots))] if rows else [])


def _lent(record: Parts, text: Parts, merged: pl.DataFrame, keys: Keys) -> list[Part]:
    """For the pages in a range, so that no two workers number one page's blocks."""
    merged = merged.filter(merged.select(key="target").select(within(keys)).to_series())
    tables = {"lent": aliases.lent(record.as_stored("fetches").filter(among(merged["key"])).collect(), merged)}
    if tables["lent"]["copy"].count():
        tables["copies"], tables["blocks"] = borrowed(tables["lent"], text.scan("copies"), text.scan("blocks"))
    return [write_part(record.root, table, rows) for table, rows in tables.items() if rows.height]
