"""The add-on: a spider carries out a home's plan in place of its own start, and the results go into the home."""

import logging
import os
from collections import defaultdict
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta
from typing import Any, Self
from urllib.parse import urlsplit

import polars as pl
from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import Response
from scrapy.settings import BaseSettings
from scrapy.utils.asyncio import sleep

from recrawl.errors import RecrawlError
from recrawl.fetcher.visits import IS_SOURCE, PlanFile, Visit, visits
from recrawl.scrapy import vendors
from recrawl.scrapy.log import SOURCE, FetchLog, failure
from recrawl.scrapy.requests import request_for
from recrawl.scrapy.run import Run
from recrawl.scrapy.sources import read_sources
from recrawl.storage.places import locate
from recrawl.store.home import Home
from recrawl.store.takedowns import Takedown
from recrawl.web.client import host_of
from recrawl.web.reply import Reply
from recrawl.words import counted

log = logging.getLogger("recrawl")


class Addon(Run):
    """For Scrapy's `ADDONS`. docs/scrapy.md lists its settings."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        # `scrapy shell`, `fetch`, `parse` and `check` are asked about one page, and must not spend the plan.
        if crawler.spider is None or crawler.spider.start.__module__.startswith("scrapy.commands"):
            raise NotConfigured
        return cls(crawler, Home.open(crawler.settings.get("RECRAWL_HOME") or os.environ.get("RECRAWL_HOME", ".")))

    def update_settings(self, settings: BaseSettings) -> None:
        settings.setdefault_in_component_priority_dict("DOWNLOADER_MIDDLEWARES", FetchLog, 585)
        settings.setdefault_in_component_priority_dict("DOWNLOADER_MIDDLEWARES", vendors.Mark, 101)  # after robots.txt
        # Next to the spider, so that no other middleware hides an item or an exception.
        settings.setdefault_in_component_priority_dict("SPIDER_MIDDLEWARES", FollowPlan, 2000)


class FollowPlan:
    """The spider middleware: it starts from the plan, notes the items, and drops requests that no budget paid for."""

    def __init__(self, crawler: Crawler) -> None:
        run, spider = crawler.get_addon(Addon), crawler.spider
        assert run and run.home and spider
        self._crawler, self._spider, self._run, self._home = crawler, spider, run, run.home
        self._options, self._records = run.options, run.records
        for name in self._options.callbacks.values():
            if not (isinstance(name, str) and callable(getattr(spider, name, None))):
                raise RecrawlError(f"RECRAWL_CALLBACK: {name!r} is not the name of a method of {type(spider).__name__}")
        path = crawler.settings.get("RECRAWL_PLAN")
        path = locate(path) if path else self._home.latest_plan
        self._plan = None if self._options.seed else PlanFile.read(path).revealed()
        self._turns = defaultdict[str, datetime](lambda: datetime.now(UTC))
        self._shared_hosts = self._plan.shared_hosts() if self._plan else {}
        crawler.signals.connect(self._records.parsed, signals.request_dropped)  # a part that was fetched already

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        if self._plan is None:
            async for each in start:
                if isinstance(each, Request):
                    vendors.unmark(each)
                yield each
            return
        rows, options = self._to_do(self._plan), self._options
        if (sources := rows.filter(IS_SOURCE)).height:
            for warning in await read_sources(self._home, sources, self._download):
                self._run.warn(warning)
        opens = pl.max_horizontal("not_before", datetime.now(UTC))
        for visit in visits(rows.filter(~IS_SOURCE).sort(opens, maintain_order=True)):
            if options.parts or visit.url in self._run.needs.outdated:  # a 304 says nothing of them, nor has any text
                visit = visit._replace(if_none_match=None, if_modified_since=None)
            name = options.callbacks.get(visit.page_type or "*") or options.callbacks.get("*")
            visit, meta = visit._replace(not_before=self._turn(visit)), options.render if visit.render else {}
            yield self._request(visit, callback=getattr(self._spider, name) if name else None, meta=meta)

    async def process_spider_output(self, response: Response, result: AsyncIterator[Any]) -> AsyncIterator[Any]:
        assert response.request
        if response.status >= 400 and response.status not in (404, 410):  # an errback may pass over a failed part
            self._records.failed(response.request, f"HTTP {response.status} for a part of the page")
        async for each in result:
            if not isinstance(each, Request):
                self._records.add_item(response.request, each)
            elif not self._may_follow(response.request, each):
                self._crawler.stats.inc_value("recrawl/requests_not_followed")
                continue
            yield each
        self._records.parsed(response.request)

    def process_spider_exception(self, response: Response, exception: Exception) -> None:
        assert response.request
        self._records.failed(response.request, f"{type(exception).__name__} in the spider")

    def _may_follow(self, parent: Request, request: Request) -> bool:
        vendors.unmark(request)
        is_part = self._records.add_request(parent, request, vendors.page_of(request) or request.url)
        is_retry = request.meta.get("retry_times", 0) > parent.meta.get("retry_times", 0)  # as after a captcha
        return is_part or is_retry or self._plan is None

    def _to_do(self, plan: PlanFile) -> pl.DataFrame:
        """The plan's rows that are for this spider, and have not been fetched."""
        rows = Takedown.of(self._home.parts).cleared(plan.rows)
        if domains := list(filter(None, getattr(self._spider, "allowed_domains", None) or ())):
            rows = rows.filter([_is_allowed(url, domains) for url in rows["url"]])
            if plan.rows.height and rows.is_empty():
                self._run.warn(f"no visit of the plan is in the spider's allowed_domains, {', '.join(domains)}")
        if self._options.render is None and (rendered := int(rows["render"].sum())):
            self._run.warn(f"left {counted(rendered, 'visit')} for a browser: RECRAWL_RENDER says how to ask for one")
            rows = rows.filter(~pl.col("render"))
        done = self._home.scan("fetches").filter(pl.col("plan_id") == plan.plan_id).select("url").collect()
        rows = rows.join(done, on="url", how="anti", maintain_order="left")
        log.info(f"The plan has {counted(plan.rows.height, 'visit')}, of which this spider has {rows.height:,} to make")
        return rows

    def _turn(self, visit: Visit) -> datetime:
        """Book the host's next free time for this visit.

        The plan's `not_before` alone would keep the host's delay only if the crawl started on time.
        """
        host = host_of(visit.target)
        turn = max(self._turns[host], visit.not_before or datetime.now(UTC))
        delay = self._run.settings.for_host(host).delay or timedelta(0)
        self._turns[host] = turn + delay * self._shared_hosts.get(host, 1)
        return turn

    def _request(self, visit: Visit, **options: Any) -> Request:
        """The request for a visit, as the spider's `recrawl_request` would have it."""
        plain = request_for(visit, **options)
        request: Request = getattr(self._spider, "recrawl_request", lambda same: same)(plain)
        request.meta.update(plain.meta | request.meta)
        request.priority, request.dont_filter = plain.priority, True
        vendors.mark(request, vendors.page_of(plain))
        return request

    async def _download(self, visit: Visit) -> Reply:
        """Download one file of a source through Scrapy."""
        await sleep(max((self._turn(visit) - datetime.now(UTC)).total_seconds(), 0))
        request = self._request(visit, meta={SOURCE: None, "dont_cache": True})
        try:
            reply = (await self._crawler.engine.download_async(request)).meta[SOURCE]
        except Exception as error:
            reply = failure(visit.target, error)
        return reply or Reply(visit.target, failure="network", error="Scrapy dropped the request")


def _is_allowed(url: str, domains: list[str]) -> bool:
    host = f".{urlsplit(url).hostname}"
    return host.endswith(tuple(f".{domain.lower()}" for domain in domains))
