"""The one way to bring a shard's state in step with the record, and so to revise the past.

Rows that are later than all that their URL had are folded onto its state. A URL with a late or an edited row, or with
rows past the time that is asked for, is replayed: folded anew from the checkpoint that retention left, if any.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple, Protocol, cast

import polars as pl

from recrawl.settings import Settings
from recrawl.tables import Table, complete
from recrawl.transforms import billing
from recrawl.transforms.content.learning import verdicts
from recrawl.transforms.history import fold, items
from recrawl.transforms.history.fold_fetches import Folded, fold_fetches
from recrawl.transforms.history.identity import in_order, without
from recrawl.transforms.history.judge import with_verdicts
from recrawl.transforms.history.state import State, among, by_key
from recrawl.transforms.schemas import ACTIVITY_KEYS, FINDINGS, FOLDS, REPEATS

Rows = Mapping[Table, pl.DataFrame]


class Record(Protocol):
    """The rows that a state covers."""

    def rows(self, table: Table, keys: pl.Series, since: datetime | None = None) -> pl.DataFrame: ...
    def checkpoint(self, keys: pl.Series) -> Folded: ...
    def steps(self, fetches: pl.DataFrame) -> pl.LazyFrame | None:
        """At least those of these fetches, unless no page has a copy."""


class Edit(NamedTuple):
    keys: pl.Series  # of the URLs whose rows were changed or removed
    before: Record


def advance(
    state: State, new: Rows, record: Record, settings: Settings, edit: Edit | None = None, until: datetime | None = None
) -> Folded:
    """The state with new rows, whatever order they came in, and with none that is later than `until`."""
    new = _as_fetches({name: rows.filter(fold.up_to(name, until)) for name, rows in new.items()})
    repeats = REPEATS.to_frame()
    revised = [edit.keys if edit else state.urls["key"].clear()]
    if until:
        revised.append(state.urls.filter(goes_past(until))["key"])
    if "signals" in new:
        revised.append(_late(new["signals"], "seen_at", state.urls, "signalled_at")["key"])
    if "fetches" in new and (late := _late(new["fetches"], "fetched_at", state.urls, "last_fetched_at")).height:
        # Most late rows are the overlap of two files, and need only the end of the record to be told apart.
        overlap = record.rows("fetches", late["key"], cast(datetime, late["fetched_at"].min()))
        repeats = in_order(pl.concat([overlap, late]))[1].join(late, on="row_id", how="semi")
        revised.append(without(late, repeats["row_id"])["key"])
    if "fetches" in new:  # a row that soon follows its URL's last may be more of the same fetch: see history/items.py
        parts = new["fetches"].select("key", "row_id", pl.col("fetched_at") - settings.ingest.variants_within)
        revised.append(_late(without(parts, repeats["row_id"]), "fetched_at", state.urls, "last_fetched_at")["key"])
    keys = pl.concat(revised).unique()
    on_time = {name: rows.filter(~among(keys)) if len(keys) else rows for name, rows in new.items()}
    if repeats.height:
        on_time["fetches"] = without(on_time["fetches"], repeats["row_id"])
    folded = onto(Folded(state, repeats=repeats.filter(~among(keys))), on_time, record, settings)
    if keys.is_empty():
        return folded

    was = replay(edit.before if edit else record, keys, settings).activity
    now = replay(record, keys, settings, until, {name: rows.filter(among(keys)) for name, rows in new.items()})
    return Folded(
        folded.state.replacing(keys, now.state),
        pl.concat([folded.activity, now.activity, was.with_columns(-pl.exclude(*ACTIVITY_KEYS))]),
        pl.concat([folded.repeats, now.repeats]),
        lambda: by_key(pl.concat([folded.findings(), now.findings()])),
    )


def replay(
    record: Record, keys: pl.Series, settings: Settings, until: datetime | None = None, more: Rows | None = None
) -> Folded:
    """All that the record and `more` rows say of some URLs, up to a time."""
    rows = {name: record.rows(name, keys).filter(fold.up_to(name, until)) for name in FOLDS}
    rows |= {name: pl.concat([rows[name], each]) for name, each in (more or {}).items()}
    folded, marks = onto(record.checkpoint(keys), rows, record, settings), complete(keys.to_frame("key"), FINDINGS)
    return folded._replace(findings=lambda: by_key(pl.concat([marks, folded.findings()])))


def onto(start: Folded, rows: Rows, record: Record, settings: Settings) -> Folded:
    """Fold rows that are later than all that the start has of their URLs."""
    folded, rows = start, {name: each for name, each in _as_fetches(rows).items() if each.height}
    if "fetches" in rows:
        fetches, repeats = in_order(rows["fetches"])
        fetches, parts = items.joined(fetches, settings.ingest.variants_within)
        if (steps := record.steps(fetches)) is not None:
            fetches = with_verdicts(fetches, verdicts(steps))
        step = fold_fetches(start.state, billing.charged(fetches, settings))
        folded = step._replace(
            repeats=pl.concat([start.repeats, repeats, parts]),
            findings=lambda: by_key(pl.concat([start.findings(), step.findings()])),
        )
    if "pages" in rows:
        folded = folded._replace(state=fold.pages(folded.state, rows["pages"]))
    if "signals" in rows:
        folded = folded._replace(state=fold.signals(folded.state, rows["signals"]))
    if "links" in rows:
        folded = folded._replace(state=fold.links(folded.state, rows["links"]))
    return folded


def _as_fetches(rows: Rows) -> Rows:
    """With the fetches that aliases have lent among the others."""
    own: dict[Table, pl.DataFrame] = {name: each for name, each in rows.items() if name != "lent"}
    if "lent" in rows and rows["lent"].height:
        own["fetches"] = pl.concat([own.get("fetches", rows["lent"].clear()), rows["lent"]])
    return own


def goes_past(until: datetime) -> pl.Expr:
    """Whether a URL's state has rows that are later."""
    return pl.max_horizontal("last_fetched_at", "signalled_at", "linked_at") > until


def _late(rows: pl.DataFrame, time: str, urls: pl.DataFrame, folded_until: str) -> pl.DataFrame:
    """The rows that are no later than what their URL's state already covers."""
    newest = cast(datetime | None, urls[folded_until].max())
    if newest is None or rows.is_empty() or newest < cast(datetime, rows[time].min()):
        return rows.clear()
    rows = rows.filter(pl.col(time) <= newest).join(urls.select("key", folded_until), on="key")
    return rows.filter(pl.col(time) <= pl.col(folded_until)).drop(folded_until)
