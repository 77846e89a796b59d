"""A real crawler's daily log as a history, whose world fails where the crawler's fetches did."""

import json
import re
from dataclasses import dataclass, fields, replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from recrawl.backtest.planned import Planned
from recrawl.backtest.replay import Answers, News
from recrawl.backtest.trial import Trial
from recrawl.backtest.world import WARM_UP_CYCLES, World
from recrawl.errors import RecrawlError
from recrawl.transforms.history.urls import identify
from replays.git import Repository
from replays.history import HEADERS, SCHEMAS, History

SCORED_DAYS = 240
SHORT_LOG = timedelta(days=WARM_UP_CYCLES + SCORED_DAYS)
DAY = pl.col("fetched_at").dt.truncate("1d")
SHOWN = pl.col("status").eq_missing(200) & pl.col("content_hash").is_not_null()


@dataclass(frozen=True)
class CrawlerLog:
    """A folder for each day, with a JSON file for each fetch, as Digital Land's collector writes them."""

    folder: str

    def history(self, name: str, repository: Repository, commit: str, days: int, end: datetime) -> History:
        start = end - timedelta(days=days)
        log, col = self._read(repository, commit, start, end), pl.col
        if log.is_empty():
            raise RecrawlError(f"{name} has no fetches between {start:%Y-%m-%d} and {end:%Y-%m-%d}")
        pages = log.group_by("url", maintain_order=True).agg(born_at=DAY.min(), gone_at=DAY.max() + timedelta(days=1))
        pages = pages.with_columns(page_type=None, size_bytes=None).select(*SCHEMAS["pages"]).cast(SCHEMAS["pages"])
        changed = log.filter(SHOWN).filter(col("content_hash") != col("content_hash").shift().over("url"))
        # The log tells only the day that first showed a change.
        changes = changed.select("url", changed_at=DAY - timedelta(hours=12))
        return History(name, start, end, {"commit": commit}, pages, changes, log=log)

    def _read(self, repository: Repository, commit: str, start: datetime, end: datetime) -> pl.DataFrame:
        """Each URL's first fetch of each day. What is no URL, such as an address with no scheme, is left out."""
        pattern = re.compile(rf"{re.escape(self.folder)}/([\d-]+)/[^/]+\.json")
        files = next(repository.steps([commit]))
        days = {path: match[1] for path in files if (match := pattern.fullmatch(path))}
        with repository.reader() as read:
            rows = [_row(read(files[path])) for path, day in days.items() if f"{start:%F}" <= day < f"{end:%F}"]
        log = pl.DataFrame(rows, dict.fromkeys(SCHEMAS["log"], pl.String), orient="row")
        log = log.with_columns(pl.col("fetched_at").str.to_datetime("%FT%T%.f", time_zone="UTC")).cast(SCHEMAS["log"])
        log = log.drop("url").hstack(identify(log["url"])).drop_nulls("key").sort("key", "fetched_at", "url")
        log = log.with_columns(pl.col("url").first().over("key"))
        return log.filter(DAY.is_first_distinct().over("key")).select(*SCHEMAS["log"])


def _row(data: bytes) -> list[str | None]:
    entry = json.loads(data)
    headers = {name.lower().replace("-", "_"): value for name, value in entry.get("response-headers", {}).items()}
    keys = ("endpoint-url", "entry-date", "status", "resource", "exception")
    return [*(entry.get(key) or None for key in keys), *map(headers.get, HEADERS)]


class LoggedWorld(World):
    @property
    def warm_up(self) -> int:
        """Every policy learns from the whole log before its last days."""
        return max(super().warm_up, self.cycles - SCORED_DAYS)


def _placed(log: pl.DataFrame, world: World) -> pl.DataFrame:
    """The log's rows in a world, each with its `page` and `cycle`."""
    rows = log.join(world.pages.select("url").with_row_index("page"), on="url", maintain_order="left")
    rows = rows.with_columns(cycle=(DAY - world.origin).dt.total_days())
    return rows.filter(pl.col("cycle").is_between(0, world.cycles - 1))


def with_failures(world: World, log: pl.DataFrame) -> World:
    """A fetch fails on each day on which the log showed no page. A URL is given up when the crawler gave it up."""
    shown, failing = _placed(log.filter(SHOWN), world), np.ones(world.version.shape, dtype=bool)
    failing[shown["cycle"].to_numpy(), shown["page"].to_numpy()] = False
    parts = {field.name: getattr(world, field.name) for field in fields(world)}
    return LoggedWorld(**parts | {"failing": failing, "dropped": world.gone})


class OnTheLog(Planned):
    """The planner, told each answer as it was logged: with its status, error, hash and headers."""

    def __init__(self, trial: Trial, log: pl.DataFrame) -> None:
        super().__init__(trial.settings, "auto", trial.unit)
        self.log, self.cycle = _placed(log, trial.world), -1

    def hear(self, news: News) -> None:
        # The score counts every URL. Without an id, the planner would fetch only one of www.a/x and a/x.
        super().hear(replace(news, facts=news.facts.with_columns(id="url")))
        self.cycle += 1

    def learn(self, answers: Answers) -> None:
        rows = self.log.filter(pl.col("page").is_in(answers.pages.tolist()), cycle=self.cycle)
        if rows.height:
            self._untold["fetches"].append(rows.drop("page", "cycle"))
