"""Whether a page really changed, told from the part of it that a selector picks and never by recrawl's extractor."""

import hashlib
from collections import Counter
from datetime import datetime
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from recrawl.content.nodes import outermost

CHANGED, SAME, UNCLEAR = "changed", "same", "unclear"
UNSEEN, MENUS = "script, style, noscript, template, svg", "nav, footer"
TEMPLATE_PAGES = 4  # one edit on so many pages in a week may be to their template


class Selectors(NamedTuple):
    select: str
    remove: str


class Reading(NamedTuple):
    visible: str  # a hash of all the page's text
    selected: str  # a hash of the picked words, links and images
    prose: str  # the picked words outside menus


def read_page(body: bytes, selectors: Selectors) -> Reading:
    page = LexborHTMLParser(body)
    _remove(page.css(UNSEEN))
    visible = _words([page.body] if page.body else [])
    # Both are matched first, since either may depend on what the other takes away.
    picked, unwanted = outermost(page.css(selectors.select)), page.css(selectors.remove) if selectors.remove else []
    _remove(unwanted)
    picked = [node for node in picked if node.parent]
    links = [each.attrs.get("href") or each.attrs.get("src") for node in picked for each in node.css("a, img")]
    selected = _hash(f"{_words(picked)} {links}")
    _remove([each for node in picked for each in node.css(MENUS)])
    return Reading(_hash(visible), selected, _words([node for node in picked if node.parent]))


def _remove(nodes: list[LexborNode]) -> None:
    for node in reversed(list({each.mem_id: each for each in nodes}.values())):
        node.decompose()


def _words(nodes: list[LexborNode]) -> str:
    return " ".join(word for node in nodes for word in node.text(separator=" ").split())


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def labelled(fetches: list[tuple[str, datetime, Reading]]) -> list[str]:
    """A label for each fetch, given in order of time. Where the selector finds no words, the truth is unclear."""
    last: dict[str, Reading] = {}
    seen, labels, edits = set(), [], {}
    for number, (url, at, now) in enumerate(fetches):
        before, version = last.get(url), (url, _hash(now.prose.replace(" ", "")))
        if not (before and before.prose and now.prose):
            labels.append(UNCLEAR)
        elif version in seen:
            labels.append(SAME if now.selected == before.selected else UNCLEAR)
        else:
            labels.append(CHANGED)
            old, new = Counter(before.prose.split()), Counter(now.prose.split())
            edits[number] = (at, frozenset(old - new), frozenset(new - old))
        last[url] = now
        seen.add(version)
    alike = Counter(edits.values())
    return [UNCLEAR if alike[edits.get(number)] >= TEMPLATE_PAGES else label for number, label in enumerate(labels)]
