"""The report's part on the feed: the latest changes, what is ignored, and the fields that are likely noise."""

import json
from typing import Any

import polars as pl

from recrawl.report.snapshot import Snapshot
from recrawl.report.tally import ROWS
from recrawl.report.words import Column, Table, number
from recrawl.state import content
from recrawl.store import views

_EXCERPT_CHARS = 120


def latest(snapshot: Snapshot) -> Table:
    """The newest events that stand and are news, with the fields that they altered."""
    col, rows = pl.col, snapshot.tally.events.sort("seen_at", "seq", descending=True).head(ROWS)
    sides = [_altered(row) for row in rows.iter_rows(named=True)]
    rows = rows.select("url", col("kind").cast(pl.String), seen=col("seen_at").dt.strftime("%F %R")).hstack(
        pl.DataFrame(sides, {"old": pl.String, "new": pl.String}, orient="row")
    )
    values = [Column("Old", "old"), Column("New", "new")] if any(map(any, sides)) else []
    return Table(rows, [Column("Page", "url"), Column("Event", "kind"), Column("Seen", "seen", minor=True), *values])


def _altered(event: dict[str, Any]) -> tuple[str, str]:
    old, new = (json.loads(event[side] or "{}") for side in ("old", "new"))

    def beyond(these: dict[str, Any], those: dict[str, Any]) -> str:
        return ", ".join(f"{name}: {value}" for name, value in these.items() if value != those.get(name))

    if old == new and event["diff"]:
        return _excerpts(event["diff"])
    return beyond(old, new), event["moved_to"] or beyond(new, old)


def _excerpts(diff: str) -> tuple[str, str]:
    """The lines that went and came in the first hunk, from shortly before they differ."""
    hunk = diff.split("\n@@")[1].split("\n")[1:]
    old, new = (" ".join(line[1:] for line in hunk if line.startswith(sign)) for sign in "-+")
    alike = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    start = max(alike - _EXCERPT_CHARS // 4, 0) if alike > _EXCERPT_CHARS // 2 else 0

    def cut(text: str) -> str:
        end = start + _EXCERPT_CHARS
        return "…" * bool(start) + text[start:end] + "…" * (len(text) > end)

    return cut(old), cut(new)


def ignored(snapshot: Snapshot) -> Table:
    """What differed of late and was taken for no change."""
    rows = content.ignored(snapshot.parts).head(ROWS) if snapshot.parts.of("steps") else pl.DataFrame()
    columns = [Column("Site", "host"), Column("As", "why"), Column("Place", "place", minor=True)]
    return Table(
        rows, [*columns, Column("Pages", "pages", number, minor=True), Column("Old", "old"), Column("New", "new")]
    )


def noisy_fields(snapshot: Snapshot) -> pl.DataFrame:
    if all("old" in part.blank for part in snapshot.parts.of("changes")):
        return pl.DataFrame()
    with views.connected(snapshot.home, snapshot.manifest) as db:
        found: pl.DataFrame = db.sql(views.examples()["noisy-fields"]).pl()
    return found
