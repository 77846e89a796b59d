"""Twins: URLs that show the same words, where one names the other as canonical or they are spelt almost alike."""

from functools import partial

import polars as pl

from recrawl.transforms import tuning
from recrawl.transforms.history.state import Over, Scan, among

_ENDING = r"(?i)(?:(?:/index)?(?:\.(?:\w?html?|php|aspx?))?|/)$"


def shared_words(over: Over) -> pl.Series:
    """The `words` that several spellings of one path show, and no other page does. Numbers are compared first."""
    words = pl.concat(over("compare words", _words)).sort()
    twice: pl.Series = words.filter(words == words.shift())
    if twice.is_empty():
        return twice
    pages: pl.DataFrame = pl.concat(over("compare paths", partial(_pages, twice.unique())))
    return pages.group_by("words").agg(pl.col("page").n_unique()).filter(page=1)["words"]


def _words(scan: Scan) -> pl.Series:
    return scan("urls").select("words").drop_nulls().collect().to_series()


def _pages(words: pl.Series, scan: Scan) -> pl.DataFrame:
    rows = scan("urls").filter(pl.col("words").is_in(words.implode()))
    return rows.select("words", page=_path(pl.coalesce("canonical", "url")).hash()).unique().collect()


def paired(urls: pl.DataFrame, merged: pl.DataFrame) -> pl.DataFrame:
    """The `key` of each twin among some URLs, with its page's `moved_to` and `target`.

    The page is the one that was kept before, or else is named as canonical, or that a source lists, or is shortest.
    """
    col, url = pl.col, pl.col("url")
    rows = urls.filter(misses=0).with_columns(page=_loose(pl.coalesce("canonical", url)))
    order = (~among(merged["target"]), col("canonical").is_not_null(), col("signalled_at").is_null())
    pages = rows.filter(col("page") == _loose(url), ~among(merged["key"]))
    pages = pages.sort(*order, url.str.starts_with("http:"), url.str.len_bytes(), url)
    pages = pages.unique(["words", "page"], keep="first").select("words", "page", moved_to="url", target="key")
    rows = rows.join(pages, on=["words", "page"])
    # Many pages that name one, as if all were the home page, are a slip in a template.
    rows = rows.filter(col("key") != col("target"), _path(url).n_unique().over("target") < tuning.MANY_PAGES)
    return rows.select("key", "moved_to", "target")


def _path(url: pl.Expr) -> pl.Expr:
    return url.str.extract(r"^https?://(?:www\.)?([^?;]*)").str.replace(_ENDING, "")


def _loose(url: pl.Expr) -> pl.Expr:
    """Without what a server seldom tells apart: `/a/index.html?y=2&x=1` and `/a.html?x=1&y=2` are as `/a?x=1&y=2`."""
    query = url.str.extract(r"[?;](.*)").fill_null("").str.split("&").list.sort().list.join("&")
    return _path(url) + "?" + query
