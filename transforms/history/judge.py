"""What each fetch showed: changed, unchanged, gone, moved or nothing, by the best evidence shared with the last one.

Its text settles it (content/), or else a hash. A validator that moved, or a 200 to a conditional request, is only a
`hint`. The verdicts on the host have the last word (hosts/verdicts.py).
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recrawl import database
from recrawl.transforms import tuning
from recrawl.transforms.history.urls import tokens
from recrawl.transforms.runs import Mask, Runs, either, nulls, pick
from recrawl.transforms.schemas import FORMER_EXTRACTORS, HINT, OUTCOME

Tokens = NDArray[np.uint64]


@dataclass(frozen=True)
class Judged:
    """One array for each thing that is known of the fetches, aligned with them."""

    outcome: pl.Series
    hint: pl.Series
    hashed: Mask
    unhashed: Mask
    download: Mask  # a visit that brought the page
    visit: Mask
    changed: Mask
    same: Mask
    miss: Mask  # a 404, a 410 or a redirect
    fielded: Mask  # a visit that has the tracked fields
    sets_etag: Mask
    sets_last_modified: Mask
    validated: Mask
    etag_moved: pl.Series
    last_modified_moved: pl.Series
    content: Tokens
    old_content: Tokens
    extractor: Tokens

    def is_among(self, outcomes: list[str]) -> Mask:
        return np.isin(OUTCOME.categories.to_list(), outcomes).take(self.outcome.to_physical().to_numpy())


def with_verdicts(fetches: pl.DataFrame, copies: pl.LazyFrame) -> pl.DataFrame:
    """The fetches, with what the JUDGED_COPIES say of them."""
    on = ["key", "fetched_at", "content"]
    rows = fetches.select("key", "fetched_at", content=tokens(fetches["content_hash"])).lazy()
    found = rows.join(copies.unique(on, keep="first"), on=on, how="left", maintain_order="left")
    return fetches.hstack(found.select("wall", "edited", "counted").collect())


def judge(fetches: pl.DataFrame, runs: Runs, before: pl.DataFrame) -> Judged:
    """Judge charged fetches, sorted by URL and time. `before` has the state of each of their URLs ahead of them."""
    status = fetches["status"].fill_null(0).to_numpy()
    content, extractor = _tokens(fetches["content_hash"]), _tokens(fetches["extractor"])
    etag, modified = _tokens(_opaque(fetches["etag"])), _tokens(fetches["last_modified"])
    asked = fetches["conditional"].fill_null(True).to_numpy()
    wall, edited, unedited = (_is(fetches, *each) for each in (("wall", True), ("edited", True), ("edited", False)))
    ok, described = (status >= 200) & (status < 300) & (status != 206) & ~wall, (etag != 0) | (modified != 0)
    hashed = ok & (content != 0)
    unhashed = ok & ~hashed & fetches["error"].is_null().to_numpy()

    def so_far(mask: Mask, counter: str) -> NDArray[np.int32]:
        return np.asarray(runs.count_before(mask) + runs.spread(before[counter].to_numpy()))

    def held(values: Tokens, sets: Mask, initial: Tokens) -> Tokens:
        """The value in force as each fetch was made."""
        if not values.any() and not initial.any():
            return values
        return runs.carried(values, sets, initial)

    # Where a page normally has a hash, a 200 without one is a captcha or the like, until that has become normal.
    download, resumed = hashed.copy(), np.zeros(len(ok), dtype=bool)
    if unhashed.any():
        count, hashes, last_hash = runs.count_before(unhashed), so_far(hashed, "hashed"), runs.previous(hashed)
        streak = np.where(last_hash >= 0, count - count[last_hash], so_far(unhashed, "unhashed"))
        patience = np.where(described, np.minimum(hashes, tuning.FEW - 1), hashes)
        download |= unhashed & (patience < np.maximum(streak, 1))
        resumed = unhashed & (hashes > 0) & (streak == patience + 1)
    # A 304 that nobody asked for leaves us with no copy.
    revisit = so_far(download | ((status == 304) & asked), "visits") > 0
    not_modified = (status == 304) & (asked | revisit)

    # Validators are adopted only with a good record, and survive a 304 that leaves them out.
    adopts = download & (hashed | described)
    sets_etag, sets_modified = adopts | (not_modified & (etag != 0)), adopts | (not_modified & (modified != 0))
    old_etag = held(etag, sets_etag, _tokens(_opaque(before["etag"])))
    old_modified = held(modified, sets_modified, _tokens(before["last_modified"]))
    old_content = held(content, hashed, before["content"].fill_null(0).to_numpy())
    old_extractor = held(extractor, hashed, before["extractor"].fill_null(0).to_numpy())

    both_hashed = hashed & (old_content != 0)
    both_etags, both_dated = (etag != 0) & (old_etag != 0), (modified != 0) & (old_modified != 0)
    etag_moved, date_moved = both_etags & (etag != old_etag), both_dated & (modified != old_modified)
    stamp_moved = np.where(both_etags, etag_moved, date_moved)
    echoed = (hashed | unhashed) & ~both_hashed & (both_etags | both_dated) & ~stamp_moved
    download |= echoed  # no captcha has the page's own validator
    visit, hints, by_text = (
        download | not_modified,
        download & ~both_hashed & ~resumed,
        both_hashed & (edited | unedited),
    )
    by_hash = both_hashed & ~by_text & (extractor == old_extractor)
    changed = (by_text & edited) | (by_hash & (content != old_content))
    if (across := np.flatnonzero(both_hashed & (extractor != old_extractor))).size:  # it must not hide an edit
        old = pick(fetches["fields"], runs.previous(hashed)[across], before["fields"][runs.number[across]])
        former = _tokens(fetches["former_hash"][across])
        bridged = (former != 0) & np.isin(old_extractor[across], _tokens(pl.Series(FORMER_EXTRACTORS)))
        differ = _fields_differ(old, fetches["fields"][across])
        changed[across] |= np.where(bridged, former != old_content[across], differ)
        by_hash[across] = bridged
        hints[across] = ~(bridged | by_text[across] | changed[across]) & (both_etags | both_dated)[across]
    changed |= hints & stamp_moved
    same = ((by_hash | by_text) & ~changed) | echoed | (not_modified & revisit)
    hint = _first_that_holds(
        HINT,
        date=hints & stamp_moved & date_moved,
        etag=hints & stamp_moved,
        status=hints & revisit & asked & ~both_etags & ~both_dated,
    )

    absent, moved = (status == 404) | (status == 410), (status == 301) | (status == 308)
    if (led_on := moved | (status == 302) | (status == 303) | (status == 307)).any():
        led_on &= fetches["location"].fill_null(fetches["final_url"]).ne(fetches["url"]).fill_null(False).to_numpy()
    outcome = _first_that_holds(
        OUTCOME,
        changed=changed,
        not_modified=not_modified,
        unchanged=same,
        unjudged=visit,
        moved=moved & led_on,
        redirected=led_on,
        missing=absent & revisit,
        not_found=absent,
        throttled=(status == 429) | ((status >= 400) & fetches["retry_after"].is_not_null().to_numpy()),
        blocked=(status == 403) | (status == 999) | wall,
        unhashed=unhashed,
        skipped=~fetches["requests"].to_numpy(),
        failed=(status < 200) | (status == 408) | (status >= 500),
        unusable=status >= 0,
    )
    return Judged(
        outcome=outcome.alias("outcome"),
        hint=hint.alias("hint"),
        hashed=hashed,
        unhashed=unhashed,
        download=download,
        visit=visit,
        changed=changed,
        same=same,
        miss=absent | led_on,
        fielded=download & fetches["fields"].is_not_null().to_numpy(),
        sets_etag=sets_etag,
        sets_last_modified=sets_modified,
        validated=(old_etag != 0) | (old_modified != 0),
        etag_moved=where(download & both_etags, etag_moved),
        last_modified_moved=where(download & both_dated, date_moved),
        content=content,
        old_content=old_content,
        extractor=extractor,
    )


def skipped() -> pl.Expr:
    return (pl.col("status").is_null() & pl.col("error").str.starts_with("robots.txt")).fill_null(False)


def where(known: Mask, values: NDArray[np.generic]) -> pl.Series:
    """The values, with null where they are not known."""
    return either(known, series := pl.Series(values), nulls(series, len(series)))


def _is(fetches: pl.DataFrame, verdict: str, value: bool) -> Mask:
    if verdict not in fetches.columns:
        return np.zeros(fetches.height, dtype=bool)
    return fetches[verdict].eq_missing(value).to_numpy()


def _tokens(text: pl.Series) -> Tokens:
    """Text as numbers that are quick to compare; 0 stands for none."""
    if text.null_count() == len(text):
        return np.zeros(len(text), dtype=np.uint64)
    return np.asarray(tokens(text).fill_null(0).to_numpy())


def _fields_differ(old: pl.Series, new: pl.Series) -> Mask:
    """Whether a field that both objects have holds another value."""
    differs = "list_bool_or([old[name] <> new[name] FOR name IN map_keys(old)]) IS TRUE"
    with database.cursor() as db:
        pairs = db.from_arrow(pl.DataFrame({"old": old, "new": new}).to_arrow())
        objects = pairs.project("TRY_CAST(COLUMNS(*)::JSON AS MAP(VARCHAR, VARCHAR))")
        return np.asarray(objects.project(differs).pl().to_series().to_numpy())


def _opaque(etag: pl.Series) -> pl.Series:
    """Servers mark one and the same ETag weak when they compress."""
    return etag.str.strip_prefix("W/") if etag.null_count() < len(etag) and etag.str.starts_with("W/").any() else etag


def _first_that_holds(kinds: pl.Enum, **masks: Mask) -> pl.Series:
    names = kinds.categories.to_list()
    codes = np.zeros(len(next(iter(masks.values()))), dtype=np.uint8)
    open_ = np.ones(len(codes), dtype=bool)
    for name, mask in masks.items():
        codes += (mask & open_).view(np.uint8) * np.uint8(names.index(name))
        open_ &= ~mask
    return where(~open_, codes).cat.to(kinds)
