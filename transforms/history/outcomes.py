"""What each fetch showed: a change, no change, or nothing."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recrawl.transforms.runs import Mask, Runs, nulls
from recrawl.transforms.schemas import OUTCOME

Tokens = NDArray[np.uint64]


@dataclass(frozen=True)
class Judged:
    """An array a finding, with an item per fetch."""

    outcome: pl.Series
    billed: Mask
    hashed: Mask
    unhashed: Mask
    download: Mask  # a visit that brought the page
    visit: Mask
    changed: Mask
    same: Mask
    miss: Mask  # a 404, a 410 or a permanent redirect
    sets_etag: Mask
    sets_last_modified: Mask
    validated: Mask
    etag_moved: pl.Series
    last_modified_moved: pl.Series
    content: Tokens
    extractor: Tokens


def judge(fetches: pl.DataFrame, runs: Runs, before: pl.DataFrame) -> Judged:
    """Judge fetches sorted by URL and time. `before` has the state of each of their URLs ahead of them."""
    status = fetches["status"].fill_null(0).to_numpy()
    content, extractor = _tokens(fetches["content_hash"]), _tokens(fetches["extractor"])
    ok, not_modified = (status >= 200) & (status < 300) & (status != 206), status == 304
    hashed = ok & (content != 0)
    unhashed = ok & ~hashed & fetches["error"].is_null().to_numpy()

    def so_far(mask: Mask, counter: str) -> NDArray[np.int32]:
        return np.asarray(runs.count_before(mask) + runs.spread(before[counter].to_numpy()))

    def held(tokens: Tokens, sets: Mask, initial: Tokens) -> Tokens:
        """The value in force as each fetch was made."""
        if not tokens.any() and not initial.any():
            return tokens
        rows = runs.previous(sets)
        return np.where(rows >= 0, tokens[rows], runs.spread(initial))

    # Where a page normally has a hash, a 200 without one is a captcha or the like.
    download = hashed.copy()
    if unhashed.any():
        download |= unhashed & (so_far(hashed, "hashed") < np.maximum(so_far(unhashed, "unhashed"), 1))
    visit = download | not_modified
    revisit = so_far(visit, "visits") > 0

    # Validators are adopted only with a good record, and survive a 304 that leaves them out.
    etag, modified = _tokens(_opaque(fetches["etag"])), _tokens(fetches["last_modified"])
    described = download & (hashed | (etag != 0) | (modified != 0))
    sets_etag, sets_modified = described | (not_modified & (etag != 0)), described | (not_modified & (modified != 0))
    old_etag = held(etag, sets_etag, _tokens(_opaque(before["etag"])))
    old_modified = held(modified, sets_modified, _tokens(before["last_modified"]))
    old_content = held(content, hashed, before["content"].fill_null(0).to_numpy())
    same_extractor = extractor == held(extractor, hashed, before["extractor"].fill_null(0).to_numpy())

    both_hashed = hashed & (old_content != 0)
    both_etags, both_dated = (etag != 0) & (old_etag != 0), (modified != 0) & (old_modified != 0)
    by_hash = both_hashed & same_extractor
    by_etag = download & ~both_hashed & both_etags
    by_date = download & ~both_hashed & ~both_etags & both_dated
    etag_moved, date_moved = etag != old_etag, modified != old_modified
    changed = (by_hash & (content != old_content)) | (by_etag & etag_moved) | (by_date & date_moved)
    same = ((by_hash | by_etag | by_date) & ~changed) | (not_modified & revisit)

    absent = (status == 404) | (status == 410)
    moved = (status == 301) | (status == 308)
    if moved.any():
        moved &= fetches["location"].fill_null(fetches["final_url"]).ne(fetches["url"]).fill_null(False).to_numpy()
    flags = fetches.select(billed=billed(), skipped=skipped())
    outcome = _first_that_holds(
        changed=changed,
        not_modified=not_modified,
        unchanged=same,
        unjudged=visit,
        moved=moved,
        missing=absent & revisit,
        not_found=absent,
        throttled=(status == 429) | ((status >= 400) & fetches["retry_after"].is_not_null().to_numpy()),
        blocked=(status == 403) | (status == 999) | unhashed,
        skipped=flags["skipped"].to_numpy(),
        failed=(status < 200) | (status == 408) | (status >= 500),
    )
    return Judged(
        outcome=outcome,
        billed=flags["billed"].to_numpy(),
        hashed=hashed,
        unhashed=unhashed,
        download=download,
        visit=visit,
        changed=changed,
        same=same,
        miss=absent | moved,
        sets_etag=sets_etag,
        sets_last_modified=sets_modified,
        validated=(old_etag != 0) | (old_modified != 0),
        etag_moved=where(by_hash & both_etags, etag_moved),
        last_modified_moved=where(by_hash & both_dated, date_moved),
        content=content,
        extractor=extractor,
    )


def billed() -> pl.Expr:
    """The successes, which are all that a budget in credits pays for."""
    return (pl.col("status").is_between(200, 299) | (pl.col("status") == 304)).fill_null(False)


def skipped() -> pl.Expr:
    return (pl.col("status").is_null() & pl.col("error").str.starts_with("robots.txt")).fill_null(False)


def where(known: Mask, values: NDArray[np.generic]) -> pl.Series:
    """The values, with null where they are not known."""
    series = pl.Series(values)
    return series.zip_with(pl.Series(known), nulls(series, 1))


def _tokens(text: pl.Series) -> Tokens:
    """Text as numbers that are quick to compare; 0 stands for none."""
    if text.null_count() == len(text):
        return np.zeros(len(text), dtype=np.uint64)
    return np.asarray(text.hash().to_numpy() * text.is_not_null().to_numpy())


def _opaque(etag: pl.Series) -> pl.Series:
    """Servers mark one and the same ETag weak when they compress."""
    return etag.str.strip_prefix("W/") if etag.null_count() < len(etag) and etag.str.starts_with("W/").any() else etag


def _first_that_holds(**masks: Mask) -> pl.Series:
    names = OUTCOME.categories.to_list()
    codes = np.select(list(masks.values()), [np.uint8(names.index(name)) for name in masks], names.index("unusable"))
    return pl.Series("outcome", names, OUTCOME)[codes.astype(np.uint32)]
