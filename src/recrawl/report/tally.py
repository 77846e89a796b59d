"""All that the report needs of single URLs, summed a shard at a time, so that a cluster's workers can do it."""

from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

import polars as pl

from recrawl.runner import Runner
from recrawl.settings import Settings
from recrawl.store.parts import Keys, Parts
from recrawl.transforms.history.state import Scan, among
from recrawl.transforms.plan.scores import RATIO_304
from recrawl.transforms.runs import as_before

ROWS, WEEK = 10, timedelta(days=7)
ENOUGH_CHANGES = 6
# At one change a cycle, a page that is visited in every cycle is still stale for over a third of the time.
TOO_FAST_A_CYCLE = 1.0
# The longest mean time between changes, in days, of each class of pages.
PACES = {"a day or less": 1, "1–3 days": 3, "3–7 days": 7, "1–4 weeks": 28, "1–6 months": 183, "longer": float("inf")}

_COUNTS = ("fetches", "visits", "changes", "repeats", "bytes", "unsized")
_READ = ("url", "host", "page_type", "state", "change_rate", "last_fetched_at", "ratio_304", "credits", *_COUNTS)
_SAVINGS = pl.Schema(
    {"host": pl.String(), **dict.fromkeys(("pages", "moves", "visits"), pl.Int64()), "saved": pl.Float64()}
)


class Tally(NamedTuple):
    """The rows of all shards, one after another, so a group may have several."""

    counts: pl.DataFrame  # a host's page type, as `recrawl_counts` in waste.sql has it
    restless: pl.DataFrame  # a host's page type: its `pages` that always changed, their `fetches`, and the first `url`
    too_fast: pl.DataFrame  # the same, for those that no budget can keep fresh
    hours: pl.DataFrame  # a `host` and an `hour`, with the `pages` that were last fetched then
    paces: pl.DataFrame  # a place in PACES as `pace`, and the `tenths` of visits that got a 304, with its live `pages`
    savings: pl.DataFrame  # a `host`: its `pages` on record, their `moves`, and the `visits` and the spend `saved`
    events: pl.DataFrame  # a row of the feed that is among its shard's newest


def of(
    parts: Parts, keys: list[Keys], as_of: datetime | None, timed: pl.Series, settings: Settings, runner: Runner
) -> Tally:
    """The tally as of the plan or, with none, of the last ingest. Only `timed` hosts have their hours counted."""
    on_record = bool(as_of) and any(source.record for source in settings.sources)
    tables = ["scores" if as_of else "urls", "changes", *(("recent_signals", "fetches") if on_record else ())]
    work = partial(_of_shard, parts.only(parts.of(*tables)), as_of, on_record, timed, settings.cycle)
    return Tally(*map(pl.concat, zip(*runner.over_shards("sum up", work, keys), strict=True)))


def _of_shard(
    parts: Parts, as_of: datetime | None, on_record: bool, timed: pl.Series, cycle: timedelta, keys: Keys
) -> Tally:
    col = pl.col
    urls = (parts.scan("scores", keys) if as_of else _unscored(parts.scan("urls", keys))).select(_READ).collect()
    live, changing = col("state") == "live", col("changes") >= ENOUGH_CHANGES
    fast = col("change_rate") * (cycle / timedelta(days=1)) >= TOO_FAST_A_CYCLE
    of_timed = urls.filter(col("host").is_in(timed.implode()))
    rates = urls.select("change_rate", "ratio_304", "state").filter(live)
    pace = pl.sum_horizontal(1 / col("change_rate") > days for days in PACES.values())
    return Tally(
        counts=urls.group_by("host", "page_type").agg(
            *(pl.when(each.count() > 0).then(each.sum()) for each in (col(_COUNTS).cast(pl.Int64), col("credits"))),
            urls=pl.len(),
            summed_ratios=col("ratio_304").sum(),
            urls_with_ratio=col("ratio_304").count(),
        ),
        restless=_groups(urls.filter(changing, col("repeats") == 0)),
        too_fast=_groups(urls.filter(changing, col("repeats") != 0, fast, live)),
        hours=of_timed.group_by("host", hour=col("last_fetched_at").dt.hour()).len("pages"),
        paces=rates.group_by(pace=pace, tenths=(col("ratio_304") * 10).round()).len("pages"),
        savings=_savings(parts, keys, as_of) if as_of and on_record else _SAVINGS.to_frame(),
        events=_newest_events(parts, keys),
    )


def most_repeated(table: str, hosts: pl.Series, scan: Scan) -> pl.DataFrame:
    """For each of a few hosts, the first `url` of those in one shard that have most `repeats`."""
    urls = scan(table).filter(pl.col("host").is_in(hosts.implode()))
    return (
        urls.group_by("host", "repeats").agg(pl.col("url").min()).sort("repeats").unique("host", keep="last").collect()
    )


def _unscored(urls: pl.LazyFrame) -> pl.LazyFrame:
    """The state with the columns of scores, as in waste.sql. The page types are those of the log."""
    return urls.with_columns(
        page_type=pl.coalesce("logged_type", "shape"),
        state=pl.lit(None, pl.String),
        change_rate=pl.lit(None, pl.Float64),
        ratio_304=RATIO_304,
    )


def _groups(pages: pl.DataFrame) -> pl.DataFrame:
    return pages.group_by("host", "page_type").agg(pl.col("url").min(), pl.col("fetches").sum(), pages=pl.len())


def _savings(parts: Parts, keys: Keys, as_of: datetime) -> pl.DataFrame:
    """What the listings that are the record saved in a week: the visits that their moves would have called for.

    Any fetch of a page, such as an audit, is taken to have served one of its moves.
    """
    col = pl.col
    pages = parts.scan("scores", keys).filter("on_record").select("key", "host", "source", "full_cost").collect()
    signals = parts.scan("recent_signals", keys).filter(among(pages["key"]), col("summary_hash").is_not_null())
    moved = as_before("key", "source") & ~as_before("summary_hash")
    moves = signals.filter(moved, col("seen_at").is_between(as_of - WEEK, as_of))
    fetches = parts.as_stored("fetches", keys, as_of - WEEK).filter(among(pages["key"]), col("fetched_at") <= as_of)
    rows = (
        pages.lazy()
        .join(moves.group_by("key", "source").len("moves"), on=["key", "source"], how="left")
        .join(fetches.group_by("key").agg(fetches=col("fetched_at").n_unique()), on="key", how="left")
        .with_columns(col("moves", "fetches").fill_null(0).cast(pl.Int64))
    )
    spared = (col("moves") - col("fetches")).clip(0)
    sums = rows.group_by("host").agg(
        pages=pl.len(), moves=col("moves").sum(), visits=spared.sum(), saved=(spared * col("full_cost")).sum()
    )
    return sums.collect().cast(_SAVINGS)


def _newest_events(parts: Parts, keys: Keys) -> pl.DataFrame:
    """The newest events that stand and are news. Older files are read only if the latest have too few."""
    col, files = pl.col, parts.of("changes")
    withdrawn = parts.only(part for part in files if "corrects" not in part.blank).scan("changes", keys)
    for since in (max((part.first_at for part in files if part.first_at), default=None), None):
        feed = parts.scan("changes", keys, since)
        events = feed.filter(~col("kind").is_in(["new", "correction"]), ~col("flapping")).select("seq", "seen_at")
        events = events.join(withdrawn.select(seq="corrects"), on="seq", how="anti")
        newest = events.top_k(ROWS, by=["seen_at", "seq"]).collect(engine="streaming")
        if newest.height == ROWS:
            break
    if newest.is_empty():
        return feed.clear().collect()
    return (
        parts.scan("changes", keys, newest["seen_at"].sort()[0])
        .filter(col("seq").is_in(newest["seq"].implode()))
        .collect()
    )
