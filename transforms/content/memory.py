"""The tables of this room in memory, as one shard."""

from collections.abc import Callable
from typing import TypeVar

import polars as pl

from recrawl.transforms.content import blocks, learning
from recrawl.transforms.content.learning import Revision
from recrawl.transforms.content.schemas import KEPT, LEARNED
from recrawl.transforms.history.state import Scan, among

T = TypeVar("T")


class InMemory:
    """A `learning.Store`, which goes on from the tables of another if it is given one."""

    def __init__(self, other: "InMemory | None" = None) -> None:
        self.tables: dict[str, pl.DataFrame] = (
            dict(other.tables) if other else {table: schema.to_frame() for table, schema in (KEPT | LEARNED).items()}
        )

    def take_in(self, readings: pl.DataFrame, fetches: pl.DataFrame, new: pl.DataFrame, edited: pl.Series) -> pl.Series:
        """Gives the keys of the URLs whose past is now judged otherwise. `fetches` are all, with the `new` ones."""
        before = dict(self.tables)
        if (readings := readings.join(before["copies"], on=blocks.COPY, how="anti")).height:
            held = before["blocks"].with_columns(has_text=True)
            for table, rows in zip(("copies", "blocks"), blocks.taken_in(readings, held, True), strict=True):
                self.put(table, pl.concat([before[table], rows]))
        if new["lender"].count():
            found = blocks.borrowed(new, self.get("copies").lazy(), self.get("blocks").lazy())
            for table, rows in zip(("copies", "blocks"), found, strict=True):
                self.put(table, pl.concat([self.get(table), rows]))
        if self.get("copies").is_empty():
            return edited.clear()
        due = pl.concat([new.select("key", since="fetched_at"), edited.to_frame().with_columns(since=learning.EVER)])
        if (due := due.filter(among(self.get("copies")["key"]))).is_empty():
            return due["key"]
        self.put("fetches", fetches)
        learning.learn(self, due.group_by("key").min())
        return learning.revised(before["steps"].lazy(), self.get("steps").lazy(), before["spans"].lazy())

    def over(self, name: str, work: Callable[[Scan], T]) -> list[T]:
        return [work(lambda table: self.tables[table].lazy())]

    def revise(self, name: str, work: Callable[[Scan], Revision]) -> pl.DataFrame:
        [(due, tables)] = self.over(name, work)
        for table, rows in tables.items():
            self.put(table, pl.concat([learning.until_then(self.get(table).lazy(), due).collect(), rows]))
        return due

    def get(self, table: str) -> pl.DataFrame:
        return self.tables[table]

    def put(self, table: str, rows: pl.DataFrame) -> None:
        self.tables[table] = rows
