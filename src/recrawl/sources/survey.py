"""From a site's address to its sitemaps and feeds."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from recrawl.content.blocks import ExtractionError
from recrawl.content.html import parse_html
from recrawl.content.pointers import Pointers, of_page
from recrawl.settings.sources import Source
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


def survey(source: Source, address: str, reply: Reply, named: list[str]) -> Survey:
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


def in_words(sitemaps: list[str], feeds: list[str]) -> str:
    def some(noun: str, urls: list[str]) -> str:
        return f"the {noun} {urls[0]}" + (f" and {len(urls) - 1:,} more" if urls[1:] else "") if urls else f"no {noun}"

    return f"found {some('sitemap', sitemaps)}, and {some('feed', feeds)}"
