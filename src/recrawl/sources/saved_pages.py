"""Saved files that are pages of a source with `match`: which page each is, and what a listing's files say together."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePosixPath
from urllib.parse import unquote

from selectolax.lexbor import LexborHTMLParser

from recrawl.readers.files import LogFile
from recrawl.settings.sources import Source
from recrawl.sources.paging import matches, place_of
from recrawl.sources.reading import Reading, mark_ends
from recrawl.transforms.history.urls import canonical
from recrawl.web.nesting import too_deep

_HEAD_BYTES = 262_144
_EXTENSION = re.compile(r"(?:\.(?:html?|json))?(?:\.gz)?$")


def page_at(url: str | None, sources: Sequence[Source]) -> Source | None:
    """The page of the first block that matches the URL."""
    url = url and canonical(url)
    return next((source.page(url) for source in sources if matches(source, url)), None) if url else None


def page_in(file: LogFile, sources: Sequence[Source], known: Collection[str]) -> Source | None:
    """The page that a file is: by its name, if that is a percent-encoded URL, and else by its canonical link."""
    if not any(source.match for source in sources):
        return None
    whole = canonical(unquote(PurePosixPath(file.name).name))
    if whole is None:
        return page_at(_canonical_link(file), sources)
    bare = _EXTENSION.sub("", whole, count=1)
    return page_at(whole if whole in known else bare, sources) or page_at(whole, sources)


def _canonical_link(file: LogFile) -> str | None:
    with file.open() as stream:
        head = stream.read(_HEAD_BYTES)
    link = None if too_deep(head) else LexborHTMLParser(head, encoding=True).css_first("link[rel~=canonical i][href]")
    return link.attributes["href"] if link else None


def implied(readings: list[Reading], live: Mapping[str, list[str]], linking: bool) -> dict[str, str | None]:
    """What the saved pages of a listing tell of its others: for each a problem, or None if it lies past the end.

    A new page that one links to has yet to be read, which puts it in the next plan. Where a shop's pages are `linking`,
    those after one that links nowhere have gone. `live` has each listing's pages so far.
    """
    saved, last = {each.source.url for each in readings}, mark_ends(readings)
    others = set(live.get(place_of(readings[0].source.url)[0], [])) - saved
    new = {each.next_page for each in readings if each.next_page} - saved - others
    gone = [url for url in others if linking and last is not None and place_of(url)[1] > last]
    return {**dict.fromkeys(gone), **dict.fromkeys(new, "another page links to it, but it was not among the files")}
