"""What an HTML page says, told by its structure: its landmarks, its microdata, and where its text lies.

Article extractors drop lists of links and buttons, which would hide a listing's new item or a "Sold out". Here no text
is left out for its words or its class. What the structure does not settle is left to the judge, which sees many pages.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain

from selectolax.lexbor import LexborHTMLParser, LexborNode

from recrawl.content.blocks import Blocks, ExtractionError, is_inline, place_of, walk
from recrawl.content.copies import Copy
from recrawl.content.nodes import leave_out, outermost, with_ancestors, within, words
from recrawl.content.products import embedded_json, other_products, product_data
from recrawl.content.streaming import assemble
from recrawl.transforms.content.blocks import DATA, IN_PART, OUTER, OWN
from recrawl.web.nesting import MAX_HTML_DEPTH, too_deep

_LANDMARKS = "main, nav, aside, header, footer, dialog, h1, title, template, script[type], [role], [itemprop]"
_ROLES = {"main": "main", "navigation": "nav", "search": "nav", "complementary": "aside", "banner": "header"}
_ROLES |= {"contentinfo": "footer", "dialog": "dialog", "alertdialog": "dialog"}
_VITAL_BLOCKS = 3  # an element with more is a product or a page that merely has such a class
# A text is a sliver of another, and so not the content, if it is this short and the other is so many times longer.
_SLIVER_CHARS, _SLIVER_RATIO = 500, 10
_NOTICE_CHARS = 300  # "Please turn on JavaScript" is no longer than this
_PARAGRAPH_CHARS, _OWN_SHARE = 60, 0.8  # outside links: longer than a label; and the share of them in the own content
_LISTING_RATIO = 8  # of all text to paragraphs, from which a page's links and labels are what it has to say
_HARMLESS_TAGS = 20_000  # which parse within a second, however they are nested


def parse_html(body: bytes | str) -> LexborHTMLParser:
    if len(body) > 5 * _HARMLESS_TAGS:
        data = body.encode("ascii", "ignore") if isinstance(body, str) else body
        if data.count(b"<") > _HARMLESS_TAGS and too_deep(data):
            raise ExtractionError(f"elements are nested over {MAX_HTML_DEPTH:,} deep")
    return LexborHTMLParser(body)


class Page:
    """A parsed page's landmarks, by their tags, and what its head says."""

    def __init__(self, tree: LexborHTMLParser, ignored: Sequence[str] = ()) -> None:
        self.tree = tree
        self._find()
        self._cut: set[str] = set()  # the places of the blocks that have lost some words
        if (self.of("template") and assemble(tree)) or ignored:
            nodes = tree.css(", ".join(ignored)) if ignored else []
            self._cut = {place_of(node) for node in nodes if is_inline(node)}
            leave_out(nodes)
            self._find()

    def _find(self) -> None:
        self._nodes: dict[str, list[LexborNode]] = {}
        self.metas = [meta.attributes for meta in self.tree.tags("meta")]
        for node in self.tree.css(_LANDMARKS):
            attributes = node.attributes
            kind = _ROLES.get(attributes.get("role") or "") or node.tag or ""
            self._nodes.setdefault(kind, []).append(node)
            if "itemprop" in attributes:
                self._nodes["microdata"] = [node]

    def of(self, *kinds: str) -> list[LexborNode]:
        return [node for kind in kinds for node in self._nodes.get(kind, ())]

    def as_copy(self, blocks: Blocks, roles: str) -> Copy:
        title = next((words(node) for node in self.of("title") if node.parent and node.parent.tag != "svg"), None)
        heading = next((text[2:] for text in blocks.texts if text.startswith("# ")), None)
        places = [place + IN_PART * (place in self._cut) for place in blocks.places] if self._cut else blocks.places
        return Copy(blocks.texts, places, roles, title or heading)


def content_of(page: Page, watched: Sequence[str] = ()) -> tuple[Copy, dict[str, object]]:
    """The page's copy, and its product's fields. This takes it apart."""
    body = page.tree.body
    linked = embedded_json(each for each in page.of("script") if "ld+json" in (each.attrs.get("type") or "").lower())
    microdata = body if page.of("microdata") else None
    if microdata:
        leave_out(other_products(microdata))
    lines, fields = product_data(linked, page.metas, microdata)
    lines += _blocks(outermost(page.tree.css(", ".join(watched)))).texts if watched else ()
    blocks = _text_of(page, body) if body else Blocks()
    if not lines and not blocks.texts:
        raise ExtractionError("the page has no text, and may need a browser")
    if not lines and _length(blocks) < _NOTICE_CHARS / 2 and any(t.endswith(("...", "…")) for t in blocks.texts[-1:]):
        raise ExtractionError("the page shows only a placeholder, and may need a browser")
    roles = _roles(blocks) + DATA * len(lines)
    blocks.texts += lines
    blocks.places += ["data"] * len(lines)
    return page.as_copy(blocks, roles), fields


def _text_of(page: Page, body: LexborNode) -> Blocks:
    """That of the main part, or else of the body without its furniture, or else of all of it."""
    mains = [node for node in page.of("main") if "hidden" not in node.attrs]
    main = mains[0] if len(mains) == 1 else None
    holding = with_ancestors([*page.of("h1"), *mains])
    around = [node for node in page.of("nav", "dialog") if node.mem_id not in holding]
    inner = _blocks([main], around) if main else Blocks()
    if _length(inner) >= _SLIVER_CHARS or inner.vital:
        return inner
    around += _furniture(page, holding)
    outer = _blocks([body], around)
    found = inner if inner.texts and not _is_sliver(inner, outer) else outer
    if _length(found) < _SLIVER_CHARS:
        without_scripts = _blocks(child for each in outermost(body.css("noscript")) for child in each.iter(True))
        if _length(without_scripts) > _NOTICE_CHARS and _is_sliver(found, without_scripts):
            return without_scripts
    # A table of contents may be all that a page has.
    if main and all(text.startswith("#") for text in found.texts):
        return max(found, _blocks([main]), key=_length)
    return found


def _furniture(page: Page, holding: set[int]) -> list[LexborNode]:
    """Inside the main part or an article, an aside or a header belongs to the page. A shop's buy box is often one."""
    own = {node.mem_id: True for node in (*page.of("main"), *page.tree.tags("article"))}
    nodes = [node for node in page.of("aside", "header", "footer") if node.mem_id not in holding]
    nodes = [node for node in outermost(nodes) if not within(node, own)]
    return [node for node in nodes if not (node.tag == "aside" and 0 < len(set(_blocks([node]).vital)) <= 2)]


def _blocks(roots: Iterable[LexborNode], without: Sequence[LexborNode] = ()) -> Blocks:
    blocks, skipped = Blocks(), {node.mem_id for node in without}
    for root in roots:
        walk(root, blocks, skipped)
    blocks.vital = [(start, end) for start, end in blocks.vital if 0 < end - start <= _VITAL_BLOCKS]
    return blocks


def _roles(blocks: Blocks) -> str:
    roles = _own(blocks)
    for start, end in blocks.vital:
        roles[start:end] = "".join(roles[start:end]).upper()
    return "".join(roles)


def _own(blocks: Blocks) -> list[str]:
    """A page's own content runs from the first paragraph to the last of the smallest element that has most of them.

    It goes on through the kinds of container that it has been in, and takes in the heading and what is beside either.
    """
    count, places = len(blocks.texts), blocks.places
    paragraphs = [length * (length >= _PARAGRAPH_CHARS) for length in blocks.prose]
    sums = [*accumulate(paragraphs if any(paragraphs) else blocks.prose, initial=0)]
    if sums[-1] * _LISTING_RATIO <= _length(blocks):
        return [OWN] * count
    enough = _OWN_SHARE * sums[-1]
    start, end = next(((a, b) for a, b in blocks.boxes if sums[b] - sums[a] >= enough), (0, count))  # inner ones first
    first, last = bisect_right(sums, sums[start]) - 1, bisect_left(sums, sums[end])
    roles = [OUTER] * first + [OWN] * (last - first) + [OUTER] * (count - last)
    inside = set(places[first:last])
    containers = set(map(_container, inside))
    for index in chain(range(start, first), range(last, end)):
        if _container(places[index]) in containers:
            roles[index] = OWN
    heading = next((index for index in reversed(range(last)) if blocks.texts[index].startswith("# ")), None)
    if heading is not None:
        end = next((b for a, b in blocks.boxes if a <= heading and end <= b), count)
        parents = {_parent(place) for place in (*inside, places[heading])}
        for index in chain(range(heading, first), range(last, end)):
            if _parent(places[index]) in parents:
                roles[index] = OWN
    return roles


def _parent(place: str) -> str:
    return "".join(place.split(" > ")[-3:-1])


def _container(place: str) -> str:
    """The nearest class."""
    return place.rpartition(".")[2].partition(" ")[0] if "." in place else ""


def _length(blocks: Blocks) -> int:
    return sum(map(len, blocks.texts))


def _is_sliver(part: Blocks, whole: Blocks) -> bool:
    return _length(part) < _SLIVER_CHARS and _length(part) * _SLIVER_RATIO < _length(whole)
