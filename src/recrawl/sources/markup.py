"""XML sitemaps, sitemap indexes, RSS and Atom, read as a stream. No entity is expanded, and no DTD is loaded."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from html import unescape
from itertools import islice
from typing import Any, cast

from lxml import etree

from recrawl.sources.document import MAX_ENTRIES, Document, Kind, document
from recrawl.transforms.history.urls import canonical
from recrawl.web.charsets import as_declared

MAX_ENTRY_BYTES = 10_000_000
# Time and memory follow the tags, and an empty element takes only four bytes.
MAX_TAGS, MAX_ENTRY_TAGS = 12_000_000, 200_000
_CHUNK_BYTES = 32_768
_OPTIONS: dict[str, Any] = {
    "resolve_entities": False,
    "remove_comments": True,
    "remove_pis": True,
    "collect_ids": False,
}

Entry = tuple[str | None, str | None]  # its link and its date

_SITEMAP = "{http://www.sitemaps.org/schemas/sitemap/0.9}"
_ATOM = "{http://www.w3.org/2005/Atom}"
_ALTERNATE = ("alternate", "http://www.iana.org/assignments/relation/alternate")  # RFC 4287, 4.2.7.2
_RSS_DATES = (
    f"{_ATOM}updated",
    "{http://purl.org/dc/terms/}modified",
    "pubDate",
    "pubdate",
    "{http://purl.org/dc/elements/1.1/}date",
    f"{_ATOM}published",
)


class _Broken(Exception):
    """The XML stops being readable here."""


class _TooLarge(_Broken):
    """It passes a limit here, which no mending helps."""


def _sitemap_entry(entry: etree._Element) -> Entry:
    link = date = None
    loc, lastmod = _sitemap_tags(entry.tag)
    for child in entry:
        tag = child.tag
        if tag == loc:
            link = _text(child)
        elif tag == lastmod:
            date = child.text
            if link:
                break
    return link or _text(entry), date


@lru_cache(maxsize=16)
def _sitemap_tags(entry_tag: str) -> tuple[str, str]:
    """Those in the entry's own namespace: an image's `loc` is not the page's."""
    own = entry_tag[: entry_tag.find("}") + 1]
    return own + "loc", own + "lastmod"


def _rss_entry(item: etree._Element) -> Entry:
    own = item.tag.removesuffix("item")
    about = item.get("{http://www.w3.org/1999/02/22-rdf-syntax-ns#}about")
    permalink = _permalink(item.find(own + "guid"))
    link = (_text(item.find(own + "link")) or "").strip() or _alternate(item, _ATOM) or permalink or about
    return link, _first(item, [name if name[0] == "{" else own + name for name in _RSS_DATES])


def _permalink(guid: etree._Element | None) -> str | None:
    """A guid is a link unless it says otherwise, however much it looks like one."""
    if guid is None:
        return None
    said = next((value for name, value in guid.items() if name.lower() == "ispermalink"), "true")
    text = (_text(guid) or "").strip()
    return text if said.strip().lower() == "true" and text.startswith(("http://", "https://", "/")) else None


def _atom_entry(entry: etree._Element) -> Entry:
    own = entry.tag.removesuffix("entry")
    name = (_text(entry.find(own + "id")) or "").strip()
    link = _alternate(entry, own) or (name if name.startswith(("http://", "https://")) else None)
    return link, _first(entry, [own + date for date in ("updated", "modified", "published", "issued")])


def _alternate(entry: etree._Element, namespace: str) -> str | None:
    """The link to an Atom entry's page, under any `xml:base`. HTML goes before other types."""
    every = entry.iterfind(namespace + "link")
    links = [link for link in every if (link.get("rel") or "alternate").strip().lower() in _ALTERNATE]
    for link in sorted(links, key=lambda link: "html" not in link.get("type", "html")):
        if href := link.get("href", "").strip():
            return canonical(href, link.base) or href
    return None


def _first(entry: etree._Element, tags: list[str]) -> str | None:
    return next((text for tag in tags if (text := (entry.findtext(tag) or "").strip())), None)


def _text(element: etree._Element | None) -> str | None:
    """An element's text, unless that is only the part before an entity or a child."""
    return None if element is None or len(element) else element.text


@dataclass(frozen=True)
class _Format:
    kind: Kind
    entry_tag: str
    read: Callable[[etree._Element], Entry]


_FORMATS = {
    "urlset": _Format("urlset", "url", _sitemap_entry),
    "sitemapindex": _Format("sitemapindex", "sitemap", _sitemap_entry),
    "rss": _Format("rss", "item", _rss_entry),
    "RDF": _Format("rss", "item", _rss_entry),
    "feed": _Format("atom", "entry", _atom_entry),
}
_ROOT = re.compile(
    rf"<\?xml\s.*?\?>|<!--.*?-->|<(?:[\w.-]+:)?({'|'.join(_FORMATS)}|(?i:!doctype html|html|body))[\s/>]", re.DOTALL
)
_OWN_CHARSET = re.compile(r"\A(<\?xml\s[^>]*?)encoding\s*=\s*[\"'][^>\"']*[\"']")
_HEAD_BYTES = 16_384
_MOST_SLIPS = 500_000
_OPEN_REFERENCE = re.compile(rb"&[^;]{100}")
_ADVICE_TO_PROGRAMMERS = re.compile(r"[,.]? *(?:use|try|see) (?:XML_PARSE_|xml[A-Z]).*", re.DOTALL)
# What generators that paste text into a template get wrong. Prose is not needed, and is where stray tags are.
_SLIPS = re.compile(
    r"(?P<cdata><!\[CDATA\[.*?(?:\]\]>|\Z))"
    r"|<(?P<prose>title|description|summary|content|content:encoded)(?:\s[^<>]*)?(?<!/)>.*?(?:</(?P=prose)>|\Z)"
    r"|(?P<ampersand>&(?!(?:amp|lt|gt|quot|apos|#\d{2,6}|#x[0-9a-fA-F]{2,5});)(?:\w{1,30};)?)"
    r"|[\x00-\x08\x0b\x0c\x0e-\x1f]",
    re.DOTALL,
)


@dataclass(frozen=True)
class _Pass:
    """What one pass over the XML found, and what stopped it."""

    kind: Kind
    entries: list[Entry]
    stop: _Broken | None


def read_xml(data: bytes, base_url: str | None, content_type: str | None = None) -> Document | None:
    """The sitemap or feed in the bytes, or None if they hold neither."""
    data = _recoded(data, content_type)
    found = _read(data, base_url)
    if (found is None or type(found.stop) is _Broken) and (mended := _mended(data)):
        again = _read(mended, base_url)
        if found is None or (again is not None and len(again.entries) >= len(found.entries)):
            found = again
    if found is None:
        return None
    links, dates = [link for link, _ in found.entries], [date for _, date in found.entries]
    return document(found.kind, links, base_url, dates).failing(str(found.stop) if found.stop else None)


def _recoded(data: bytes, content_type: str | None) -> bytes:
    """As UTF-8, if the server names a charset: that goes before the file's own (RFC 7303, 3.2).

    Many servers name one for every file, so it yields where it does not fit, and to bytes that read as UTF-8.
    """
    if isinstance(text := as_declared(data, content_type), bytes):
        return data
    if not data.isascii():
        with suppress(UnicodeDecodeError):
            text = data.decode()
    if "\ufffd" in text or "<" not in text:
        return data
    return _OWN_CHARSET.sub(r"\1", text, 1).encode(errors="replace")


def _read(data: bytes, base_url: str | None) -> _Pass | None:
    root = _root(data)
    if root is None or (layout := _FORMATS.get(root.rpartition("}")[2])) is None:
        return None
    entries: list[Entry] = []
    try:
        if data.count(b"<") > MAX_TAGS:
            raise _TooLarge(f"the XML has more than {MAX_TAGS:,} tags")
        elements = _entries(data, root, layout.entry_tag, base_url)
        for element in islice(elements, MAX_ENTRIES):
            entries.append(layout.read(element))
        if next(elements, None) is not None:
            raise _TooLarge(f"more than {MAX_ENTRIES:,} entries in one file")
    except _Broken as broken:
        return _Pass(layout.kind, entries, broken.with_traceback(None))
    return _Pass(layout.kind, entries, None)


def _root(data: bytes) -> str | None:
    parser = etree.XMLPullParser(events=("start",), **_OPTIONS)
    with suppress(etree.XMLSyntaxError):
        parser.feed(data[:_HEAD_BYTES])
    return next((element.tag for element in _elements(parser)), None)


def _entries(data: bytes, root: str, entry_tag: str, base_url: str | None) -> Iterator[etree._Element]:
    """Each entry once it is closed. lxml's recovery is not used, since it drops the `&amp;` from later URLs."""
    parser = etree.XMLPullParser(tag=(root, "{*}" + entry_tag), base_url=base_url, **_OPTIONS)
    holder = last = None
    last_entry_at = tags = 0
    for start in range(0, len(data), _CHUNK_BYTES):
        with suppress(etree.XMLSyntaxError):
            parser.feed(data[start : start + _CHUNK_BYTES])
        tags += data.count(b"<", start, start + _CHUNK_BYTES)
        for element in _elements(parser):
            parent = element.getparent()
            if parent is None:
                return
            if element.tag == root:
                continue
            if parent is holder or (holder is None and (parent.getparent() is None or parent.tag.endswith("channel"))):
                holder = parent
            elif not _is_deep_entry(element, root):
                continue
            last, last_entry_at, tags = element, start, 0
            yield element
        if last is not None:
            _prune(last.getroottree().getroot(), entry_tag)
        for error in parser.feed_error_log.filter_from_fatals():
            cause = _ADVICE_TO_PROGRAMMERS.sub("", error.message).strip()[:200]
            raise _Broken(f"the XML is broken at line {error.line:,}: {cause}")
        if start - last_entry_at > MAX_ENTRY_BYTES or tags > MAX_ENTRY_TAGS:
            # After a bare ampersand the parser waits for a semicolon, and then mending helps.
            stop = _Broken if _OPEN_REFERENCE.search(data, last_entry_at, start) else _TooLarge
            raise stop(f"an entry is larger than {MAX_ENTRY_BYTES:,} bytes or {MAX_ENTRY_TAGS:,} tags")
    raise _Broken("the XML is cut short")


def _is_deep_entry(element: etree._Element, root: str) -> bool:
    """Whether it is a sitemap's entry that a generator has wrapped in elements of its own, and no extension's `url`."""
    loc = _sitemap_tags(element.tag)[0]
    return loc in ("loc", _sitemap_tags(root)[0], f"{_SITEMAP}loc") and element.find(loc) is not None


def _prune(element: etree._Element, entry_tag: str) -> None:
    """Let go of all that is closed. Only a last child can be open, and an open entry still needs its children."""
    while len(element) and element.tag.rpartition("}")[2] != entry_tag:
        del element[:-1]
        element = element[0]


def _elements(parser: etree.XMLPullParser) -> list[etree._Element]:
    return [cast(etree._Element, element) for _, element in parser.read_events()]


def _mended(data: bytes) -> bytes | None:
    """The XML from its root on, as UTF-8 and without the usual slips. None for other files, or with entities."""
    head = data[:_HEAD_BYTES].decode(errors="replace")
    root = next((match for match in _ROOT.finditer(head) if match[1]), None)
    if (
        root is None
        or root[1] not in _FORMATS
        or "<!ENTITY" in head
        or head.lstrip("\ufeff \r\n").startswith(("{", "["))
    ):
        return None
    lines_before = "\n" * head.count("\n", 0, root.start())
    return (lines_before + _SLIPS.sub(_mend, data.decode(errors="replace")[root.start() :], _MOST_SLIPS)).encode()


def _mend(slip: re.Match[str]) -> str:
    if slip["ampersand"]:
        meant = unescape(slip[0])
        return f"&#{ord(meant)};" if len(meant) == 1 else "&amp;" + slip[0][1:]
    return slip["cdata"] or "\n" * slip[0].count("\n")
