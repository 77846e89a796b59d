"""How far the budget curve is from a replay: `python benchmarks/curve_error.py [PATH...]`.

A PATH is a log of daily crawls of every page, or a folder of recorded history to make one from: `pages.parquet` (url,
page_type, born_at, gone_at) and `changes.parquet` (url, changed_at). With none, the demo's log and signals are used.
The curve is drawn from the whole log, and from its first weeks alone. It is of a crawl that has settled, and a replay
begins with fresh copies, so the replay is scored both as it ran and as it would have from the copies that it left.
"""

import logging
import sys
from collections.abc import Iterator
from datetime import timedelta
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from recrawl.backtest.compare import SAMPLE_URLS
from recrawl.backtest.planned import Planned
from recrawl.backtest.replay import Answers, Crawler
from recrawl.backtest.rules import ROUND_ROBIN, VARIANTS
from recrawl.backtest.sampling import sample_log
from recrawl.backtest.trial import Trial
from recrawl.backtest.world import World, world_of
from recrawl.cli.common import say, show_table
from recrawl.data_samples.home import make_home
from recrawl.ingest.inputs import ingest
from recrawl.report.outlook import outlook
from recrawl.report.snapshot import Snapshot
from recrawl.steps.plan import Request, make_plan
from recrawl.store.home import Home

SHARES = (0.03, 0.1)  # of the pages, visited in a cycle
DAYS, PAGES = 120, 1_000  # taken from a history
SHORT_LOGS = (14, 28, 56)  # cycles
DAY = timedelta(days=1)


def daily_crawls(history: Path) -> pl.DataFrame:
    """A fetch of each page at each midnight, until it has answered 404."""
    col = pl.col
    pages = pl.read_parquet(history / "pages.parquet").sort("url").sample(fraction=1, shuffle=True, seed=0).head(PAGES)
    changes = pl.read_parquet(history / "changes.parquet").sort("changed_at")
    last = changes["changed_at"].dt.truncate("1d").max()
    midnights = pl.datetime_range(last - (DAYS - 1) * DAY, last, "1d", eager=True).cast(changes["changed_at"].dtype)
    rows = midnights.to_frame("fetched_at").join(pages, how="cross").sort("fetched_at")
    rows = rows.join_asof(changes, left_on="fetched_at", right_on="changed_at", by="url", check_sortedness=False)
    gone_for = (col("fetched_at") - col("gone_at")).fill_null(-DAY)
    there = gone_for < timedelta(0)
    return rows.filter(col("born_at") <= col("fetched_at"), gone_for < DAY).select(
        "url",
        "fetched_at",
        "page_type",
        status=pl.when(there).then(200).otherwise(404),
        content_hash=pl.when(there).then(pl.struct("url", "changed_at").hash().cast(pl.String)),
    )


def home_of(path: Path | None, folder: Path) -> Home:
    if path is None:
        home = make_home(folder)
        for table in ("fetches", "pages", "signals"):
            ingest(home, getattr(home.settings.ingest, table), table, nightly=True)
        return home
    home = Home.open(folder, create=True)
    if (path / "changes.parquet").exists():
        daily_crawls(path).write_parquet(path := folder / "log.parquet")
    ingest(home, [path])
    return home


class Noted:
    """A crawler whose visits are kept, a list for each cycle."""

    def __init__(self, crawler: Crawler) -> None:
        self.crawler, self.visits = crawler, []

    def __getattr__(self, name: str) -> Any:
        return getattr(self.crawler, name)

    def learn(self, answers: Answers) -> None:
        self.visits.append(answers.pages)
        self.crawler.learn(answers)


def settled(world: World, visits: list[np.ndarray]) -> float:
    """The freshness that the same visits give when the replay begins with copies as stale as it leaves them."""
    until = world.next_change[world.warm_up].copy()
    for _lap in range(2):
        stale = np.zeros(len(until), dtype=bool)
        fresh = 0.0
        for cycle in range(world.warm_up, world.cycles):
            until[visits[cycle]] = world.next_change[cycle, visits[cycle]]
            fresh += world.watched[cycle] @ np.clip(until - cycle, 0, 1)
            stale = np.where(world.watched[cycle], until < cycle + 1, stale)
        until = np.where(stale | (world.born > world.warm_up), 0, world.next_change[world.warm_up])
    return fresh / world.watched.sum()


def beside_the_curve(home: Home) -> Iterator[dict[str, Any]]:
    """Freshness in percent: a row for each budget, policy and length of log."""
    settings, log = home.settings, sample_log(home, SAMPLE_URLS)
    world, urls = world_of(log, settings), sum(part.rows for part in home.parts.of("urls"))
    trial, curves = Trial(world, log.share, "requests", None, settings), {}
    for cycles in (*(each for each in SHORT_LOGS if each < world.cycles), world.cycles):
        make_plan(home, Request(1, world.starts[cycles - 1] + world.cycle, out=home.root / "what-if.parquet"))
        curves["whole" if cycles == world.cycles else str(cycles)] = outlook(Snapshot.of(home))
    for share, policy in product(SHARES, ("planner", "fixed")):
        budget, planned = max(round(urls * share), 1), policy == "planner"
        rule = VARIANTS[ROUND_ROBIN][0](world.pages.height, world.cycle)
        crawler = Noted(Planned(settings, "auto", "requests") if planned else rule)
        replayed = 100 * trial.best([crawler], budget, listens=planned).freshness
        found = {"replayed": replayed, "settled": 100 * settled(world, crawler.visits)}
        for days, ahead in curves.items():
            said, *ends = (100 * each.at(budget).freshness[0] for each in (getattr(ahead, policy), *ahead.bounds))
            low, high = ends if planned and ends else (None, None)
            yield {"policy": policy, "budget": budget, "days": days, **found, "said": said, "low": low, "high": high}


def main() -> None:
    logging.getLogger("recrawl").setLevel(logging.ERROR)
    col, found = pl.col, []
    for path in [*map(Path, sys.argv[1:])] or [None]:
        with TemporaryDirectory() as folder:
            name = path.name if path else "demo"
            found += [{"log": name, **row} for row in beside_the_curve(home_of(path, Path(folder)))]
    rows = pl.DataFrame(found)
    show_table(rows.with_columns(col(pl.Float64).round(1)))

    error = col("said") - col("settled")
    sizes = rows.group_by("days", "policy", maintain_order=True).agg(
        bias=error.mean(),
        mean=error.abs().mean(),
        largest=error.abs().max(),
        largest_unsettled=(col("said") - col("replayed")).abs().max(),
        intervals=col("low").count(),
        held=col("settled").is_between("low", "high").sum(),
    )
    say("\nPredicted less settled freshness, in points:")
    show_table(sizes.with_columns(col(pl.Float64).round(1)))


if __name__ == "__main__":
    main()
