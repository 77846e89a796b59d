"""Which page a request is for. A vendor's middleware replaces it with one to its own API, which holds the key."""

import re
from typing import NamedTuple, cast
from urllib.parse import parse_qsl, urlsplit

from scrapy import Request

_ROUTE = "_recrawl_route"
_KEY = re.compile(r"(?i)(?:x-)?(?:api|access)?[-_]?(?:key|token)")
CHARGE_HEADERS = ("spb-cost", "sa-credit-cost")  # of ScrapingBee and ScraperAPI


class _Route(NamedTuple):
    """Which page a request is for.

    It is kept in `meta`, which passes to a vendor's replacement request, and to the spider's copies of it.
    """

    page: str | None  # None if it was not asked for with GET
    url: str  # of the request as it was last seen
    open_after: int | None  # so many redirects, or None once no middleware can replace it
    guarded: bool = False  # the add-on takes an open route off the spider's copies


class Mark:
    """The add-on's downloader middleware, which sees a request before any vendor's does."""

    def process_request(self, request: Request) -> None:
        mark(request, page_of(request))


def mark(request: Request, page: str | None, guarded: bool = True) -> None:
    """Note that this request, and any that a middleware puts in its place, is for this page."""
    request.meta[_ROUTE] = _Route(page, request.url, _redirects(request), guarded)


def unmark(request: Request) -> None:
    """Drop the note from a new request of the spider's, which has only copied the meta of another."""
    if (route := request.meta.get(_ROUTE)) and route.open_after is not None:
        del request.meta[_ROUTE]


def settle(request: Request) -> str | None:
    """Return the request's page, and close its note: a later request with this meta is a retry or another page."""
    request.meta[_ROUTE] = _Route(page := page_of(request), request.url, None)
    return page


def page_of(request: Request) -> str | None:
    if route := cast(_Route | None, request.meta.get(_ROUTE)):
        is_a_call = route.guarded or urlsplit(route.url).netloc != urlsplit(request.url).netloc
        if route.open_after == _redirects(request) and is_a_call:
            return route.page
        if route.page and route.url == request.url != route.page:  # the same call, perhaps tried again
            return route.page
    return unwrapped(request.url) if request.method == "GET" else None


def unwrapped(url: str) -> str:
    """The page in an address such as `https://vendor.example/?api_key=KEY&url=PAGE`. Any other is its own page."""
    query = dict(parse_qsl(urlsplit(url).query)) if "url=" in url else {}
    is_a_call = query.get("url", "").startswith(("http://", "https://")) and any(map(_KEY.fullmatch, query))
    return query["url"] if is_a_call else url


def _redirects(request: Request) -> int:
    return len(request.meta.get("redirect_urls", ()))
