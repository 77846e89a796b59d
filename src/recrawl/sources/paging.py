"""Which URLs are pages of one listing: those that differ only in the number of the page."""

import polars as pl

from recrawl.settings.sources import Source
from recrawl.transforms.history.rules import pattern_regex
from recrawl.transforms.history.urls import canonical

_PARAMETERS = r"p|pg|paged?|(?:current[_-]?page)|page[_-]?(?:no|num|number|index)|offset|start|skip|from"
_NUMBER = rf"(?i)(?:&(?:{_PARAMETERS})=|/page[/-]?)(\d{{1,9}})(&|/|\.[a-z]|$)"


def regex_of(source: Source) -> str:
    """What the pages of a source with `match` look like."""
    return pattern_regex(canonical(source.match or "") or source.url)


def listing_of(url: pl.Expr) -> pl.Expr:
    """The URL less its page number and its last slash."""
    unnumbered = _as_pairs(url).str.replace_all(_NUMBER, "${2}")
    return unnumbered.str.replace(r"/(&|$)", "${1}").str.replace("&", "?", literal=True)


def number_of(url: pl.Expr) -> pl.Expr:
    """A page's place in its listing. One with no number comes first."""
    return _as_pairs(url).str.extract(_NUMBER, 1).cast(pl.Int64).fill_null(0)


def place_of(url: str) -> tuple[str, int]:
    listing, number = pl.select(listing=listing_of(pl.lit(url)), number=number_of(pl.lit(url))).row(0)
    return listing, number


def matches(source: Source, url: str) -> bool:
    return source.match is not None and bool(pl.select(pl.lit(url).str.contains(regex_of(source))).item())


def is_sibling(page: Source, url: str) -> bool:
    """Whether a link leads to another page that is a source of its own. Any other is read as part of this one."""
    return url != page.url and matches(page, url) and place_of(url)[0] == place_of(page.url)[0]


def _as_pairs(url: pl.Expr) -> pl.Expr:
    return url.str.replace("?", "&", literal=True)
