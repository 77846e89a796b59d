"""What an HTML page says, apart from its furniture and from whatever differs on every load.

Article extractors drop lists of links and buttons, which would hide a listing's new item or a "Sold out". Here all
text counts unless it is known not to: a change that is missed costs more than one that is imagined.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from selectolax.lexbor import LexborHTMLParser, LexborNode

from recrawl.fetcher.streaming import assemble
from recrawl.web.nesting import MAX_HTML_DEPTH, too_deep

_UNSEEN = "script, style, template, noscript, iframe, svg"
_FURNITURE = "nav, aside, footer, header, [role=navigation], [role=complementary], [role=contentinfo], [role=banner]"
_MAIN = "main, [role=main]"
_PRICE = "[class*=price i], [itemprop=price]"
# A text is a sliver of another, and so not the content, if it is this short and the other is so many times longer.
_SLIVER_CHARS, _SLIVER_RATIO = 500, 10
_NOTICE_CHARS = 300  # "Please turn on JavaScript" is no longer than this
_WAITING = re.compile(
    r"(?i)^(?:[^\W\d]+ ){0,2}[^\W\d]+ ?(?:\.\.\.|…)$|\b(?:loading|please wait)(?:[\w ,]{0,30}(?:\.\.\.|…)|\W*$)"
    r"|\b(?:enable|turn on) javascript"
)
# Words of a class or an id. "ad" must stand alone or with such a word, since on a classifieds site it is the content.
_ROTATING = re.compile(
    r"(?i)(?:^|[\s_-])(?:ads|adsbygoogle|adverts?|advertis(?:ement|ing)s?|sponsor(?:ed|s)?|clock|countdown|"
    r"related|recommend(?:ed|ations?)|recently[_-]?viewed|cookies?|consent|csrf|nonce|"
    r"ad[_-]?(?:slot|unit|banner|box|container|wrapper|\d+))(?:$|[\s_-])|(?:^|[\s_-])ad(?:$|\s)"
)
_DAY = r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}|(?:\w{3},? )?(?:\d\d? \w{3,9}|\w{3,9} \d\d?,?) \d{4}"
_NOW = r"(?:generated|rendered|served|(?:current|server|local) time|time now|it is now)(?: (?:at|on|in|is))?:? "
_VOLATILE = re.compile(
    rf"""(?i)\b(?:(?:{_DAY})(?:T|,? | at ))?(?:\d\d:\d\d:\d\d(?:\.\d+)?(?: ?[ap]m)?|\d:\d\d:\d\d ?[ap]m)"""
    rf"""|\b{_NOW}(?:(?:{_DAY}),? ?(?:at )?)?(?:\d[\d:.]*(?: ?[ap]m)?)?"""
    r"""|\b(?:(?:\d+|an?) ?(?:sec|second|min|minute|hour|day|week|month|year|[smhd])s? ago|just now)\b"""
    r"""|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b(?=\d*[a-f])[0-9a-f]{16,32}\b"""
    r"""|\b(?:token|nonce|(?:request|session|trace|ray)[ _-]?id) ?[:=#] ?[\w-]+"""
)

_PRODUCT_TYPES = {"Product", "ProductGroup", "Offer", "AggregateOffer", "UnitPriceSpecification", "PriceSpecification"}
_PRODUCT_FIELDS = ("name", "sku", "price", "lowPrice", "highPrice", "priceCurrency", "availability", "itemCondition")
_OTHER_PRODUCTS = {"isRelatedTo", "isSimilarTo", "isAccessoryOrSparePartFor"}
_PRODUCT_TAGS = (
    "meta[property^='product:price'], meta[property^='og:price'], meta[property='product:availability'], "
    "[itemprop=price][content], [itemprop=availability]"
)
_TAG_FIELDS = {"price": "price", "amount": "price", "currency": "priceCurrency", "availability": "availability"}


class ExtractionError(Exception):
    """The body holds no record."""


def parse_html(body: bytes | str) -> LexborHTMLParser:
    if too_deep(body.encode("ascii", "ignore") if isinstance(body, str) else body):
        raise ExtractionError(f"elements are nested over {MAX_HTML_DEPTH:,} deep")
    return LexborHTMLParser(body, encoding=True)


def words(node: LexborNode) -> str:
    return " ".join(node.text(separator=" ").split())


def content_of(page: LexborHTMLParser) -> tuple[list[str], str, dict[str, object]]:
    """The page's product data, whatever its order, its main text, and its product's fields. This takes it apart."""
    linked = embedded_json(page, "script[type*='ld+json' i]")
    products = list(_products(linked))
    assemble(page)
    without_scripts = " ".join(map(_visible_words, page.css("body noscript:not(noscript *)")))
    _remove(page.css(_UNSEEN))
    # What holds the heading or the main part is the content, whatever its class says.
    content = _with_ancestors(page.css(f"body, h1, {_MAIN}"))
    _remove([node for node in page.css("[class], [id]") if _rotates(node) and node.mem_id not in content])
    tags = [node.attributes for node in page.css(_PRODUCT_TAGS)]
    tagged = [each.get("content") or each.get("href") or "" for each in tags]
    products += tagged
    names = (_TAG_FIELDS.get((each.get("itemprop") or each.get("property") or "").rpartition(":")[2]) for each in tags)
    fields = _by_name(zip(names, tagged, strict=True)) | _by_name(_product_fields(linked))
    text = _main_text(page)
    if len(without_scripts) > _NOTICE_CHARS and _is_sliver(text, without_scripts):
        text = f"{text} {without_scripts}"
    return sorted(products), _VOLATILE.sub("~", text), fields


def is_placeholder(text: str) -> bool:
    """Whether all that a page says is that its content is yet to come."""
    return len(text) < _NOTICE_CHARS / 2 and bool(_WAITING.search(text))


def _is_sliver(text: str, whole: str) -> bool:
    return len(text) < _SLIVER_CHARS and len(text) * _SLIVER_RATIO < len(whole)


def _visible_words(node: LexborNode) -> str:
    _remove(node.css("script, style"))
    return words(node)


def _main_text(page: LexborHTMLParser) -> str:
    if page.body is None:
        return ""
    mains = page.css(_MAIN)
    # Inside the main part or an article, an aside or a header belongs to the page: a shop's buy box is often one.
    main = words(mains[0]) if len(mains) == 1 else ""
    if len(main) >= _SLIVER_CHARS or (main and mains[0].css_first(_PRICE)):
        return main
    own = {node.mem_id for node in page.body.css("article :is(aside, header, footer), :is(aside, header):has(h1)")}
    _remove([node for node in page.body.css(_FURNITURE) if node.mem_id not in own and not _is_buy_box(node)])
    body = words(page.body)
    if not main or not _is_sliver(main, body):
        return main or body
    return body if main in body else f"{main} {body}"


def _is_buy_box(node: LexborNode) -> bool:
    return node.tag == "aside" and len(node.css(_PRICE)) == 1


def _rotates(node: LexborNode) -> bool:
    attributes = node.attributes
    return bool(_ROTATING.search(f"{attributes.get('class') or ''} {attributes.get('id') or ''}"))


def _with_ancestors(nodes: Iterable[LexborNode | None]) -> set[int]:
    found = set()
    for node in nodes:
        while node is not None and node.mem_id not in found:
            found.add(node.mem_id)
            node = node.parent
    return found


def _remove(nodes: list[LexborNode]) -> None:
    for node in nodes:
        node.decompose(recursive=False)


def embedded_json(page: LexborHTMLParser, selector: str = "script[type*=json i]") -> list[object]:
    documents = []
    for script in page.css(selector):
        with suppress(ValueError):
            documents.append(json.loads(script.text(), strict=False))
    return documents


def _products(data: object) -> Iterator[str]:
    if isinstance(data, list):
        for item in data:
            yield from _products(item)
    elif isinstance(data, dict):
        inner = sorted(_products([value for key, value in data.items() if key not in _OTHER_PRODUCTS]))
        if _is_product(data):
            # Offers stay with their product, so that two variants that swap prices are a change.
            yield " ".join([*(str(data.get(name)) for name in _PRODUCT_FIELDS), "(", *inner, ")"])
        else:
            yield from inner


def _is_product(data: dict[str, object]) -> bool:
    types = data.get("@type")
    names = {re.split("[/:]", str(each))[-1] for each in (types if isinstance(types, list) else [types])}
    return bool(names & _PRODUCT_TYPES) or "price" in data


def _product_fields(data: object) -> Iterator[tuple[str, object]]:
    if isinstance(data, list):
        for item in data:
            yield from _product_fields(item)
    elif isinstance(data, dict):
        if _is_product(data):
            yield from ((name, data.get(name)) for name in _PRODUCT_FIELDS)
        yield from _product_fields([value for key, value in data.items() if key not in _OTHER_PRODUCTS])


def _by_name(pairs: Iterable[tuple[str | None, object]]) -> dict[str, object]:
    """A field that a page's variants differ in is a list, in an order that does not depend on the page's."""
    found: dict[str, dict[str, object]] = {}
    for name, value in pairs:
        if name and isinstance(value, str | int | float) and value != "":
            found.setdefault(name, {})[str(value)] = value
    return {name: [values[text] for text in sorted(values)] for name, values in found.items()}
