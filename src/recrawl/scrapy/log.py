"""The downloader middleware that turns what Scrapy fetches into rows of the fetch log."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Self

import httpx
from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import HtmlResponse, Response
from scrapy.utils.request import request_httprepr

from recrawl.content.unmatched import MATCHED
from recrawl.fetcher.log_rows import log_rows
from recrawl.fetcher.visits import Visit
from recrawl.scrapy import vendors
from recrawl.scrapy.records import LONGEST_WAIT_SECONDS, PAGE
from recrawl.scrapy.requests import VISIT, Waiting
from recrawl.scrapy.run import Run
from recrawl.tables import LINKS_COLUMN, POINTERS
from recrawl.transforms.history.rules import page_type_of
from recrawl.transforms.history.urls import canonical
from recrawl.web.decoding import BadBodyError, decode
from recrawl.web.headers import stated_charge
from recrawl.web.reply import REDIRECTS, Reply

# In the meta of a request for a file of a source. It is given the reply.
SOURCE = "_recrawl_source"
_HOPS, _FRESH, _CONDITIONAL = "_recrawl_hops", "_recrawl_downloaded", "_recrawl_conditional"
_VALIDATORS = ("If-None-Match", "If-Modified-Since")
_OF_A_COPY = ("etag", "last_modified", "cache_control")
_OF_A_RECORD = ("content_hash", "extractor", "fields", "error", *POINTERS, LINKS_COLUMN)


@dataclass(frozen=True)
class _Exchange:
    """What was asked for, and the responses so far."""

    visit: Visit
    conditional: bool
    hops: tuple[Reply, ...]


class FetchLog:
    """A downloader middleware that logs every GET, and holds back visits that are not due. Its place is 585.

    There it sees bodies after decompression, and each attempt before a retry. Status and size come from the
    downloader itself, since Scrapy's cache turns a 304 or a 503 into a 200. Many a response never
    gets that far, and Scrapy tells nobody, so each download is kept until it is logged or followed by another.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._run = run = crawler.get_addon(Run) or Run(crawler)
        self._fetch, self._records = run.options.fetch, run.records
        self._waiting = Waiting(crawler, run)
        self._unlogged: dict[tuple[str, datetime], _Exchange] = {}
        crawler.signals.connect(vendors.settle, signals.request_reached_downloader)
        crawler.signals.connect(self._downloaded, signals.response_downloaded)
        crawler.signals.connect(self._close, signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_request(self, request: Request) -> None:
        vendors.mark(request, vendors.page_of(request), guarded=self._run.home is not None)
        request.meta[_FRESH] = False
        request.meta.pop(PAGE, None)
        if request.meta.get("redirect_urls"):
            for name in _VALIDATORS:
                request.headers.pop(name, None)

    def process_response(self, request: Request, response: Response) -> Response:
        is_cached = "cached" in response.flags
        if not (request.meta.get(_FRESH) or is_cached):  # a middleware fetched it by itself
            self._downloaded(response, request)
        page = vendors.settle(request)
        if request.meta.get(_FRESH) and request.meta[_HOPS]:
            *redirects, last = request.meta[_HOPS]
            if page != request.url and not is_cached:  # the vendor's middleware may have unpacked the answer
                last = replace(last, status=response.status, headers=_headers(response))
            self._log(request, replace(_whole(last, response), redirects=tuple(redirects)), _led_to(request, response))
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        url = _canonical(vendors.settle(request))
        if url and not self._records.is_part(request) and (reply := failure(url, exception)):
            self._log(request, replace(reply, redirects=_redirects(request)))

    def _downloaded(self, response: Response, request: Request) -> None:
        page, earlier = vendors.settle(request), _redirects(request)
        hop = self._hop(_canonical(page) or "", request, response)
        request.meta.update({_HOPS: (), _FRESH: True})
        if self._records.is_part(request):
            self._records.charge(request, hop.own_bytes, hop.own_credits)
            return
        if not hop.url:
            return
        if page != request.url and hop.status in REDIRECTS and _within_the_vendor(request, hop):
            request.meta[_HOPS] = earlier
            return
        request.meta[_HOPS] = (*earlier, hop)
        if earlier:
            self._unlogged.pop(_key(earlier[-1]), None)
        else:
            request.meta[_CONDITIONAL] = any(name in request.headers for name in _VALIDATORS)
        self._unlogged[_key(hop)] = _exchange(request, (*earlier, hop))
        long_ago = hop.started_at - timedelta(seconds=LONGEST_WAIT_SECONDS)
        while self._unlogged and (oldest := next(iter(self._unlogged)))[1] < long_ago:
            self._log_dropped(self._unlogged.pop(oldest))

    def _hop(self, url: str, request: Request, response: Response) -> Reply:
        elapsed, headers = timedelta(seconds=request.meta.get("download_latency", 0)), _headers(response)
        size = len(request_httprepr(request)) + len(b"HTTP/1.1 200 OK\r\n\r\n\r\n") + len(response.headers.to_string())
        # A site that is asked directly has no say in the bill.
        usual = vendors.CHARGE_HEADERS if vendors.page_of(request) != request.url or request.meta.get("proxy") else ()
        charges = (stated_charge(headers, name) for name in filter(None, (self._fetch.credits_header, *usual)))
        hop = Reply(
            url,
            response.status,
            headers,
            own_bytes=size + len(response.body),
            own_credits=next((charge for charge in charges if charge is not None), None),
            sent=True,
            started_at=datetime.now(UTC) - elapsed,
            elapsed_ms=round(elapsed.total_seconds() * 1000),
        )
        # Scrapy passes on as much of a damaged gzip body as it can read, which would look like a change.
        if (coding := headers.get("content-encoding", "").lower()) in ("gzip", "x-gzip", "deflate"):
            try:
                decode(response.body, coding, self._fetch.max_body)
            except BadBodyError as error:
                return replace(hop, failure="body", error=str(error))
        return hop

    def _log(self, request: Request, reply: Reply, led_to: str | None = None) -> None:
        hops = (*reply.redirects, reply)
        for hop in hops:
            self._unlogged.pop(_key(hop), None)
        if SOURCE in request.meta:
            request.meta[SOURCE] = replace(reply, url=led_to or reply.url)
        exchange = _exchange(request, hops)
        self._write(exchange.visit, reply, exchange.conditional, request, led_to)

    def _log_dropped(self, exchange: _Exchange) -> None:
        """A row for each response of a chain that led to no page."""
        visit, last = exchange.visit, exchange.hops[-1]
        loops = last.status in REDIRECTS and last.target in {hop.url for hop in exchange.hops}
        for index, hop in enumerate(exchange.hops):
            if loops:
                hop = replace(hop, failure="redirect", error="a loop of redirects")
            elif hop.ok:
                hop = replace(hop, failure="body", error="Scrapy dropped the response")
            asked = visit._replace(url=hop.url) if index and not visit.fetch_url else visit
            self._write(asked, hop, exchange.conditional and not index)

    def _write(
        self, visit: Visit, reply: Reply, conditional: bool, request: Request | None = None, led_to: str | None = None
    ) -> None:
        if visit.target.endswith("/robots.txt"):
            return
        run, is_source = self._run, request is not None and SOURCE in request.meta
        page_type = visit.page_type
        if self._fetch.extract and not (page_type or is_source):  # or the first planned visit would be hashed otherwise
            page_type = page_type_of(visit.url, run.settings.rules)
        unparsed = is_source or run.options.fields
        rows = log_rows(
            visit,
            replace(reply, body=b"") if unparsed else reply,
            conditional,
            self._fetch.fields_for(page_type),
            run.needs,
        )
        if led_to:
            rows[-1] |= {"final_url": led_to, **dict.fromkeys(_OF_A_COPY)}
        if is_source:  # what it shows is told by signals, and all its files are logged under one URL
            rows[-1] |= dict.fromkeys((*_OF_A_COPY, *_OF_A_RECORD) if reply.ok else _OF_A_COPY)
            rows[-1].pop(MATCHED, None)
        else:
            run.unmatched.note(self._fetch, page_type, rows[-1])
        if request and reply.ok and run.options.fields and not is_source:
            self._records.hold(request, rows)
        else:
            run.write(rows)

    def _close(self) -> None:
        for exchange in self._unlogged.values():
            self._log_dropped(exchange)


def failure(url: str, exception: Exception) -> Reply | None:
    """The failed reply that an exception stands for, or None if Scrapy only chose to skip the request."""
    if not isinstance(exception, IgnoreRequest):
        # Only the type: the text of a proxy's error may hold its password.
        return Reply(url, failure="network", error=type(exception).__name__, sent=True)
    return Reply(url, failure="forbidden", error="robots.txt forbids it") if "robots.txt" in str(exception) else None


def _whole(hop: Reply, response: Response) -> Reply:
    if {"dataloss", "download_stopped"} & set(response.flags):
        hop = replace(hop, failure="body", error="the body is cut short")
    return replace(hop, body=response.body)


def _led_to(request: Request, response: Response) -> str | None:
    """Where a vendor or a browser says that redirects took it, which Scrapy did not see."""
    if response.url == request.url:
        return None
    url = canonical(vendors.unwrapped(response.url))
    return None if url == _canonical(vendors.page_of(request)) else url


def _within_the_vendor(request: Request, hop: Reply) -> bool:
    """Whether a redirect leads to the same call at another address, as from HTTP to HTTPS. It would hold the key."""
    target = replace(hop, url=request.url).target
    return target is not None and canonical(vendors.unwrapped(target)) == hop.url


def _canonical(page: str | None) -> str | None:
    return canonical(page) if page else None


def _key(hop: Reply) -> tuple[str, datetime]:
    return hop.url, hop.started_at


def _exchange(request: Request, hops: tuple[Reply, ...]) -> _Exchange:
    # A spider may hand a response's meta on to the requests that it follows.
    planned = Visit(**request.meta[VISIT]) if VISIT in request.meta else None
    is_its = planned and canonical(vendors.unwrapped(Request(planned.target).url)) == hops[0].url
    return _Exchange(planned if planned and is_its else Visit(hops[0].url), request.meta.get(_CONDITIONAL, False), hops)


def _redirects(request: Request) -> tuple[Reply, ...]:
    """The redirects that led to a request. A meta refresh starts afresh, since its page was logged already."""
    hops = request.meta.get(_HOPS, ())[: len(request.meta.get("redirect_urls", ()))]
    return hops if all(hop.status in REDIRECTS for hop in hops) else ()


def _headers(response: Response) -> httpx.Headers:
    pairs = [(name, value) for name, values in response.headers.items() for value in values]
    headers = httpx.Headers(pairs, "latin-1")
    if not pairs and isinstance(response, HtmlResponse):  # a page from a vendor's browser
        headers["content-type"] = f"text/html; charset={response.encoding}"
    return headers
