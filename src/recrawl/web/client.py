"""The one HTTP client. It obeys robots.txt, paces each host, and follows redirects a hop at a time."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from time import monotonic
from typing import Self

from recrawl.settings.fetching import Headers, Http
from recrawl.settings.planning import Host
from recrawl.transforms.history.urls import canonical
from recrawl.web.headers import reveal, stated_charge
from recrawl.web.pacing import Pace, pause_seconds, throttles
from recrawl.web.pauses import Pauses
from recrawl.web.reply import REDIRECTS, Reply
from recrawl.web.robots import MAX_ROBOTS_BYTES, Robots
from recrawl.web.wire import Wire

MAX_REDIRECTS = 10
MAX_BODY_BYTES = 10_000_000


class Client:
    """Use as `async with Client(settings.http, settings.for_host) as client`.

    `requests` and `bytes` count all that it has done, robots.txt and redirects too. It asks for no URL that it `bars`.
    Clients that are given the same `robots` read each site's robots.txt once between them.
    """

    def __init__(
        self,
        http: Http,
        for_host: Callable[[str], Host] = lambda _: Host(),
        pauses: Pauses | None = None,
        credits_header: str | None = None,
        shared_hosts: Mapping[str, int] | None = None,
        bars: Callable[[str], bool] = lambda _: False,
        robots: dict[str, Robots] | None = None,
    ) -> None:
        self._bars = bars
        self._shared_hosts = shared_hosts or {}
        self._pauses, self._credits_header = pauses or Pauses(), credits_header
        self.requests = self.bytes = 0
        self._http, self._for_host = http, for_host
        self._wire = Wire(http)
        self._headers = _revealed(http.headers, "http.headers")
        self._host_headers = {host: _revealed(each, "http.host_headers") for host, each in http.host_headers.items()}
        self._paces: dict[str, Pace] = {}
        self._robots = {} if robots is None else robots
        self._reading_robots: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._wire.close()
        for origin in [origin for origin, robots in self._robots.items() if robots.rules is None]:
            del self._robots[origin]  # the next client may have better luck

    async def get(
        self,
        url: str,
        headers: Mapping[str, str] | None = None,
        max_bytes: int = MAX_BODY_BYTES,
        may_follow: Callable[[str], bool] = lambda _: True,
    ) -> Reply:
        """Request a URL. `headers`, such as validators, go to that URL alone. `max_bytes` bounds the decoded body.

        `may_follow` is asked before each redirect; if it says no, the redirect is the reply.
        """
        if (start := canonical(url)) is None:
            return Reply(url, failure="url", error="not an HTTP or HTTPS URL")
        if self._bars(start):
            return Reply(url, failure="url", error="taken down")

        async def hop(url: str) -> Reply:
            robots, cost = await self._robots_of(url, start)
            sent = self._headers_for(url, start) | dict(headers if headers and url == start else {})
            reply = robots.refusal(url) or await self._paced(url, sent, max_bytes)
            return _charged(reply, *cost)

        return await _follow(hop, start, lambda target: not self._bars(target) and may_follow(target))

    async def sitemaps(self, url: str) -> tuple[list[str], Reply]:
        """The sitemaps that robots.txt names on a URL's site, and a reply with what that cost and any `error`."""
        if (start := canonical(url)) is None:
            return [], await self.get(url)
        robots, cost = await self._robots_of(start, start)
        return robots.sitemaps, _charged(robots.refusal(f"{origin_of(start)}/robots.txt") or robots.reply, *cost)

    def pace(self, host: str) -> Pace:
        if host not in self._paces:
            own = self._for_host(host).delay
            delay = self._http.delay if own is None else own
            workers = self._shared_hosts.get(host, 1)
            self._paces[host] = Pace(delay.total_seconds(), self._http.host_connections, workers)
            self._paces[host].hold(self._pauses.seconds_left(host))
        return self._paces[host]

    def _headers_for(self, url: str, asked: str) -> dict[str, str]:
        """The user's headers may be secrets: a redirect takes them to no other host, and never out of TLS."""
        headers = {"User-Agent": self._http.user_agent, "Accept": "*/*", "Accept-Encoding": "gzip"}
        if asked.startswith("https:") and not url.startswith("https:"):
            return headers
        shared = self._headers if host_of(url) == host_of(asked) else {}
        return headers | shared | self._host_headers.get(host_of(url), {})

    async def _paced(self, url: str, headers: Mapping[str, str], max_bytes: int) -> Reply:
        host = host_of(url)
        pace = self.pace(host)
        async with pace.turn() as granted:
            if not granted:
                return Reply(url, failure="parked", error=f"{host} asks for a pause of {pace.wait_seconds:.0f} s")
            reply = await self._wire.exchange(url, headers, max_bytes)
            if throttles(reply):
                pace.hold(pause_seconds(reply))
                self._pauses.keep(host, pace.held_seconds)
        if self._credits_header and (charge := stated_charge(reply.headers, self._credits_header)) is not None:
            reply = replace(reply, credits=charge, own_credits=charge)
        self.requests += reply.requests
        self.bytes += reply.bytes
        return reply

    async def _robots_of(self, url: str, asked: str) -> tuple[Robots, list[Reply]]:
        """The rules for a URL's site, and the request for them unless they were known."""
        origin = origin_of(url)
        async with self._reading_robots[origin]:
            robots, cost = self._robots.get(origin), list[Reply]()
            if robots is None or monotonic() >= robots.expires:
                reply = await _follow(
                    lambda hop: self._paced(hop, self._headers_for(hop, asked), MAX_ROBOTS_BYTES),
                    f"{origin}/robots.txt",
                    lambda target: not self._bars(target),
                )
                robots, cost = Robots.read(reply, self._http.user_agent), [reply]
                self._robots[origin] = robots
            pace = self.pace(host_of(url))
            pace.delay_seconds = max(pace.delay_seconds, robots.delay_seconds)
            return robots, cost


async def _follow(hop: Callable[[str], Awaitable[Reply]], url: str, may_follow: Callable[[str], bool]) -> Reply:
    reply = await hop(url)
    redirects: list[Reply] = []
    while reply.status in REDIRECTS and not reply.failure:
        if (target := reply.target) is None:
            reply = replace(reply, failure="redirect", error="a redirect to no HTTP or HTTPS URL")
        elif any(target == each.url for each in (*redirects, reply)):
            reply = replace(reply, failure="redirect", error="a redirect loop")
        elif len(redirects) >= MAX_REDIRECTS:
            reply = replace(reply, failure="redirect", error="too many redirects")
        elif may_follow(target):
            redirects.append(reply)
            reply = await hop(target)
        else:
            break
    return replace(_charged(reply, *redirects), redirects=tuple(redirects)) if redirects else reply


def _charged(reply: Reply, *others: Reply) -> Reply:
    if not others:
        return reply
    every = (reply, *others)
    return replace(
        reply,
        requests=sum(each.requests for each in every),
        bytes=sum(each.bytes for each in every),
        credits=sum(each.credits for each in every),
    )


def host_of(url: str) -> str:
    """The host of a canonical URL, with its port if it has one."""
    return url.split("/", 3)[2]


def origin_of(url: str) -> str:
    return "/".join(url.split("/", 3)[:3])


def _revealed(headers: Headers, setting: str) -> dict[str, str]:
    return {name.title(): reveal(value, f"{setting}: {name}") for name, value in headers.items()}
