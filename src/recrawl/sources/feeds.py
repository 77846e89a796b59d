"""Feeds that are read as one source with a site's sitemaps, where the latest date of each URL stands."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta

import polars as pl

from recrawl.sources.document import Document
from recrawl.transforms import tuning

FEED_MEMORY = 2_000  # entries that a feed inside a sitemap is still taken to list after they scroll off
BUILD_TIME = timedelta(hours=1)  # within which a build stamps its pages

_DATE = pl.col("lastmod")
_STAMPED = ((_DATE - _DATE.median()).abs() <= BUILD_TIME).fill_null(True)


def with_older_entries(feed: Document, before: Document) -> Document:
    older = before.entries.join(feed.entries, on="key", how="anti", maintain_order="left").head(FEED_MEMORY)
    return replace(feed, entries=pl.concat([feed.entries, older]))


def without_build_date(sitemap: Document, before: Document | None) -> Document:
    """The date of a build is later than any in a feed, and would hide them all.

    A sitemap whose pages had dates of their own until now may be telling of a real edit to all, and is left as it is.
    """
    if not _is_stamped(sitemap) or (before and not _is_stamped(before)):
        return sitemap
    return replace(sitemap, entries=sitemap.entries.with_columns(lastmod=pl.when(~_STAMPED).then(_DATE)))


def _is_stamped(sitemap: Document) -> bool:
    entries = sitemap.entries
    return entries.height >= tuning.ENOUGH and entries.select(_STAMPED.mean() >= tuning.MOST).item()


def only_repeats(feed: pl.DataFrame, others: Iterable[pl.DataFrame]) -> bool:
    """Whether other files list each of its entries, with a date that is no earlier."""
    for entries in others:
        both = feed.join(entries, on="key", suffix="_other")
        feed = feed.join(both.filter(_DATE.is_null() | (pl.col("lastmod_other") >= _DATE)), on="key", how="anti")
        if feed.is_empty():
            return True
    return False


def rests(repeats: int) -> bool:
    """Whether a feed is not asked for, after so many reads in a row at which it only repeated other files."""
    return repeats > tuning.REST_CYCLES and repeats % tuning.REST_CYCLES != 0
