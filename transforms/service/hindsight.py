"""For a sample of a shard's pages: how long each copy was stale on each day, and how late its changes were seen."""

from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from recrawl.transforms import tuning
from recrawl.transforms.cycle import Cycle
from recrawl.transforms.history.state import among
from recrawl.transforms.history.urls import draw
from recrawl.transforms.model.cells import Cells
from recrawl.transforms.model.evidence import Evidence
from recrawl.transforms.model.history import History
from recrawl.transforms.model.signals import SUMMARY
from recrawl.transforms.model.spans import DAY, SECOND, Floats, Spans, days, rows_of
from recrawl.transforms.model.timing import Timing
from recrawl.transforms.plan.curve import SIGMAS_IN_INTERVAL
from recrawl.transforms.plan.scores import kept_fresh

DAYS = 57  # eight weeks, and the day that is under way
_DRAWS = 4  # of the time of each change


class Correction(NamedTuple):
    """What the audits say of the model: the changes that they found for each one that it predicted."""

    factor: float
    doubt: float  # its standard deviation, as a share of it
    audits: int

    @classmethod
    def of(cls, followup: pl.DataFrame) -> "Correction":
        audits, predicted, observed = followup.select("audits", "predicted", "observed").sum().row(0)
        found = observed + tuning.AUDIT_DOUBT
        return cls(found / (predicted + tuning.AUDIT_DOUBT), found**-0.5, audits)


@dataclass(frozen=True)
class Window:
    """The days that are looked back on. They end with the plan or, if the log ends earlier, with its last day."""

    as_of: datetime
    end: datetime

    @classmethod
    def of(cls, as_of: datetime, newest_fetch_at: datetime) -> "Window":
        return cls(as_of, min(as_of, _midnight(newest_fetch_at) + DAY))

    @property
    def start(self) -> datetime:
        return _midnight(self.end - timedelta(microseconds=1)) - (DAYS - 1) * DAY

    @property
    def whole_days(self) -> int:
        """A day that is within an hour of its end counts."""
        return (self.end + timedelta(hours=1) - self.start) // DAY

    def by_day(self, spans: Spans, share: Floats, pages: int) -> Floats:
        """For each page and day, the days that its spans cover, each at its share."""
        first, last = ((each - self.as_of) / DAY for each in (self.start, self.end))
        start, end = (time.clip(first, last - 1e-9) - first for time in (spans.start, spans.end))
        return Cells.of((pages, DAYS), spans.url, start, end).spread(share)


def _midnight(moment: datetime) -> datetime:
    return datetime.combine(moment.date(), time(), UTC)


def sample(scores: pl.DataFrame, facts: pl.DataFrame, shards: int, cycle: Cycle) -> pl.DataFrame:
    """The scores of some pages that have a copy, from each tier and arm, with their `weight` and `tiers`.

    A URL that several lists name is in the tier of each.
    """
    col, most = pl.col, max(tuning.HINDSIGHT_URLS // shards, tuning.ENOUGH)
    pages = scores.select("key", "tier", "arm").filter(scores.select(kept_fresh() & (col("visits") > 0)).to_series())
    owners = facts.filter(col("active").fill_null(True), col("key").is_duplicated()).select("key", owner="tier")
    tiers = pages.join(owners, on="key").group_by("key").agg(tiers=pl.coalesce("owner", "tier").unique().sort())
    pages = pages.join(tiers, on="key", how="left", maintain_order="left")
    pages = pages.with_columns(
        col("tiers").fill_null(pl.concat_list("tier")), luck=pl.Series(draw(pages["key"].to_numpy(), -8))
    )
    strata = pages.group_by("tiers", "arm")
    pages = strata.agg(col("key").bottom_k_by("luck", most), weight=pl.len() / pl.len().clip(0, most)).explode("key")
    overdue = (cycle.since(col("visited_at") + col("max_age")) > 1).fill_null(False) & ~col("on_record")
    rows = scores.filter(among(pages["key"])).with_columns(overdue=overdue)
    return rows.join(pages.select("key", "tiers", "weight"), on="key", maintain_order="left")


def look_back(
    pages: pl.DataFrame, history: History, evidence: Evidence, window: Window, correction: Correction
) -> pl.DataFrame:
    """HINDSIGHT. `pages` are the scores of the history's URLs, with their `weight` and `tiers`."""
    rate, count = pages["change_rate"].to_numpy(), pages.height
    changed, waiting, known_from = _spans(pages, history, evidence, window)
    seen, unseen = (Timing.of(evidence, rate, spans) for spans in (changed, waiting))
    by_then, so_far = seen.given_a_change(evidence), _not_seen_yet(unseen, pages, correction)

    def by_day(timing: Timing, chance: Floats) -> Floats:
        return window.by_day(timing.steps, ((chance[:, 1:] + chance[:, :-1]) / 2).ravel(), count)

    everyone, now, whole = np.arange(count), np.zeros(count), np.ones(count)
    held, known = (
        window.by_day(Spans(everyone, start, now), whole, count) for start in (evidence.visits.first_seen, known_from)
    )
    parts = {
        "stale": by_day(seen, by_then),
        "unseen": by_day(unseen, so_far),
        "doubt": by_day(seen, by_then * (1 - by_then)),
    }
    # Only a page's last versions are kept. Before them, it is taken to have been as it was during them.
    older = (held - known).clip(0) / np.maximum(known.sum(axis=1, keepdims=True), 1e-9)
    parts = {name: each + older * each.sum(axis=1, keepdims=True) for name, each in parts.items()}
    arrays = (pl.Series(name, each.astype(np.float32)) for name, each in {"held": held, **parts}.items())
    delays = _delays(seen, by_then, pages["key"], window)
    return pages.select("key", "tiers", "arm", "value", "weight", "overdue", *arrays).join(delays, on="key", how="left")


def _spans(pages: pl.DataFrame, history: History, evidence: Evidence, window: Window) -> tuple[Spans, Spans, Floats]:
    """Those that ended in the sight of a change, those that may hold an unseen one, and when each page's first began.

    The copy of a page that a listing is the record of is renewed by reads, not by visits.
    """
    versions, visits, entries = history.versions, evidence.visits, evidence.signals.entries
    url, known_from = rows_of(versions["key"], history.urls), np.zeros(pages.height)
    first, last = (days(versions[name], window.as_of) for name in ("first_at", "last_at"))
    np.minimum.at(known_from, url, first)
    unjudged = Spans(url[1:], last[:-1], first[1:])[
        versions["changed"].is_null().to_numpy()[1:] & (url[1:] == url[:-1])
    ]

    listed = evidence.lead & pages["on_record"].to_numpy()[entries.spans.url]
    on_record, read = np.isin(np.arange(pages.height), entries.spans.url[listed]), entries.spans[listed]
    moves = entries.moves[listed[entries.moves.entry] & (entries.moves.kind == SUMMARY)]
    known_from[read.url] = read.start
    changed, waiting = (spans[~on_record[spans.url]] for spans in (visits.changed, visits.waiting + unjudged))
    changed += Spans(entries.spans.url[moves.entry], moves.since, moves.until)
    waiting += Spans(read.url, read.end, np.zeros(len(read)))
    start = (window.start - window.as_of) / DAY
    changed, waiting = (spans[(spans.end > start) & (spans.end - spans.start > SECOND)] for spans in (changed, waiting))
    return changed, waiting, known_from


def _not_seen_yet(timing: Timing, pages: pl.DataFrame, correction: Correction) -> Floats:
    """The chance of a change by each time. A page that has kept still so far is likelier a slow one."""
    url = timing.spans.url
    spread = np.log((pages["rate_high"] / pages["rate_low"]).to_numpy())[url, None] / SIGMAS_IN_INTERVAL
    shape = 1 / np.maximum(spread, 1e-3) ** 2 + 0.5  # of a gamma distribution whose logarithm has that spread
    # Since its last visit, the plan's own estimate stands.
    stands = ((timing.spans.end == 0) & ~pages["on_record"].to_numpy()[url])[:, None]
    total = shape * np.expm1(-np.log1p(-pages["p_changed"].to_numpy()[url, None].clip(0, 0.999)) / shape)
    hazard = timing.hazard * np.where(stands, total / timing.hazard[:, -1:], 1) * correction.factor
    return np.asarray(1 - (1 + hazard / shape) ** -shape)


def _delays(timing: Timing, by_then: Floats, keys: pl.Series, window: Window) -> pl.DataFrame:
    """For each page, a few draws of the delay of each change, with the number of the day on which it was seen."""
    spans = timing.spans
    luck = draw(keys.to_numpy()[spans.url] + np.rint(-spans.end / SECOND).astype(np.uint64), seed=0)
    day = np.floor(spans.end + (window.as_of - window.start) / DAY).astype(np.int16)
    draws = (spans.end - timing.when(by_then, (number + luck) / _DRAWS) for number in range(_DRAWS))
    rows = pl.concat(pl.DataFrame({"key": keys[spans.url], "seen_on": day, "delay_days": each}) for each in draws)
    return rows.group_by("key").agg("seen_on", "delay_days")
