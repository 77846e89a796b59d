"""Fold fetches, in time order, into the state of their URLs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from recrawl.transforms import tuning
from recrawl.transforms.history import failures, findings, flapping, headers, robots
from recrawl.transforms.history.judge import Judged, judge, where
from recrawl.transforms.history.state import State, among, merged
from recrawl.transforms.history.urls import host, tokens
from recrawl.transforms.runs import Mask, Runs, as_before, either, grouped, is_among, nulls, pick
from recrawl.transforms.schemas import (
    ABSENT,
    ACTIVITY,
    AWAY,
    FETCHED,
    FINDINGS,
    HINTS,
    REPEATS,
    TROUBLE,
    VERSIONS,
)

DAY_US = 86_400_000_000


class Folded(NamedTuple):
    """Only a home keeps findings, so they are worked out when called for."""

    state: State
    activity: pl.DataFrame = ACTIVITY.to_frame()  # to add; negative where a replay undid some
    repeats: pl.DataFrame = REPEATS.to_frame()
    findings: Callable[[], pl.DataFrame] = FINDINGS.to_frame


def fold_fetches(state: State, fetches: pl.DataFrame) -> Folded:
    """The fetches are charged, distinct, sorted by key and time, and later than any in the state."""
    if fetches.is_empty():
        return Folded(state)
    fetches, runs = _with_refreshes(fetches), Runs(fetches["key"])
    touched = fetches.select("key", "url")[runs.first]
    state = state.knowing(touched)
    is_touched = is_among(state.urls["key"], touched["key"])
    before = state.urls.filter(is_touched)
    judged = judge(fetches, runs, before)
    leave = robots.leave(fetches, runs, judged, before)
    summaries = [summary(fetches, runs, judged, before) for summary in (_counters, _latest, _life, _of_the_body)]
    after = before.with_columns(
        pl.Series(name, values, FETCHED[name])
        if isinstance(values, np.ndarray)
        else values.cast(FETCHED[name]).alias(name)
        for summary in (*summaries, leave.latest)
        for name, values in summary.items()
    )
    versions, flips = _versions(state.versions, fetches, runs, judged, before)
    return Folded(
        replace(state, urls=merged(state.urls.filter(~is_touched), after), versions=versions),
        _activity(fetches, runs, judged, before),
        findings=partial(findings.findings, fetches, runs, judged, before, flips, leave),
    )


def status_meant() -> pl.Expr:
    """An instant meta refresh is the 301 of a site that cannot send one."""
    return pl.when(pl.col("refresh_url").is_null()).then("status").otherwise(301)


def _with_refreshes(fetches: pl.DataFrame) -> pl.DataFrame:
    if not fetches["refresh_url"].count():
        return fetches
    return fetches.with_columns(status=status_meant(), location=pl.coalesce("refresh_url", "location"))


Columns = dict[str, pl.Series | np.ndarray]


def _counters(fetches: pl.DataFrame, runs: Runs, judged: Judged, before: pl.DataFrame) -> Columns:
    credits = fetches["credits"].fill_null(fetches["estimated_credits"]).to_numpy()
    # In whole millionths, so that the sum is the same however the rows came.
    paid = runs.total((credits * 1e6).round().astype(np.int64)) / 1e6
    counted = {
        "visits": judged.visit,
        "changes": judged.changed,
        "repeats": judged.same,
        "hashed": judged.hashed,
        "unsized": fetches["unsized"].to_numpy(),
        "refusals": judged.same & _true(fetches["conditional"]) & _true(~judged.etag_moved),
        **{f"{hint}_hints": _true(judged.hint == hint) for hint in HINTS},
    }
    last_hash = runs.last_of(judged.hashed)
    not_modified = judged.visit & ~judged.download
    recent = not_modified | (judged.visit & fetches["conditional"].fill_null(True).to_numpy())
    added = np.minimum(runs.count(recent), tuning.RECENT_VISITS)
    bits = runs.total(not_modified.astype(np.int32) << np.minimum(runs.count_after(recent), tuning.RECENT_VISITS))
    return {
        **{name: before[name].to_numpy() + runs.count(mask) for name, mask in counted.items()},
        "unhashed": runs.count(judged.unhashed & runs.after(last_hash))
        + before["unhashed"].to_numpy() * (last_hash < 0),
        "fetches": before["fetches"].to_numpy() + runs.sizes,
        "bytes": before["bytes"].to_numpy() + runs.total(fetches["bytes"].fill_null(0).to_numpy()),
        "credits": (before["credits"].to_numpy() + paid).round(6),
        "recent_visits": np.minimum(before["recent_visits"].to_numpy() + added, tuning.RECENT_VISITS),
        "recent_304s": ((before["recent_304s"].to_numpy() << added) + bits) % 2**tuning.RECENT_VISITS,
    }


def _latest(fetches: pl.DataFrame, runs: Runs, judged: Judged, before: pl.DataFrame) -> Columns:
    """Values that the newest fetch of some kind sets."""

    def newest(name: str, values: pl.Series, mask: Mask) -> Columns:
        return {name: pick(values, runs.last_of(mask), before[name])}

    def newest_two(name: str, previous: str, values: pl.Series, mask: Mask) -> Columns:
        last = runs.last_of(mask)
        older = either(last >= 0, before[name], before[previous])
        return newest(name, values, mask) | {previous: pick(values, runs.last_of(mask & ~runs.after(last - 1)), older)}

    at, rendered = fetches["fetched_at"], _true(fetches["rendered"])
    sized = judged.download & _given(fetches["bytes"])
    hinted = runs.last_of(judged.download | (judged.visit & _given(fetches["cache_control"])))
    max_age = headers.max_age_s(pick(fetches["cache_control"], hinted))
    answered = runs.last_of(judged.visit | judged.miss)
    told = runs.last_of(_given(fetches["retry_after"]) & runs.after(answered))
    retry_at = headers.retry_at(pick(fetches["retry_after"], told), pick(at, told))
    downloaded = runs.last_of(judged.download)
    led_to = tokens(pick(fetches["final_url"], downloaded))
    answered_by = pick(fetches["final_url"], runs.last)
    if answered_by.null_count() < len(answered_by):
        answered_by = pl.select(pl.when((other := host(pl.lit(answered_by))) != before["host"]).then(other)).to_series()
    return {
        **newest("logged_type", fetches["page_type"], _given(fetches["page_type"])),
        **newest("content", pl.Series(judged.content), judged.hashed),
        **newest("extractor", pl.Series(judged.extractor), judged.hashed),
        **newest("fielded", pl.Series(judged.fielded), judged.fielded),
        **newest("absent_content", pl.Series(judged.content), judged.is_among(ABSENT) & (judged.content != 0)),
        "led_to": either(downloaded >= 0, led_to, before["led_to"]),
        **newest("fields", fetches["fields"], judged.hashed),
        **newest("etag", fetches["etag"], judged.sets_etag),
        **newest("last_modified", fetches["last_modified"], judged.sets_last_modified),
        **newest("etag_wrong", ~judged.etag_moved, judged.changed),
        **newest("last_modified_wrong", ~judged.last_modified_moved, judged.changed),
        **newest("plain_bytes", fetches["bytes"], sized & ~rendered),
        **newest("rendered_bytes", fetches["bytes"], sized & rendered),
        **newest("last_credits", fetches["credits"], judged.visit & _true(fetches["credits"] > 0)),
        **newest("rendered", fetches["rendered"], judged.download),
        **newest_two("visited_at", "previous_visit_at", at, judged.visit),
        **newest_two("last_elapsed_ms", "previous_elapsed_ms", fetches["elapsed_ms"], _given(fetches["elapsed_ms"])),
        "max_age_s": either(hinted >= 0, max_age, before["max_age_s"]),
        "retry_at": either((told >= 0) | (answered >= 0), retry_at, before["retry_at"]),
        "answered_by": answered_by,
        "first_seen_at": before["first_seen_at"].fill_null(at[runs.first]),
        "last_fetched_at": at[runs.last],
        "last_outcome": judged.outcome[runs.last],
        "last_status": fetches["status"][runs.last],
    }


def _of_the_body(fetches: pl.DataFrame, runs: Runs, judged: Judged, before: pl.DataFrame) -> Columns:
    """What tells a page's aliases, and what its links are worth."""
    own, read = ~_given(fetches["lender"]), judged.download & _given(fetches["text_gist"])
    hashed, last_read = runs.last_of(judged.hashed & own), runs.last_of(read)
    words = pick(pl.Series(judged.content), hashed, before["words"])
    columns: Columns = {
        "words": tokens(pick(fetches["bare_hash"], hashed)).fill_null(words),
        "words_at": pick(fetches["fetched_at"], runs.last_of(judged.visit & own), before["words_at"]),
        "canonical": pick(fetches["canonical_link"], hashed, before["canonical"]),
    }
    if read.any():
        again = read & ((runs.previous(read) >= 0) | runs.spread(_given(before["gist"])))
        columns |= {
            "gist": pick(fetches["text_gist"], last_read, before["gist"]),
            "leads": before["leads"].fill_null(0).to_numpy()
            + runs.total(fetches["new_links"].fill_null(0).to_numpy() * again),
        }
    return columns


def _life(fetches: pl.DataFrame, runs: Runs, judged: Judged, before: pl.DataFrame) -> Columns:
    """What last became of the page, and for how long it has been so."""
    at = fetches["fetched_at"]
    visited, answered = runs.last_of(judged.visit), runs.last_of(judged.visit | judged.miss)
    turn = np.maximum(visited + 1, runs.first)
    turned_at = pick(at, np.where(turn <= runs.last, turn, -1))
    target = pick(fetches["location"], answered).fill_null(pick(fetches["final_url"], answered))
    target = target.zip_with(pick(judged.outcome, answered).is_in(["moved", "redirected"]), nulls(target, 1))
    return {
        "answer": pick(fetches["status"], answered, before["answer"]),
        "answered_at": pick(at, answered, before["answered_at"]),
        "moved_to": either(answered >= 0, target, before["moved_to"]),
        "failures": np.where(answered >= 0, runs.last - answered, before["failures"].to_numpy() + runs.sizes),
        "misses": runs.count(judged.miss & runs.after(visited)) + before["misses"].to_numpy() * (visited < 0),
        "turned_at": either(visited >= 0, turned_at, before["turned_at"].fill_null(turned_at)),
    }


def _versions(
    old: pl.DataFrame, fetches: pl.DataFrame, runs: Runs, judged: Judged, before: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The last runs of visits that saw the same content, and all the new ones that are flips."""
    visits = np.flatnonzero(judged.visit)
    if not len(visits):
        return old, old.clear()
    keys = fetches["key"].to_numpy()[visits]
    opens = np.flatnonzero(~judged.same[visits] | np.r_[True, keys[1:] != keys[:-1]])
    first, last = visits[opens], visits[np.r_[opens[1:], len(visits)] - 1]
    at, url = fetches["fetched_at"], runs.number[first]
    earlier = before["visits"].to_numpy()[url] - np.searchsorted(visits, runs.first)[url]
    new = pl.DataFrame(
        {
            "key": keys[opens],
            "first_at": at[first],
            "last_at": at[last],
            "downloaded_at": pick(at, np.maximum.reduceat(np.where(judged.download[visits], visits, -1), opens)),
            "changed": where(judged.changed[first], judged.changed[first]),
            "hint": judged.hint[first],
            "content": where(judged.hashed[first], judged.content[first]),
            "visit": (opens + earlier).astype(np.int32),
            "flip": nulls(pl.Series([False]), len(opens)),
            "counted": fetches["counted"][first] if "counted" in fetches else nulls(old["counted"], len(opens)),
        }
    )
    continues = judged.same[first]
    versions = merged(_prolonged(old, new.filter(continues)), new.filter(~continues))
    # A lone visit that was compared with nothing would only push evidence out of the window.
    followed = pl.col("key") == pl.col("key").shift(-1)
    unjudged = pl.col("changed").is_null() & pl.col("hint").is_null()
    lone = (pl.col("first_at") == pl.col("last_at")) & unjudged & unjudged.shift(-1)
    versions = versions.filter(~(lone & followed).fill_null(False))
    flips = flapping.flips(versions)
    versions = versions.with_columns(pl.col("flip").fill_null(pl.Series(flips)))
    return versions.filter(Runs(versions["key"]).tail(tuning.MAX_VERSIONS)), versions.filter(flips)


def _prolonged(versions: pl.DataFrame, further: pl.DataFrame) -> pl.DataFrame:
    """With the last version of some URLs ending where `further` visits to it did."""
    if further.is_empty():
        return versions
    rows = np.searchsorted(versions["key"].to_numpy(), further["key"].to_numpy(), side="right") - 1
    return versions.with_columns(
        versions[name].scatter(rows[(given := _given(further[name]))], further[name].filter(given))
        for name in ("last_at", "downloaded_at")
    )


def without_flips(versions: pl.DataFrame) -> pl.DataFrame:
    """The versions, with each flip taken for a visit that found no news.

    It takes some returns to tell flapping, and those are taken for flips too.
    """
    if not versions["flip"].any():
        return versions
    version = pl.struct("key", flapping.SHOWN)
    flipped = versions.select(among(versions.filter("flip")["key"])).to_series()
    returns = pl.col("flip") | pl.col("flip").any().over(version) & ~version.is_first_distinct()
    flips = versions["flip"].clone().scatter(flipped.arg_true(), versions.filter(flipped).select(returns).to_series())
    return join_versions(versions.with_columns(continues=(pl.lit(flips) & as_before("key")).fill_null(False)))


def join_versions(versions: pl.DataFrame) -> pl.DataFrame:
    """Join each version that is marked `continues` to the one before it."""
    continues = versions["continues"].to_numpy()
    if not continues.any():
        return versions.select(VERSIONS.names())
    joined = Runs(pl.Series(np.cumsum(~continues)))
    downloaded = versions["downloaded_at"]
    return (
        versions.select(VERSIONS.names())
        .filter(~continues)
        .with_columns(
            last_at=versions["last_at"][joined.last], downloaded_at=pick(downloaded, joined.last_of(_given(downloaded)))
        )
    )


def _activity(fetches: pl.DataFrame, runs: Runs, judged: Judged, before: pl.DataFrame) -> pl.DataFrame:
    names = before["host"].unique()
    hosts = runs.spread(before["host"].cast(pl.Enum(names)).to_physical().to_numpy())
    was_good = np.roll(judged.visit, 1)
    was_good[runs.first] = before["turned_at"].is_null().to_numpy()
    is_new = runs.opens & runs.spread(before["fetches"].to_numpy() == 0)
    failure, band, exposure = _looks(fetches, runs, judged, before, ~was_good)
    rows = fetches.select(
        "conditional",
        failure,
        band,
        pl.col("rendered").fill_null(False),
        host=pl.Series(hosts),
        day=pl.Series(fetches["fetched_at"].to_physical().to_numpy() // DAY_US).cast(pl.Int32).cast(pl.Date),
        outcome=judged.outcome,
        hint=judged.hint,
        turned=pl.Series(was_good & (judged.is_among(TROUBLE) | judged.is_among(AWAY) & ~is_new)),
        hashed=pl.Series(judged.hashed),
        validated=pl.Series(judged.validated),
        etag_moved=judged.etag_moved,
        last_modified_moved=judged.last_modified_moved,
    )
    groups, group = grouped(rows)
    own = ~_given(fetches["lender"])  # a fetch that is lent has been counted under its own URL
    sums: Columns = {"fetches": np.bincount(group, own)}
    for amount, count in (("bytes", "sized"), ("credits", "priced")):
        if (given := _given(fetches[amount])).any():
            sums[amount] = np.bincount(group, fetches[amount].fill_null(0).to_numpy())
            sums[count] = sums["fetches"] if given.all() else np.bincount(group, given)
        else:
            sums[amount] = sums[count] = np.zeros(groups.height)
    for name in ("requests", "unsized", "estimated_credits"):
        sums[name] = np.bincount(group, fetches[name].to_numpy())
    sums["exposure_millionths"] = np.bincount(group, exposure.fill_null(0).to_numpy() * own)
    groups = groups.hstack(pl.DataFrame(sums)).with_columns(host=names[groups["host"]])
    return groups.select(ACTIVITY.names()).cast(ACTIVITY)


def _looks(fetches: pl.DataFrame, runs: Runs, judged: Judged, before: pl.DataFrame, failing: Mask) -> list[pl.Series]:
    """For each fetch of a failing page: its `failure` until then, its `failed_band`, and the exposure since."""
    col, at, rows = pl.col, fetches["fetched_at"], np.flatnonzero(failing).astype(np.int32)
    url, visit = runs.number[rows], runs.previous(judged.visit)[rows]
    previous, state = np.where(runs.opens[rows], -1, rows - 1), before.select("^last_.*$", "turned_at")[url]
    turned_at = pick(at, np.maximum(visit + 1, runs.first[url]))
    looks = pl.DataFrame(
        {
            "row": rows,
            "outcome": pick(judged.outcome, previous, state["last_outcome"]),
            "status": pick(fetches["status"], previous, state["last_status"]),
            "since": either(visit >= 0, turned_at, state["turned_at"].fill_null(turned_at)),
            "looked_at": pick(at, previous, state["last_fetched_at"]),
            "at": at[rows],
        }
    )
    lasted, waited = col("looked_at") - col("since"), col("at") - col("looked_at")
    looks = looks.filter(waited >= tuning.IN_FLIGHT).select(
        "row",
        failure=failures.kind(col("outcome"), col("status")),
        failed_band=failures.band(lasted),
        exposure=(failures.exposure(lasted, waited) * 1e6).round(),
    )
    place = np.full(len(at), -1, dtype=np.int32)
    place[looks["row"].to_numpy()] = np.arange(looks.height)
    return [pick(each, place) for each in looks.drop("row")]


def _given(values: pl.Series) -> Mask:
    blanks = values.null_count()
    return values.is_not_null().to_numpy() if 0 < blanks < len(values) else np.full(len(values), not blanks)


def _true(values: pl.Series) -> Mask:
    return values.fill_null(False).to_numpy() if values.null_count() < len(values) else np.zeros(len(values), bool)
