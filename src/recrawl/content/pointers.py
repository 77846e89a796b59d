"""What a page says of other URLs and to crawlers: its links, its canonical address, a move, and `noindex`."""

import re
import zlib
from collections.abc import Iterable, Mapping
from functools import lru_cache
from mimetypes import MimeTypes
from typing import Any, NamedTuple

from selectolax.lexbor import LexborHTMLParser

from recrawl.content.copies import Copy
from recrawl.tables import LINKS_COLUMN
from recrawl.transforms import tuning
from recrawl.transforms.content.blocks import OWN
from recrawl.transforms.history.urls import canonical
from recrawl.transforms.site.frontier import GIST_DIGITS
from recrawl.transforms.site.links import MENU
from recrawl.transforms.site.scope import Scope

MAX_LINKS = 50_000  # of one page, as many as a sitemap may list
_GIST_BLOCKS = 8
_LINKS = "a[href], area[href], frame[src], iframe[src], link[rel~=next i][href]"
_MENUS = ":is(nav, header, footer, [role=navigation]) a[href]"
_FEEDS = "link[rel~=alternate i][href]:is([type*=rss i], [type*=atom i], [type*='feed+json' i])"
_REFRESH = re.compile(r"""(?is)\s*([\d.]+)\s*[;,\s]\s*(?:url\s*=\s*)?(?:"([^"]*)"?|'([^']*)'?|(.*))\s*""")
_MARKDOWN_LINK, _QUERY = (
    re.compile(r"!?\[(?:[^\[\]]|\[[^\[\]]*\])*+\]\([^()\s]*\)"),
    re.compile(r"(\]\([^()\s?;]*)[?;][^()\s]*\)"),
)
_NUMBER, _WORD = re.compile(r"\d+"), re.compile(r"\w")
_TYPES = MimeTypes()  # not the machine's own, so that all agree
_PAGE_TYPES = (None, "text/html", "application/xhtml+xml", "application/pdf", "text/plain", "text/markdown")


class Pointers(NamedTuple):
    """Addresses are as the page wrote them. A link maps to whether it is in a menu."""

    base: str | None = None
    links: Mapping[str, bool] = {}
    canonical: str | None = None
    refresh: str | None = None  # if it is instant
    robots: str = ""
    feeds: tuple[str, ...] = ()
    sitemaps: tuple[str, ...] = ()

    def resolved(self, written: Iterable[str], url: str) -> list[str]:
        base = self._base(url)
        return list(dict.fromkeys(filter(None, (canonical(each, base) for each in written))))

    def followed(self, url: str, scope: Scope, header: str | None = None) -> dict[str, bool]:
        """The pages in a scope that it may be followed to."""
        found: dict[str, bool] = {}
        base = self._base(url)
        for written, in_menu in () if _says("nofollow", self.robots, header) else self.links.items():
            if (target := _page_at(written, base)) and target in scope and target != url:
                found[target] = found.get(target, False) or in_menu
        return found

    def noindex(self, header: str | None) -> bool:
        return _says("noindex", self.robots, header)

    def _base(self, url: str) -> str:
        return (self.base and canonical(self.base, url)) or url


def of_page(tree: LexborHTMLParser, with_links: bool) -> Pointers:
    def first(selector: str) -> str | None:
        return node.attrs.get("href") if (node := tree.css_first(selector)) else None

    def every(selector: str) -> tuple[str, ...]:
        return tuple(node.attrs.get("href") or "" for node in tree.css(selector))

    robots = ",".join(node.attrs.get("content") or "" for node in tree.css("meta[name=robots i]"))
    # One that only browsers without scripts obey leads to an apology.
    meta = tree.css_first("meta[http-equiv=refresh i][content]:not(noscript *)")
    refresh = _REFRESH.fullmatch(meta.attrs["content"] or "") if meta else None
    target = (refresh[refresh.lastindex or 0].strip() or None) if refresh else None
    instant = refresh and not refresh[1].partition(".")[0].strip("0")
    found = Pointers(
        first("base[href]"), {}, first("link[rel~=canonical i][href]"), target if instant else None, robots
    )
    if not with_links:
        return found
    links = dict.fromkeys(filter(None, (target, found.canonical)), False)
    menus = {node.mem_id for node in tree.css(_MENUS)}
    for node in tree.css(_LINKS)[:MAX_LINKS]:
        given = node.attributes
        written = (given.get("href") or given.get("src") or "").partition("#")[0]
        if written and "nofollow" not in (given.get("rel") or "").lower():
            links[written] = links.get(written, False) or node.mem_id in menus
    return found._replace(links=links, feeds=every(_FEEDS), sitemaps=every("link[rel~=sitemap i][href]"))


def columns(
    found: Pointers, copy: Copy | None, url: str, led_to: str, scope: Scope, header: str | None
) -> dict[str, Any]:
    """As a log has them. `header` is X-Robots-Tag. A page that a redirect has `led_to` speaks for no other URL."""
    row: dict[str, Any] = {}
    if led_to == url:
        for name, written in (("canonical_link", found.canonical), ("refresh_url", found.refresh)):
            row[name] = next((each for each in found.resolved([written] if written else [], url) if each != url), None)
        row["robots_noindex"] = found.noindex(header)
    if copy and not copy.named and (bare := _QUERY.subn(r"\1)", "\0".join(copy.texts)))[1]:
        row["bare_hash"] = copy._replace(texts=[bare[0]]).digest()
    if url in scope:
        links = found.followed(led_to, scope, header).items()
        row[LINKS_COLUMN] = " ".join(MENU * in_menu + target for target, in_menu in links) or None
        row["text_gist"] = _gist(copy, url)
    return row


def _says(word: str, *rules: str | None) -> bool:
    """A header's rules that follow a crawler's name, as in `googlebot: noindex`, are for that crawler."""
    general = (re.split(r"(?:^|,)\s*(?!max-|unavailable_)[\w-]+\s*:", each.lower())[0] for each in rules if each)
    return any(
        rule in (word, "none") for each in general for rule in re.findall(r"[\w:-]+", re.sub(r":\s+", ":", each))
    )


@lru_cache(maxsize=4096)
def _is_a_page(extension: str) -> bool:
    kind, packed = _TYPES.guess_type(f"file.{extension}")
    return kind in _PAGE_TYPES and not packed


def _page_at(written: str, base: str) -> str | None:
    """Where a link leads, unless that is to a picture, an archive or the like."""
    url = canonical(written, base)
    return url if url and _is_a_page(url.partition("?")[0].rpartition("/")[2].partition(".")[2].lower()) else None


def _gist(copy: Copy | None, url: str) -> str:
    """Tokens of the longest things that the page itself has to say.

    A short line may only repeat the numbers that name the page, as "No events in 2031" does. Those are left out.
    """
    blocks = [*zip(copy.texts, copy.roles, strict=True)] if copy else []
    headings = " ".join(text for text, _ in blocks if text.startswith("#"))
    naming = {number.lstrip("0") for number in _NUMBER.findall(f"{url} {headings}")}
    said = {_MARKDOWN_LINK.sub("", text) for text, role in blocks if role.lower() == OWN and not text.startswith("#")}
    tokens = []
    for text in sorted(filter(_WORD.search, said), key=lambda text: (-len(text), text))[:_GIST_BLOCKS]:
        if len(text) <= tuning.SHORT_CHARS:
            text = _NUMBER.sub(lambda number: "" if number[0].lstrip("0") in naming else number[0], text)
        tokens.append(f"{zlib.crc32(text.encode(errors='replace')):08x}"[:GIST_DIGITS])
    return "".join(tokens) or "-"
