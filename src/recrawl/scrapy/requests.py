"""A plan's visits as requests, each kept out of Scrapy's queue until it is due."""

import logging
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import polars as pl
from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import DontCloseSpider, IgnoreRequest
from scrapy.utils.asyncio import CallLaterResult, call_later

from recrawl.fetcher.visits import IS_SOURCE, PlanFile, Visit, visits
from recrawl.scrapy.run import Run
from recrawl.storage.places import locate
from recrawl.web.headers import conditions
from recrawl.words import counted

log = logging.getLogger("recrawl")
VISIT = "recrawl"  # in a request's meta


def plan_requests(plan: str | Path, *, render: bool = False, **options: Any) -> Iterator[Request]:
    """A request for each visit, in rank order, with its validators, and the visit in `meta["recrawl"]`.

    With `render`, the visits that need a browser instead of those that do not. `options` are those of `Request`.
    `FetchLog` holds back those that are not due yet.
    """
    rows = PlanFile.read(locate(plan)).revealed().rows
    chosen = rows.filter(~IS_SOURCE, pl.col("render") == render)
    log.info(f"The plan has {counted(rows.height, 'visit')}, of which {chosen.height:,} are for these requests")
    if sources := rows.filter(IS_SOURCE).height:
        log.warning(f"plan_requests leaves out the plan's {counted(sources, 'source')}, which the add-on would read")
    for visit in visits(chosen):
        yield request_for(visit, **options)


def request_for(visit: Visit, **options: Any) -> Request:
    validators = conditions(visit.if_none_match, visit.if_modified_since)
    # Scrapy keeps a queue for each priority, so ranks share a few. Within one, start requests keep their order.
    arguments = {"priority": -visit.rank.bit_length(), "dont_filter": True, **options}
    arguments["headers"] = {**options.get("headers", {}), **{k: v.encode("latin-1") for k, v in validators.items()}}
    arguments["meta"] = {**options.get("meta", {}), VISIT: visit._asdict()}
    return Request(visit.target, **arguments)


class Waiting:
    """Keeps visits out of Scrapy's queue until they are due.

    If they slept in the downloader instead, they would fill its few slots and block the visits that are due.
    """

    def __init__(self, crawler: Crawler, run: Run) -> None:
        self._crawler, self._run = crawler, run
        self._later: dict[Request, tuple[datetime, CallLaterResult]] = {}
        crawler.signals.connect(self._scheduled, signals.request_scheduled)
        crawler.signals.connect(self._idle, signals.spider_idle)
        crawler.signals.connect(self._closed, signals.spider_closed)

    def _scheduled(self, request: Request) -> None:
        due = request.meta.get(VISIT, {}).get("not_before")
        if due and (wait := due - datetime.now(UTC)) > timedelta(0):
            self._later[request] = due, call_later(wait.total_seconds(), self._release, request)
            raise IgnoreRequest

    def _release(self, request: Request) -> None:
        del self._later[request]
        self._crawler.engine.crawl(request)

    def _idle(self) -> None:
        soon = datetime.now(UTC) + self._run.options.fetch.max_wait
        if any(due <= soon for due, _ in self._later.values()):
            raise DontCloseSpider

    def _closed(self) -> None:
        for _, timer in self._later.values():
            timer.cancel()
        if dues := [due for due, _ in self._later.values()]:
            self._run.warn(f"left {counted(len(dues), 'visit')} not due yet, the first until {min(dues):%F %R} UTC")
