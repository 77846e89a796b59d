"""Bring the verdicts on copies in step with the record. A home and a `Planner` both run this, a shard at a time.

    sightings ─ turns ─ walls ─ steps and votes ─ lessons ─ verdicts

Each table is a function of the record alone. What is `due` only says which part of it to work out again: for each key,
the time `since` which anything may differ.
"""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import polars as pl

from recrawl.tables import TIME
from recrawl.transforms import tuning
from recrawl.transforms.content import compare, noise, sightings, template, walls
from recrawl.transforms.content.blocks import COPY
from recrawl.transforms.content.schemas import SPANS, STEPS, TURNS, VOTES
from recrawl.transforms.history.state import Scan, among
from recrawl.transforms.schemas import JUDGED_COPIES

T = TypeVar("T")
EVER = pl.lit(datetime(1, 1, 2, tzinfo=UTC), TIME)
_LOT_BLOCKS = 400_000  # that are spread out at a time


class Revision(NamedTuple):
    """Rows that take the place of those of some keys from some time on."""

    due: pl.DataFrame
    tables: dict[str, pl.DataFrame]


class Store(Protocol):
    def over(self, name: str, work: Callable[[Scan], T]) -> list[T]: ...
    def revise(self, name: str, work: Callable[[Scan], Revision]) -> pl.DataFrame:
        """Gives all that was due."""

    def get(self, table: str) -> pl.DataFrame: ...
    def put(self, table: str, rows: pl.DataFrame) -> None: ...


def learn(store: Store, due: pl.DataFrame) -> None:
    spans, turned = map(pl.concat, zip(*store.over("follow", partial(_follow, due)), strict=True))
    store.put("spans", spans := pl.concat([store.get("spans").filter(~among(due["key"])), spans]))
    earlier = store.get("turns")
    store.put(
        "turns", turned := _walled(store, pl.concat([until_then(earlier.lazy(), _open_walls(due)).collect(), turned]))
    )
    ends = pl.concat(each.select("key", "wall_until", since="fetched_at").drop_nulls() for each in (earlier, turned))
    due = store.revise("compare", partial(_compare, _earliest(due, ends.filter(ends.is_unique()))))

    doubted = pl.concat(store.over("find noise", _doubted)).unique()
    counts = zip(*store.over("tally", partial(_tally, doubted)), strict=True)
    (tallies, shown, linked, edits), earlier = map(pl.concat, counts), store.get("lessons")
    lessons = pl.concat(
        [noise.lessons(tallies), template.shared(shown, spans), template.menus(linked), template.together(edits, spans)]
    )
    store.put("lessons", lessons.sort(pl.all()))
    store.revise("judge copies", partial(_judge, due, _difference(earlier, lessons)))


def verdicts(steps: pl.LazyFrame) -> pl.LazyFrame:
    """What the fold needs of the steps."""
    return steps.select(JUDGED_COPIES.names()).filter(pl.col("wall") | pl.col("edited").is_not_null())


def revised(old_steps: pl.LazyFrame, new_steps: pl.LazyFrame, old_spans: pl.LazyFrame) -> pl.Series:
    """The keys of the URLs that have another verdict on a fetch which had been folded."""
    rows = pl.concat(map(verdicts, (old_steps, new_steps))).join(old_spans, on="key")
    folded = rows.filter(pl.col("fetched_at") <= pl.col("last_at")).collect()
    return folded.filter(folded.is_unique())["key"].unique()


def from_then_on(rows: pl.LazyFrame, due: pl.DataFrame) -> pl.LazyFrame:
    rows = rows.filter(pl.col("fetched_at") >= pl.lit(due["since"].min(), TIME))  # which spares most files
    rows = rows.join(due.lazy().rename({"since": "due"}), on="key", maintain_order="left")
    return rows.filter(pl.col("fetched_at") >= pl.col("due")).drop("due")


def until_then(rows: pl.LazyFrame, due: pl.DataFrame) -> pl.LazyFrame:
    rows = rows.join(due.lazy().rename({"since": "due"}), on="key", how="left", maintain_order="left")
    return rows.filter((pl.col("fetched_at") < pl.col("due")).fill_null(True)).drop("due")


def _earliest(*due: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(each.select("key", "since") for each in due).group_by("key").min()


def _sightings(scan: Scan, keys: pl.Series) -> pl.DataFrame:
    return sightings.of_record(*(scan(table).filter(among(keys)) for table in ("fetches", "checkpoint_sightings")))


def _hosts(scan: Scan, keys: pl.Series) -> pl.DataFrame:
    """Of those that have copies."""
    return scan("copies").filter(among(keys)).select("key", "host").unique("key").collect()


def texts_of(scan: Scan, rows: pl.DataFrame, with_text: bool = True) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The copies on both sides of some rows, and their blocks."""
    wanted = pl.concat(rows.select("key", copy=name) for name in ("copy", "old_copy")).lazy()
    copies = scan("copies").filter(among(rows["key"])).join(wanted, on=COPY, how="semi").collect()
    numbers = copies.select("key", number="numbers").explode("number").unique().lazy()
    blocks = scan("blocks").filter(among(rows["key"])).join(numbers, on=["key", "number"], how="semi")
    if not with_text:
        blocks = blocks.with_columns(text=pl.lit(None, pl.String))
    return copies, blocks.collect()


def _follow(due: pl.DataFrame, scan: Scan) -> tuple[pl.DataFrame, pl.DataFrame]:
    hosts, time = _hosts(scan, due["key"]), pl.col("fetched_at")
    seen = _sightings(scan, hosts["key"])
    spans = seen.group_by("key").agg(first_at=time.filter(pl.col("copy").is_not_null()).min(), last_at=time.max())
    seen = walls.abrupt(seen, scan("copies").drop("numbers", "title").filter(among(hosts["key"])).collect())
    seen, found = from_then_on(seen.lazy(), _open_walls(due)).collect(), [TURNS.to_frame()]
    if seen["abrupt"].any():
        found.append(walls.turns(seen, partial(texts_of, scan)))
    return spans.drop_nulls().join(hosts, on="key").select(SPANS.names()), pl.concat(found)


def _open_walls(due: pl.DataFrame) -> pl.DataFrame:
    """A sighting bears on the turns before it, for as long as a wall can last."""
    return due.with_columns((pl.col("since") - tuning.USUAL_DAYS).clip(EVER))


def _walled(store: Store, turned: pl.DataFrame) -> pl.DataFrame:
    if turned.is_empty():
        return turned
    suspects = walls.suspected(turned)
    doubts = walls.in_doubt(suspects)
    return walls.settled(turned, suspects, pl.concat(store.over("count replies", partial(_asked, doubts))))


def _asked(doubts: pl.DataFrame, scan: Scan) -> pl.DataFrame:
    hosts = scan("spans").filter(pl.col("host").is_in(doubts["host"].implode())).select("key", "host").collect()
    return walls.asked(_sightings(scan, hosts["key"]).join(hosts, on="key"), doubts)


def _compare(due: pl.DataFrame, scan: Scan) -> Revision:
    """The steps and votes that are due. The steps are yet to be judged."""
    col, hosts, on = pl.col, _hosts(scan, due["key"]), ["key", "fetched_at", "content"]
    seen = walls.with_walls(_sightings(scan, hosts["key"]), scan("turns").collect())
    seen = seen.join(hosts.join(due, on="key").rename({"since": "due"}), on="key", maintain_order="left")
    labels = scan("copies").select(*COPY, "label").filter(among(hosts["key"])).collect()
    seen = seen.join(labels, on=COPY, how="left", maintain_order="left")
    seen = seen.with_columns(pl.when(col("label").is_not_null()).then("copy"), fresh=col("fetched_at") >= col("due"))
    followed = sightings.followed(seen)
    steps, voting = sightings.steps_of(seen.filter("fresh"), followed.filter("fresh")), noise.voting(followed)
    past = followed.filter("is_step", ~col("fresh"), col("nth") > 0).select(on).group_by("key").tail(noise.MEMORY)
    earlier = scan("steps").select(*on, "slots").join(past.lazy(), on=on, how="semi").collect()

    compared, cast = [STEPS.to_frame()], [VOTES.to_frame()]
    needed = pl.concat(each.select(*COPY, "old_copy") for each in (steps, voting))
    copies, blocks = texts_of(scan, needed, with_text=False)
    for lot in map(among, _lots(needed, copies)):
        slots = noise.filled(copies.filter(lot), blocks.filter(lot))
        some = noise.with_differences(steps.filter(lot).drop("slots", "outer"), slots)
        differed = pl.concat([earlier.filter(lot), some.select(earlier.columns)]).join(followed, on=on)
        compared.append(some.select(STEPS.names()))
        cast.append(noise.votes(voting.filter(lot), differed, slots))
    own = pl.concat([hosts["key"], scan("steps").select("key").unique().collect()["key"]])
    return Revision(due.filter(among(own)), {"steps": pl.concat(compared), "votes": pl.concat(cast)})


def _lots(rows: pl.DataFrame, copies: pl.DataFrame) -> Iterator[pl.Series]:
    """The keys of the rows, so many at a time that their blocks fit in memory."""
    sizes = rows.join(copies.select(*COPY, size=pl.col("numbers").list.len()), on=COPY, how="left")
    sizes = sizes.group_by("key").agg(pl.col("size").cast(pl.Int64).sum()).sort("key")
    for lot in sizes.with_columns(lot=pl.col("size").cum_sum() // _LOT_BLOCKS).partition_by("lot"):
        yield lot["key"]


def _doubted(scan: Scan) -> pl.Series:
    return noise.doubted(scan("votes"))


def _tally(doubted: pl.Series, scan: Scan) -> list[pl.DataFrame]:
    blocks = scan("blocks")
    counts = (template.showing(blocks), template.linking(blocks), template.edits(scan("steps")))
    return [noise.tally(scan("votes"), doubted), *pl.collect_all(counts)]


def _difference(earlier: pl.DataFrame, now: pl.DataFrame) -> pl.DataFrame:
    """Each slot whose lessons differ, and the time `since` which they do."""
    col, lessons = pl.col, pl.concat([earlier, now])
    ends = lessons.filter(lessons.is_unique()).with_columns(col("since").fill_null(EVER))
    # A lesson that has only come to an end, or gone on for longer, is as it was until then.
    ends = ends.group_by("kind", "slot", "since").agg(pl.len(), col("until").min())
    since = pl.when(col("len") > 1).then("until").otherwise("since")
    return ends.group_by("slot").agg(since=since.min())


def _judge(due: pl.DataFrame, revised: pl.DataFrame, scan: Scan) -> Revision:
    due = _earliest(due.join(scan("spans").select("key").collect(), on="key", how="semi"), _affected(revised, scan))
    steps = from_then_on(scan("steps"), due).collect()
    copies, blocks = texts_of(scan, steps, with_text=bool(steps["across"].any()))
    lessons, judged = scan("lessons").collect(), [STEPS.to_frame()]
    for keys in _lots(steps, copies):
        lot = among(keys)
        judged.append(compare.judged(steps.filter(lot), copies.filter(lot), blocks.filter(lot), lessons))
    return Revision(due, {"steps": pl.concat(judged)})


def _affected(revised: pl.DataFrame, scan: Scan) -> pl.DataFrame:
    """The keys that have a block in a slot whose lessons differ, and the time since which that can matter."""
    col = pl.col
    if revised.is_empty():
        return revised.select(key="slot", since="since")
    blocks = scan("blocks").drop("text").collect()
    slots = pl.concat(
        [
            noise.slots_of(blocks).select("key", "number", "slot"),
            blocks.select("key", "number", slot=template.text_slot()),
        ]
    )
    met = slots.join(revised, on="slot").group_by("key", "since").agg(col("number").min())
    # Blocks are numbered as they come, so a copy whose numbers are all lower lacks it.
    steps = scan("steps").filter(among(met["key"])).select(*COPY, "fetched_at")
    steps = steps.join(scan("copies").select(*COPY, "highest"), on=COPY).join(met.lazy(), on="key")
    first = steps.filter(col("highest") >= col("number")).group_by("key", "since").agg(col("fetched_at").min())
    return first.select("key", since=pl.max_horizontal("since", "fetched_at")).collect()
