"""The web as a log saw it: for each cycle and page, what a visit would have found and cost.

Time is counted in cycles. The log tells only that a page changed between two visits, so each change is put at a
moment between them that placing.py draws.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property

import numpy as np
import polars as pl

from recrawl.backtest.prices import Prices, in_bytes, in_credits, in_requests
from recrawl.backtest.sampling import MAX_CYCLES, Log
from recrawl.budget import Unit
from recrawl.errors import RecrawlError
from recrawl.settings import Settings
from recrawl.tables import SIGNALS
from recrawl.transforms.history.state import among
from recrawl.transforms.model.spans import Flags, Floats, Ints
from recrawl.transforms.schemas import VISITS

FEWEST_CYCLES, WARM_UP_CYCLES = 6, 14
STRAY_SHARE = 0.001  # fetches this far before or after the rest do not set the span of the replay
NEVER = 2**31


@dataclass(frozen=True)
class World:
    """Pages are row numbers of `pages`. The matrices have a row per cycle and a column per page."""

    cycle: timedelta
    origin: datetime  # of the first cycle, in the pause before its crawl
    starts: list[datetime]
    pages: pl.DataFrame  # url, page_type, tier, value, render
    born: Ints
    last_seen: Ints
    gone: Ints  # from when it answers 404
    dropped: Ints  # from when the log has plainly given it up
    honours: Flags  # it answers 304 when asked
    logged: Flags
    version: Ints
    next_change: Floats
    prices: dict[Unit, Prices]
    signals: dict[int, pl.DataFrame]  # by the first cycle that may know of them
    reads: pl.DataFrame
    # Sources that show their signals only to a crawler that reads them, each with the price of a read.
    listings: dict[str, float] = field(default_factory=dict)
    failing: Flags | None = None  # when a fetch of a page gets an error. Its copy then counts for nothing

    @property
    def cycles(self) -> int:
        return len(self.starts)

    @property
    def warm_up(self) -> int:
        """The first cycles are crawled as the log did, and not scored."""
        return min(WARM_UP_CYCLES, self.cycles // 3)

    @cached_property
    def watched(self) -> Flags:
        """The cycles in which the log can tell whether a copy of a page was fresh."""
        cycle = np.arange(self.cycles)[:, None]
        watched = (cycle >= np.maximum(self.born, self.warm_up)) & (cycle < self.last_seen)
        return np.asarray(watched if self.failing is None else watched & ~self.failing)

    @property
    def billed_cycles(self) -> int:
        """The number of cycles since the warm-up's last crawl, so that a weekly crawl is billed for whole weeks."""
        return self.cycles - 1 - int(np.flatnonzero(self.logged[: self.warm_up].any(axis=1)).max(initial=-1))

    @property
    def billed(self) -> tuple[datetime, datetime]:
        end = self.origin + self.cycles * self.cycle
        return end - self.billed_cycles * self.cycle, end


def world_of(log: Log, settings: Settings) -> World:
    col, cycle = pl.col, settings.cycle
    answers, origin, starts = _in_cycles(_answers(log), cycle)
    pages = log.pages.filter(among(answers.filter("visit")["key"])).sort("key").with_row_index("page")
    answers = answers.join(pages.select("key", "page"), on="key", maintain_order="left")
    visits = answers.filter("visit").with_columns(gap=col("moment").diff().over("page"))
    lives = visits.group_by("page", maintain_order=True).agg(
        born=col("cycle").first(),
        last_seen=col("cycle").last(),
        longest_gap=col("cycle").diff().max().fill_null(1).clip(1),
        honours=col("download").not_().any(),
        last_at=col("fetched_at").last(),
    )
    # A 404 that the page came back from is a failure like any other, and the replay has no failures.
    misses = answers.filter(~col("visit")).join(lives, on="page").filter(col("fetched_at") > col("last_at"))
    gone = misses.group_by("page").agg(gone=pl.max_horizontal("cycle", col("last_seen") + 1).min())
    lives = lives.join(gone, on="page", how="left", maintain_order="left").with_columns(
        col("gone").fill_null(NEVER),
        dropped=pl.when(col("gone").is_null()).then(col("last_seen") + col("longest_gap") + 1).otherwise(NEVER),
    )

    shape = (len(starts), pages.height)
    logged = np.zeros(shape, dtype=bool)
    logged[answers["cycle"].to_numpy(), answers["page"].to_numpy()] = True
    changes = visits.filter(col("gap") > 0).join(log.changes, on=["key", "fetched_at"]).filter("changed")
    changes = changes.with_columns(col("moment") - col("left") * col("gap"))
    version, next_change = timeline(changes["page"].to_numpy(), changes["moment"].to_numpy(), shape)
    return World(
        cycle=cycle,
        origin=origin,
        starts=starts,
        pages=pages.drop("page", "key"),
        born=lives["born"].to_numpy(),
        last_seen=lives["last_seen"].to_numpy(),
        gone=lives["gone"].to_numpy(),
        dropped=lives["dropped"].to_numpy(),
        honours=lives["honours"].to_numpy() & ~pages["render"].to_numpy(),
        logged=logged,
        version=version,
        next_change=next_change,
        prices={
            "requests": in_requests(shape),
            "bytes": in_bytes(answers, shape),
            "credits": in_credits(answers, pages, shape, settings),
        },
        signals=_signals_by_cycle(log, pages.select("key", born=lives["born"]), starts),
        reads=log.reads.filter(col("read_at").is_between(starts[0], starts[-1], closed="right")),
    )


def _answers(log: Log) -> pl.DataFrame:
    """The fetches that showed a page, or that it was gone."""
    fetches = log.fetches.filter(among(log.pages["key"]))
    outcome = fetches["outcome"]
    if (changed := outcome == "changed").any():
        visit = outcome.is_in(VISITS)
        findings = {"visit": visit, "download": visit & (outcome != "not_modified"), "changed": changed}
        rows = fetches.select("key", "fetched_at", "bytes", "credits", **findings)
        return rows.filter(visit | outcome.is_in(["missing", "not_found", "moved"]))
    if log.cut_at:
        raise RecrawlError(
            f"a backtest replays only the last {MAX_CYCLES} cycles, from {log.cut_at:%F %R} UTC, and no page changed in"
            " them. Set a longer cycle to replay more of the log"
        )
    raise RecrawlError(
        "the log shows no change, so there is nothing to replay: it takes repeated fetches of a page with a"
        " content_hash, an ETag or a Last-Modified, or 304s"
    )


def _in_cycles(answers: pl.DataFrame, cycle: timedelta) -> tuple[pl.DataFrame, datetime, list[datetime]]:
    """Add each row's `cycle` and `moment`, and give the times at which the first cycle and each one's crawl began.

    Cycles turn in the crawler's longest pause, so that a nightly crawl is one cycle even if it runs past midnight.
    A page's first fetch in a cycle counts as made at its start, which is when a replay makes all of them.
    """
    col, length = pl.col, cycle // timedelta(microseconds=1)
    at = answers["fetched_at"].dt.epoch("us").to_numpy()
    phases = np.unique(at % length)
    pauses = np.diff(phases, append=phases[0] + length)
    turn = int(phases[pauses.argmax()] + pauses.max() // 2)
    number = (at - turn) // length
    first, last = (int(end) for end in np.quantile(number, [STRAY_SHARE, 1 - STRAY_SHARE], method="nearest"))
    if (cycles := last - first + 1) < FEWEST_CYCLES:
        raise RecrawlError(
            f"the log spans {cycles} of the {FEWEST_CYCLES} cycles that a backtest needs: ingest more of it, or set a"
            " shorter cycle"
        )
    since_first = col("fetched_at") - col("fetched_at").min().over("key", "cycle")
    rows = answers.with_columns(cycle=number - first).filter(col("cycle").is_between(0, cycles - 1))
    rows = rows.with_columns(moment=col("cycle") + since_first.dt.total_microseconds() / length)
    began = dict(rows.group_by("cycle").agg(col("fetched_at").min()).iter_rows())
    origin = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=turn + first * length)
    return rows, origin, [began.get(each, origin + each * cycle) for each in range(cycles)]


def timeline(page: Ints, moment: Floats, shape: tuple[int, int]) -> tuple[Ints, Floats]:
    """At the start of each cycle: how many changes a page has had, and when its next one comes."""
    shows = (np.ceil(moment).astype(int), page)
    counts, earliest = np.zeros((shape[0] + 1, shape[1]), dtype=np.int64), np.full((shape[0] + 1, shape[1]), np.inf)
    np.add.at(counts, shows, 1)
    np.minimum.at(earliest, shows, moment)
    return counts[:-1].cumsum(axis=0), np.minimum.accumulate(earliest[:0:-1], axis=0)[::-1]


def _signals_by_cycle(log: Log, pages: pl.DataFrame, starts: list[datetime]) -> dict[int, pl.DataFrame]:
    """The signals that each cycle learns of: those seen before it starts, once the log knows their page."""
    col = pl.col
    next_cycle = pl.lit(pl.Series(starts, dtype=SIGNALS["seen_at"])).search_sorted(col("seen_at")).cast(pl.Int64)
    rows = log.signals.join(pages, on="key").with_columns(cycle=next_cycle).sort("seen_at", "key", "source")
    # The record leaves out rows that repeat the one before. One of them for each read shows that it took place.
    reads = log.reads.filter(col("error").is_null(), col("complete").fill_null(True)).select(
        "source", seen_at="read_at"
    )
    timely = rows.filter(col("cycle") >= col("born"))
    repeats = reads.sort("seen_at").join_asof(timely, on="seen_at", by="source", check_sortedness=False)
    rows = pl.concat([rows, repeats.drop_nulls("url").with_columns(cycle=next_cycle)], how="diagonal")
    rows = rows.select(*SIGNALS, cycle=pl.max_horizontal("cycle", "born"))
    return {cycle: some for (cycle,), some in rows.partition_by("cycle", as_dict=True, include_key=False).items()}
