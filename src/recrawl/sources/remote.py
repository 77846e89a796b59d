"""Read a source over HTTP: the children of an index and the pages of a listing, each asked for conditionally."""

import asyncio
from collections import deque
from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from recrawl.sources import feeds, survey
from recrawl.sources.cache import Copy
from recrawl.sources.document import INDEXES, MAX_BYTES, Document
from recrawl.sources.document import document as document_of
from recrawl.sources.listings import NO_ITEMS
from recrawl.sources.paging import place_of
from recrawl.sources.parse import parse
from recrawl.sources.reading import MAX_DEPTH, LimitError, Reading
from recrawl.sources.stamps import Stamps
from recrawl.transforms.history.thinning import FEEDS
from recrawl.transforms.history.urls import canonical
from recrawl.transforms.site.scope import Scope
from recrawl.web.client import Client, host_of
from recrawl.web.headers import conditions
from recrawl.web.reply import Reply

MAX_FAILURES = 20  # files in a row, after which the site is taken to be down
GONE_READS = 3  # in a row, after which a child is gone for good, and not just being written anew
MAX_COPY_AGE = timedelta(days=7)  # then a file is downloaded anyway, in case its validator is stuck


class Walk:
    """Fills a reading. `hosts` are those that the user named, to which any source may lead.

    With `force`, every child is asked for, whatever its index says of it.
    """

    def __init__(self, client: Client, reading: Reading, hosts: Collection[str] = (), force: bool = False) -> None:
        self._client, self._reading, self._source = client, reading, reading.source
        self._hosts = set(hosts)
        self._asked: set[str] = set()
        self._found: set[str] = set()
        self._at_hand: dict[str, Copy] = {}  # what a survey has just opened
        self._last_reply = Reply("")
        self._failures = 0
        self._feeds: dict[str, int] = {}  # of a site, as in its outline
        self._missed = reading.cache.load_outline().missed
        self._stamps, self._force = Stamps(reading.cache), force

    async def run(self) -> None:
        seconds = self._source.max_time.total_seconds()
        try:
            async with asyncio.timeout(seconds):
                await self._from_the_root()
        except TimeoutError:
            self._reading.problems.insert(0, f"not read within {seconds:g} s; max_time allows longer")
        except LimitError as limit:
            self._reading.problems.insert(0, str(limit))
        outline = self._reading.cache.load_outline()
        missed = {url: reads for url, reads in self._missed.items() if self._reading.problems or url in self._asked}
        if (noted := self._stamps.noted(replace(outline, missed=missed), not self._reading.problems)) != outline:
            self._reading.cache.save_outline(noted)
        self._reading.close()

    async def _from_the_root(self) -> None:
        url = canonical(self._source.page_url()) or self._source.url
        if self._source.is_root or self._reading.cache.load_outline().surveyed_at:
            await self._site(url)
            return
        self._reading.expect(1)
        root = await self._open(url, named=True)
        if self._source.may_be_site and root.dead and root.document.problem == NO_ITEMS:
            await self._site(url, self._last_reply)
            return
        if self._source.match and root.url != url and place_of(url)[1] > max(place_of(root.url)[1], 1):
            root = Copy(Document("listing", problem=f"redirects to {root.url}", final=True), url)
        self._reading.add(url, root.document)
        if root.document.kind in INDEXES:
            await self._sitemaps(root.document, depth=1)
        elif root.document.kind == "listing" and root.document.complete and len(root.document.entries):
            await (self._numbered_pages(root) if self._source.is_numbered else self._linked_pages(root))

    async def _site(self, url: str, page: Reply | None = None) -> None:
        """Read the sitemaps that robots.txt names, and those and the feeds that a look at the address has found."""
        reading, outline = self._reading, self._reading.cache.load_outline()
        url, due = url.removesuffix("robots.txt"), self._force or survey.is_due(outline.surveyed_at)
        reading.address, named = url, list[str]()
        self._hosts.add(host_of(url))
        if due or outline.named or outline.files or outline.feeds:
            named, reply = await self._client.sitemaps(url)
            reading.add(self._source.url, Document("robots", problem=self._charge(reply).error))
            if reply.error:
                return
        if due or outline.named != bool(named):
            page = page or self._charge(await self._client.get(url))
            outline = await survey.look(reading, url, page, named, self._try)
            reading.cache.save_outline(outline)
        self._feeds = outline.feeds
        await self._sitemaps(document_of("robots", [*named, *outline.files, *outline.feeds], url), depth=0)
        repeats = {feed: reads + 1 if reading.only_repeats(feed) else 0 for feed, reads in outline.feeds.items()}
        if repeats != outline.feeds:
            reading.cache.save_outline(replace(outline, feeds=repeats))

    async def _try(self, url: str) -> bool | None:
        """Whether a file lists anything, or None if its reply leaves that open. The read need not ask for it again."""
        if not self._may_ask(url):
            return False
        copy = await self._open(url, remember_feed=True)
        self._asked.discard(url)
        self._found.discard(copy.url)
        unsure = survey.is_unsure(self._last_reply)
        if not unsure and (copy.document.kind == "listing" or copy.document.entries.is_empty()):
            return False
        self._at_hand[url] = copy
        if copy.document.kind in FEEDS:
            self._feeds[url] = 0
        return None if unsure else True

    async def _sitemaps(self, index: Document, depth: int) -> None:
        queue = deque(self._children(index, depth))
        while queue:
            url, lastmod, depth = queue.popleft()
            if url in self._asked or url in self._found:
                continue
            found = len(self._found)
            copy = await self._open_child(url, lastmod, named=depth == 0)
            if self._is_gone(url, copy):
                self._failures = 0
                self._reading.warn(url, f"{copy.document.problem}, read after read, so it is taken to list nothing")
            elif copy.document.kind == "listing":
                self._reading.fail(url, "an HTML page, not a sitemap")
            elif copy.document.complete and len(self._found) == found:
                self._reading.warn(url, f"redirects to {copy.url}, which was read already")
            else:
                self._reading.add(url, copy.document)
                if copy.document.kind in INDEXES and depth >= MAX_DEPTH:
                    self._reading.fail(url, f"indexes are nested more than {MAX_DEPTH} deep")
                elif copy.document.kind in INDEXES:
                    queue.extend(self._children(copy.document, depth + 1))

    async def _open_child(self, url: str, lastmod: datetime | None, named: bool) -> Copy:
        cached = self._reading.cache.load(url)
        rests = feeds.rests(self._feeds.get(url, 0))
        if cached and not self._force and (rests or (_is_recent(cached) and self._stamps.vouch_for(url, lastmod))):
            self._asked.add(url)
            self._found.add(cached.url)
            return cached
        copy = await self._open(url, named, remember_feed=True, cached=cached)
        changed = cached is not None and cached.document.complete and _differ(copy.document, cached.document)
        self._stamps.check(url, lastmod, changed if copy.document.complete else None)
        return copy

    def _is_gone(self, url: str, child: Copy) -> bool:
        before = self._missed.pop(url, 0)
        if child.dead:
            self._missed[url] = min(before + 1, GONE_READS)
        return self._missed.get(url) == GONE_READS

    def _children(self, index: Document, depth: int) -> list[tuple[str, datetime | None, int]]:
        children = self._reading.to_follow(index)
        self._reading.expect(len(children))
        return [(url, lastmod, depth) for url, lastmod in children.select("url", "lastmod").iter_rows()]

    async def _linked_pages(self, page: Copy) -> None:
        """Follow the links to the next page. The last page may link to itself, or back to the first."""
        while (url := page.document.next_url) and url not in self._asked and url not in self._found:
            if url == self._reading.next_page:
                return
            self._reading.expect(1)
            found = len(self._found)
            page = await self._open(url)
            document = page.document
            if document.complete and len(self._found) == found:
                self._reading.fail(url, f"redirects to {page.url}, which was read already")
                return
            if document.complete and (
                document.kind != "listing" or (document.entries.is_empty() and not document.final)
            ):
                self._reading.fail(url, "the page before links to it, but it shows no items")
                return
            self._reading.add(url, document)

    async def _numbered_pages(self, first: Copy) -> None:
        """Count up to a page with nothing new. A failed page can look the same, so an early end is doubted."""
        outline = self._reading.cache.load_outline()
        seen = set(first.document.entries["key"])
        number = last = 1
        offset = size = last_size = first.document.items
        doubted = None
        while True:
            number += 1
            self._reading.expect(1)
            url = canonical(self._source.page_url(number, offset)) or ""
            document = (await self._open(url)).document
            if not seen.issuperset(document.entries["key"]):
                if doubted is not None:
                    self._reading.fail(doubted, "it shows no new items, though the page after it does")
                self._reading.add(url, document)
                seen.update(document.entries["key"])
                last, last_size, doubted = number, document.items, None
            elif not (document.complete or document.final):
                self._reading.add(url, document)
                return
            elif doubted is None and number < outline.pages:
                doubted = url
            else:
                break
            offset += size if doubted else last_size
        if last < outline.pages and last_size >= size:
            self._reading.problems.append(f"it ends after page {last}, not {outline.pages}; the next read will tell")
        self._reading.cache.save_outline(replace(outline, pages=last))

    async def _open(
        self, url: str, named: bool = False, remember_feed: bool = False, cached: Copy | None = None
    ) -> Copy:
        """A file's entries, from the cache if it has not changed. They are in the cache afterwards."""
        if self._failures >= MAX_FAILURES:
            raise LimitError(f"gave up after {MAX_FAILURES} files in a row had failed")
        self._asked.add(url)
        if url in self._at_hand:
            self._found.add(self._at_hand[url].url)
            return self._at_hand.pop(url)
        if not named and not self._may_ask(url):
            problem = f"not asked for, since it is on another site; name {host_of(url)} under [hosts] to allow it"
            return Copy(Document("unknown", problem=problem), url)
        cached = cached or self._reading.cache.load(url)
        never_listed = cached is None or cached.document.entries.is_empty()
        reply, sent = await self._ask(url, cached)
        self._last_reply = reply
        if reply.status == 304 and cached is not None and sent:
            copy = cached
        elif reply.ok:
            document = await asyncio.to_thread(parse, reply.body, reply.url, self._source, reply.content_type)
            if self._reading.address and not self._source.is_root and document.kind not in INDEXES:
                document = replace(document, entries=document.entries.filter(Scope.under([self._source]).covers))
            if remember_feed and cached is not None and document.kind in FEEDS:
                document = feeds.with_older_entries(document, cached.document)
            elif self._feeds and document.kind == "urlset":
                document = feeds.without_build_date(document, cached.document if cached else None)
            lasting = all(hop.status in (301, 308) for hop in reply.redirects) and _same_site(reply.url, host_of(url))
            # A 304 would hide the repair of a file that was read only in part.
            to_send = _conditions(reply, document, cached, sent) if lasting and document.complete else {}
            copy = Copy(document, reply.url, datetime.now(UTC), to_send)
            if document.complete or not document.entries.is_empty():
                self._reading.cache.save(url, copy)
            else:
                copy = replace(copy, dead=never_listed)
        else:
            self._failures += 1
            absent, refused = reply.status in (404, 410), reply.status not in (None, 200, 429, 503)
            document = Document("unknown", problem=reply.problem, final=absent)
            return Copy(document, url, dead=absent or (refused and never_listed))
        self._failures = 0
        self._found.add(copy.url)
        if named:
            self._hosts |= {host_of(url), host_of(copy.url)}
        return copy

    async def _ask(self, url: str, cached: Copy | None) -> tuple[Reply, dict[str, str]]:
        """The reply, and the validators sent. They go to the URL that gave them; if that has gone, start over."""
        if cached is not None and cached.conditions and _is_recent(cached):
            reply = self._charge(await self._client.get(cached.url, cached.conditions, MAX_BYTES))
            if cached.url == url or reply.status not in (404, 410):
                return reply, cached.conditions
        return self._charge(await self._client.get(url, max_bytes=MAX_BYTES)), {}

    def _may_ask(self, url: str) -> bool:
        return any(_same_site(url, host) for host in self._hosts)

    def _charge(self, reply: Reply) -> Reply:
        self._reading.requests += reply.requests
        self._reading.bytes += reply.bytes
        return reply


def _is_recent(copy: Copy) -> bool:
    return copy.downloaded_at is not None and datetime.now(UTC) - copy.downloaded_at < MAX_COPY_AGE


def _differ(new: Document, old: Document) -> bool:
    """In more than their order."""
    return new is not old and not new.entries.sort("key", "lastmod").equals(old.entries.sort("key", "lastmod"))


def _conditions(reply: Reply, document: Document, cached: Copy | None, sent: dict[str, str]) -> dict[str, str]:
    """The validators to send next time. An ETag overrides the date, so one that never matches is left out."""
    date = conditions(None, reply.headers.get("last-modified"))
    both = conditions(reply.headers.get("etag"), None) | date
    if cached is None or not date:
        return both
    same_date, same = date.items() <= cached.conditions.items(), document.entries.equals(cached.document.entries)
    if same_date and not same:
        return both  # the date misses changes
    etag_failed = same_date and "If-None-Match" in sent
    return date if etag_failed or cached.conditions.keys() == date.keys() else both


def _same_site(url: str, host: str) -> bool:
    """Whether a URL is on a host or a subdomain of it, `www.` aside."""
    return f".{host_of(url)}".endswith(f".{host.removeprefix('www.')}")
