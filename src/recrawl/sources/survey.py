"""From a site's address to its sitemaps and feeds."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from recrawl.content.blocks import ExtractionError
from recrawl.content.html import parse_html
from recrawl.content.pointers import Pointers, of_page
from recrawl.settings.sources import Source
from recrawl.sources.cache import Outline
from recrawl.sources.reading import Reading
from recrawl.transforms import tuning
from recrawl.transforms.history.urls import canonical
from recrawl.transforms.site.scope import Scope
from recrawl.web.charsets import as_page
from recrawl.web.client import origin_of
from recrawl.web.reply import Reply

MAX_FEEDS = 3  # that one page announces: the rest are of its comments, authors or tags


@dataclass
class Survey:
    """What the page at an address shows."""

    links: list[str] = field(default_factory=list)
    feeds: list[str] = field(default_factory=list)
    sitemaps: list[str] = field(default_factory=list)  # to try in turn, whatever robots.txt names
    warning: str | None = None


def is_due(surveyed_at: str | None) -> bool:
    return not surveyed_at or datetime.now(UTC) - datetime.fromisoformat(surveyed_at) > tuning.LONGEST_WAIT


async def look(
    reading: Reading, address: str, page: Reply, named: list[str], lists: Callable[[str], Awaitable[bool | None]]
) -> Outline:
    """The site's outline, with the files that work. `lists` asks for one, and gives None if it may be there or not.

    Such a file is kept, and the address is looked at again at the next read.
    """
    found, outline = _survey(reading.source, address, page, named), reading.cache.load_outline()
    reading.links = found.links
    if found.warning:
        reading.warn(address, found.warning)
    # Feeds come first, since they bear on how a sitemap is read.
    answers = {url: await lists(url) for url in found.feeds}
    for url in (each for each in found.sitemaps if each not in answers):
        answers[url] = await lists(url)
        if answers[url] is not False:
            break
    working = [url for url, answer in answers.items() if answer is not False]
    feeds = {url: outline.feeds.get(url, 0) for url in working if url in found.feeds}
    sitemaps = tuple(url for url in working if url not in feeds)
    settled = not is_unsure(page) and None not in answers.values()
    reading.found = _in_words([*named, *sitemaps], [*feeds]) if settled else None
    surveyed_at = datetime.now(UTC) if settled else datetime.fromtimestamp(0, UTC)
    return replace(outline, surveyed_at=surveyed_at.isoformat(), files=sitemaps, feeds=feeds, named=bool(named))


def is_unsure(reply: Reply) -> bool:
    """Whether it leaves open what is at its URL."""
    return reply.failure != "forbidden" and (reply.status is None or reply.status == 429 or reply.status >= 500)


def _survey(source: Source, address: str, reply: Reply, named: list[str]) -> Survey:
    """`named` are the sitemaps in robots.txt. The usual places are tried only where those may not be the site's."""
    scope, page, found = Scope.under([source]), Pointers(), Survey([address])
    if reply.url not in scope:
        found.warning = f"it redirects to {reply.url}, outside its address: give that one instead"
    elif reply.ok:
        try:
            page = of_page(parse_html(as_page(reply.body, reply.content_type)), with_links=True)
        except ExtractionError as error:
            found.warning = str(error)
        found.links += page.followed(reply.url, scope, reply.headers.get("x-robots-tag"))
        found.feeds = page.resolved(page.feeds, reply.url)[:MAX_FEEDS]
    if not (named and source.is_root):
        own = [*page.resolved(page.sitemaps, reply.url), f"{canonical(source.folder)}sitemap.xml"]
        places = own if named else [*own, f"{origin_of(address)}/sitemap.xml"]
        found.sitemaps = [each for each in dict.fromkeys(places) if each not in named]
    return found


def _in_words(sitemaps: list[str], feeds: list[str]) -> str:
    def some(noun: str, urls: list[str]) -> str:
        return f"the {noun} {urls[0]}" + (f" and {len(urls) - 1:,} more" if urls[1:] else "") if urls else f"no {noun}"

    return f"found {some('sitemap', sitemaps)}, and {some('feed', feeds)}"
