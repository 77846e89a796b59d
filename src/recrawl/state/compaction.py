"""Keep a home from slowing down or swelling by merging small files."""

import polars as pl

from recrawl.state import activity
from recrawl.store import damage
from recrawl.store.home import Home
from recrawl.store.outcomes import standing
from recrawl.store.parts import Part, write_part
from recrawl.transforms.history.state import add_up
from recrawl.transforms.schemas import STORED

GROWING: tuple[str, ...] = (
    *STORED,
    "addresses",
    "rejects",
    "changes",
    "written_off",
    "checkpoint_activity",
    "checkpoint_findings",
)
GROWING += ("activity", "repeats", "outcomes", "blocks", "copies", "steps", "votes", "lent")
SMALL_ROWS, MERGED_ROWS, TOLERATED_PARTS = 250_000, 750_000, 16


def compact(home: Home) -> None:
    """Merge the small files of any table that has many. No row is dropped."""
    parts = home.parts
    tables = {table: [part for part in parts.of(table) if part.rows < SMALL_ROWS] for table in GROWING}
    if not (crowded := {table: small for table, small in tables.items() if len(small) > TOLERATED_PARTS}):
        return
    with home.changing() as change:
        for table, small in crowded.items():
            damage.refuse(damage.find(change.parts.only(small)))  # or damage would get a new checksum
            for group in _groups(small):
                rows = change.parts.only(group).as_stored(table).collect()
                change.swap(group, [write_part(home.root, table, _ordered(table, rows))])


def _groups(parts: list[Part]) -> list[list[Part]]:
    groups: list[list[Part]] = [[]]
    rows = 0
    for part in parts:
        if rows >= MERGED_ROWS:
            groups.append([])
            rows = 0
        groups[-1].append(part)
        rows += part.rows
    return groups


def _ordered(table: str, rows: pl.DataFrame) -> pl.DataFrame:
    if table == "activity":
        return activity.keyed(add_up([rows.drop("key")]))
    if table == "checkpoint_activity":
        return add_up([rows]).sort("day", "host")
    if table == "outcomes":
        return standing(rows.lazy()).collect()
    return rows.sort(next(name for name in ("seq", "row_id", "key") if name in rows.columns), maintain_order=True)
