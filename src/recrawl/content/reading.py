"""Read a response: the hash of its record, which is what a reader or a scraper would take from it, and its copy."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from jmespath.exceptions import JMESPathError

from recrawl.content import media, pointers, selectors
from recrawl.content.blocks import ExtractionError
from recrawl.content.copies import Copy, digest
from recrawl.content.html import Page, content_of, parse_html
from recrawl.content.pointers import Pointers
from recrawl.readers.values.fields import from_values
from recrawl.settings.fetching import Extract
from recrawl.tables import COPY_COLUMN
from recrawl.transforms.site.scope import Scope
from recrawl.web.charsets import as_declared, as_page

Medium = Literal["html", "json", "pdf", "text", "bytes"]

# Hashes are compared only under one label: raise a version whenever its extractor would give another record.
_LABELS: dict[Medium, str] = {
    "html": "content/3",
    "json": "json/1",
    "pdf": "pdf/1",
    "text": "text/1",
    "bytes": "bytes/2",
}
_FIELDS, _ITEMS = "fields/1", "items/1"
NO_RULES = Extract.model_construct()


class RecordHash(NamedTuple):
    """Three columns of a fetch log. Where no record could be extracted, `content_hash` is None and `error` says why."""

    content_hash: str | None
    extractor: str
    error: str | None = None


class Where(NamedTuple):
    """What bears on a body's pointers: its `url`, the one that it came from, and the header X-Robots-Tag."""

    url: str
    led_to: str
    watched: Scope
    robots: str | None = None


class Reading(NamedTuple):
    record: RecordHash
    fields: str | None = None  # what the selectors picked, or else the page's product data
    copy: Copy | None = None
    pointers: Pointers = Pointers()
    matched: tuple[str, ...] = ()  # the selectors under `ignore` and `watch` that found something

    def columns(self, body: bytes | str, content_type: str | None, former: bool, where: Where) -> dict[str, Any]:
        """As a log has them. With `former`, the body is also hashed as the release that kept no text did."""
        said = pointers.columns(self.pointers, self.copy, *where)
        if said.get("refresh_url"):
            return {
                "refresh_url": said["refresh_url"],
                "error": None,
                "extractor": None,
                "content_hash": None,
                "fields": None,
            }
        copy = self.copy and self.copy._replace(noindex=self.pointers.noindex(where.robots))
        logged = copy and copy.as_logged(self.record.content_hash or "", self.record.extractor)
        found = {**self.record._asdict(), "fields": self.fields, COPY_COLUMN: logged, **said}
        if former:
            from recrawl.content.former import former_hash

            found["former_hash"] = former_hash(body, content_type)
        return found


def hash_record(
    body: bytes | str,
    content_type: str | None = "text/html",
    *,
    url: str | None = None,
    css: str | Sequence[str] = (),
    jmespath: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
) -> RecordHash:
    """Hash a response's decoded body so that only a change to its record changes the hash.

    The record is what the `css` selectors and `jmespath` expressions pick, together with `url`, since two products
    at one price are not one page. With neither, it is an HTML page's main text and product data, the data of JSON, the
    text of a PDF, and any other medium's bytes. What the `ignore` selectors pick is left out first. A selector or
    expression that cannot be parsed raises RecrawlError.
    """
    given = {"css": css, "jmespath": jmespath, "ignore": ignore}
    named: dict[str, Any] = {name: (each,) if isinstance(each, str) else tuple(each) for name, each in given.items()}
    rules = NO_RULES
    if any(named.values()):
        selectors.check(rules := Extract.model_construct(**named))
    return read(body, content_type, url, rules).record


def read(
    body: bytes | str,
    content_type: str | None,
    url: str | None = None,
    rules: Extract | None = None,
    links: bool = False,
) -> Reading:
    """The rules have been checked."""
    rules, medium = rules or NO_RULES, _medium(body, content_type)
    css, expressions = sorted(rules.css), sorted(rules.jmespath)
    label = f"{_FIELDS}:{digest([css, expressions])[:8]}" if css or expressions else _LABELS[medium]
    if (rules.ignore or rules.watch) and (css or expressions or medium in ("html", "json")):
        label += f":{digest([sorted(rules.ignore), sorted(rules.watch)])[:8]}"
    found, matched = Pointers(), list[str]()

    def page() -> Page:
        nonlocal found
        tree = parse_html(as_page(body, content_type))
        matched.extend(each for each in (*rules.ignore, *rules.watch) if tree.css_first(each))
        found = pointers.of_page(tree, links)  # before it is taken apart, and even if it has no text
        return Page(tree, rules.ignore)

    def kept(data: object) -> object:
        matched.extend(each for each in (*rules.ignore, *rules.watch) if media.has_path(data, each))
        return media.without_keys(data, rules.ignore) if rules.ignore else data

    try:
        if css or expressions:
            picked, copy = _picked(as_page(body, content_type), page, kept, css, expressions)
            record = RecordHash(digest([url, [*picked.values()]]), label)
            return Reading(record, from_values(picked), copy if copy.texts else None, found, tuple(matched))
        if medium == "html":
            copy, fields = content_of(page(), rules.watch)
            return Reading(RecordHash(copy.digest(), label), from_values(fields), copy, found, tuple(matched))
        return _other(body, content_type, medium, label, kept, rules.watch)._replace(matched=tuple(matched))
    except (ExtractionError, JMESPathError, RecursionError) as error:
        # JMESPath's own message would quote the page.
        reason = "the JSON is nested too deeply" if isinstance(error, RecursionError) else error
        reason = "the JSON does not have the expected shape" if isinstance(error, JMESPathError) else reason
        return Reading(RecordHash(None, label, f"extraction failed: {reason}"), pointers=found)


def _medium(body: bytes | str, content_type: str | None) -> Medium:
    """As the server says or, where it says little, as the body begins."""
    stated = (content_type or "").partition(";")[0].strip().lower()
    head = body[:200] if isinstance(body, str) else body[:200].decode("latin-1")
    head = head.lstrip("\ufeff\xef\xbb\xbf \t\r\n")
    if head.startswith("%PDF-") or stated == "application/pdf":
        return "html" if head.startswith("<") else "pdf"
    if stated.endswith("json") or (stated in ("", "text/plain", "text/html") and re.match(r'\{\s*"|\[\s*[{"]', head)):
        return "json"
    if stated in ("text/html", "application/xhtml+xml") or (
        not stated and re.match(r"<(?!\?xml(?!.*<html))", head, re.DOTALL)
    ):
        return "html"
    return "text" if stated in ("text/plain", "text/markdown") or (not stated and isinstance(body, str)) else "bytes"


def _decoded(body: bytes | str, content_type: str | None) -> bytes | str:
    return as_declared(body, content_type) if isinstance(body, bytes) else body


def _picked(
    text: bytes | str,
    page: Callable[[], Page],
    kept: Callable[[object], object],
    css: list[str],
    expressions: list[str],
) -> tuple[dict[str, list[object]], Copy]:
    # Servers often give JSON the wrong media type, so the body decides.
    try:
        data = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except ValueError:
        return selectors.of_html(page(), css, expressions)
    return selectors.of_json(kept(data), expressions)


def _other(
    body: bytes | str,
    content_type: str | None,
    medium: Medium,
    label: str,
    kept: Callable[[object], object],
    watched: Sequence[str],
) -> Reading:
    """What cannot be read as its medium, or has no text, is known by its bytes."""
    data = body.encode("utf-8", "replace") if isinstance(body, str) else body
    record: object = data
    copy = None
    if medium == "json":
        with suppress(ValueError):
            record = kept(media.parsed_json(_decoded(body, content_type)))
            copy = media.of_json(record, watched)
    elif medium == "pdf":
        copy = media.of_pdf(data)
        record = " ".join(copy.texts) or data
    elif medium == "text":
        text = _decoded(body, content_type)
        copy = media.of_text(text if isinstance(text, str) else text.decode("utf-8-sig", "replace"))
        record = copy.texts
    return Reading(RecordHash(digest(record), label), None, copy if copy and media.fits(copy) else None)


def hash_items(url: str, names: Sequence[str], items: Sequence[Mapping[str, object]]) -> tuple[RecordHash, str | None]:
    """The hash and the fields of the items that a scraper made of a page, such as one for each size, in any order."""
    label = f"{_ITEMS}:{digest(sorted(names))[:8]}"
    # Selectors that find nothing give one of these.
    picked = [{name: item[name] for name in names if item.get(name) not in (None, "", [], {})} for item in items]
    record = [each for _, each in sorted({json.dumps(each, sort_keys=True): each for each in picked if each}.items())]
    if not record:
        return RecordHash(None, label, "extraction failed: no item has any of the fields"), None
    columns = {name: [each.get(name) for each in record] for name in names}
    fields = {name: values if any(name in each for each in record) else None for name, values in columns.items()}
    return RecordHash(digest([url, record]), label), from_values(fields)
