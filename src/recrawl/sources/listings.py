"""Listing pages: HTML by CSS selectors or JSON-LD, and JSON by JMESPath."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from time import thread_time
from typing import Any
from zlib import crc32

import jmespath
from jmespath.exceptions import JMESPathError
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from recrawl.errors import RecrawlError
from recrawl.settings.sources import Source
from recrawl.sources.document import Document, document
from recrawl.transforms.history.urls import canonical
from recrawl.web.nesting import MAX_HTML_DEPTH, too_deep

NO_ITEMS = "an HTML page with no JSON-LD item list; for a listing, set items"
MAX_ITEMS = 100_000
MAX_HTML_TAGS = 1_000_000
MAX_SELECT_SECONDS = 10  # items within items are each read whole

Item = tuple[Any, dict[str, Any]]  # its link and its fields

_PSEUDO = re.compile(r"(.*?)(?:::text|::attr\(\s*([^()\s]+)\s*\))?", re.DOTALL)
_SHOWN_CHARS = 500  # a checksum stands for the rest of a longer text
_NEXT = "link[rel~=next], a[rel~=next]"
# What JSON-LD says of an item that moves when its page does. Position, images and ratings move by themselves.
_LD_FIELDS = ("name", "headline", "dateModified", "price", "lowPrice", "highPrice", "priceCurrency", "availability")


def read_html(data: bytes, base_url: str | None, source: Source) -> Document:
    if data.count(b"<") > MAX_HTML_TAGS:
        return Document("unknown", problem=f"the HTML has more than {MAX_HTML_TAGS:,} tags")
    if too_deep(data):
        return Document("unknown", problem=f"the HTML is nested more than {MAX_HTML_DEPTH:,} deep")
    tree = LexborHTMLParser(data, encoding=True)
    page = tree.root
    assert page is not None  # the parser supplies <html>
    if base := _pick(page, "base[href]", "href"):
        base_url = canonical(base, base_url) or base_url
    if source.items is None:
        if not (items := list(_linked_items(page))) and not source.is_numbered:
            return Document("unknown", problem=NO_ITEMS)
    else:
        # Scripts are no part of an item's text, and hold tokens, but a field may ask for one.
        wanted = any("script" in re.findall(r"[\w.#-]+", selector) for selector in source.fields.values())
        tree.strip_tags(["style"] if wanted else ["script", "style"])
        nodes = _select(page, source.items)[: MAX_ITEMS + 1]
        items = [
            (_pick(node, source.link or "a[href]", "href"), _html_fields(node, source)) for node in _in_time(nodes)
        ]
    return _listing(items, _pick(page, source.next or _NEXT, "href"), base_url, source)


def read_json(page: Any, base_url: str | None, source: Source) -> Document:
    found = _search(source.items or "@", page)
    if not isinstance(found, list):
        return Document("listing", problem=f"items ({source.items}) gives no list")
    items = [(_search(source.link or "url", item), _json_fields(item, source)) for item in found[: MAX_ITEMS + 1]]
    following = _search(source.next, page) if source.next else None
    if following and not isinstance(following, str):
        raise RecrawlError(f"next ({source.next}) must give a URL, not {json.dumps(following)[:60]}")
    return replace(_listing(items, following, base_url, source), final=not items and not following)


def _listing(items: Sequence[Item], following: str | None, base_url: str | None, source: Source) -> Document:
    """A page of a listing. Whether one with no items is the end or a fault depends on the pages before it."""
    if len(items) > MAX_ITEMS:
        return Document("listing", problem=f"more than {MAX_ITEMS:,} items on one page")
    links = [link.encode(errors="replace").decode() if isinstance(link, str) else None for link, _ in items]
    summaries = [_summary(fields) for _, fields in items]
    filled = {name: sum(fields[name] not in (None, []) for _, fields in items) for name in source.fields}
    page = replace(document("listing", links, base_url, summaries=summaries), items=len(items), filled=filled)
    if not following or following.startswith(("#", "javascript:")):
        return page
    # With no base URL the link cannot be followed, but still shows that there is more.
    return replace(page, next_url=canonical(following, base_url) or following)


def _summary(fields: dict[str, Any]) -> str:
    return json.dumps(fields, sort_keys=True, ensure_ascii=False).encode(errors="replace").decode()


def _in_time(nodes: list[LexborNode]) -> Iterator[LexborNode]:
    deadline = thread_time() + MAX_SELECT_SECONDS
    for node in nodes:
        if thread_time() > deadline:
            raise RecrawlError(f"the selectors take more than {MAX_SELECT_SECONDS} s on this page")
        yield node


def _html_fields(item: LexborNode, source: Source) -> dict[str, Any]:
    if not source.fields:
        return {"text": _value(item, None)}
    found = {name: _values(item, selector, None) for name, selector in source.fields.items()}
    return {name: " | ".join(values) if values else None for name, values in found.items()}


def _json_fields(item: Any, source: Source) -> dict[str, Any]:
    if not source.fields:
        return item if isinstance(item, dict) else {"value": item}
    return {name: _search(expression, item) for name, expression in source.fields.items()}


def _pick(within: LexborNode, selector: str, attribute: str) -> str | None:
    return next(filter(None, _values(within, selector, attribute)), None)


def _values(within: LexborNode, selector: str, attribute: str | None) -> list[str]:
    """What a selector gives: `::attr(name)` and `::text` choose the part of each match, as in Scrapy."""
    parts = _PSEUDO.fullmatch(selector)
    assert parts is not None  # it matches any text
    attribute = None if selector.endswith("::text") else parts[2] or attribute
    nodes = _select(within, parts[1]) if parts[1].strip() else [within]
    return [value for node in nodes if (value := _value(node, attribute)) is not None]


def _value(node: LexborNode, attribute: str | None) -> str | None:
    if attribute is not None:
        return (node.attributes[attribute] or "").strip() if attribute in node.attributes else None
    if node.tag == "meta":
        return _value(node, "content")
    text = " ".join(node.text(separator=" ").split())
    return text if len(text) <= _SHOWN_CHARS else f"{text[:_SHOWN_CHARS]}... {crc32(text.encode()):08x}"


def _select(within: LexborNode, selector: str) -> list[LexborNode]:
    try:
        return within.css(selector)
    except SelectolaxError:
        raise RecrawlError(f"the page is HTML, and {selector!r} is not a CSS selector") from None


def _search(expression: str, within: Any) -> Any:
    try:
        return jmespath.search(expression, within)
    except (JMESPathError, TypeError) as error:
        detail = " ".join(str(error).split())[:200]
        raise RecrawlError(f"the page is JSON, and {expression!r} fails as JMESPath: {detail}") from None


def _linked_items(page: LexborNode) -> Iterator[Item]:
    """The elements of the page's schema.org item lists. Breadcrumbs are such lists too, but of another type."""
    for script in page.css('script[type="application/ld+json" i]'):
        try:
            data = json.loads(script.text(), strict=False)
        except ValueError:
            continue
        for thing in _objects(data):
            if any(name in str(thing.get("@type")) for name in ("ItemList", "OfferCatalog")):
                elements = thing.get("itemListElement") or []
                yield from map(_linked_item, elements if isinstance(elements, list) else [elements])


def _linked_item(element: Any) -> Item:
    if not isinstance(element, dict):
        return element, {}
    item = element.get("item", element)
    item = item if isinstance(item, dict) else {"url": item}
    offers = list(_objects(item.get("offers")))
    links = (item.get("url"), element.get("url"), *(offer.get("url") for offer in offers), item.get("@id"))
    things = [element, *offers] if item is element else [element, item, *offers]
    fields = {name: sorted({str(thing[name]) for thing in things if name in thing}) for name in _LD_FIELDS}
    return next(filter(None, links), None), {name: " | ".join(values) for name, values in fields.items() if values}


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from _objects(inner)
