"""The life cycle of a URL, and the reasons to leave one alone for now."""

import numpy as np
import polars as pl

from recrawl.transforms.cycle import Cycle
from recrawl.transforms.history.redirects import is_permanent
from recrawl.transforms.hosts import dropouts, verdicts
from recrawl.transforms.hosts.incidents import excused
from recrawl.transforms.model.spans import rows_of
from recrawl.transforms.plan.scores import alive
from recrawl.transforms.runs import pick
from recrawl.transforms.site.frontier import STARVED


def with_state(urls: pl.DataFrame, recent_signals: pl.DataFrame, incidents: pl.DataFrame, cycle: Cycle) -> pl.DataFrame:
    """Add `state`, and what bears on it: that a source has the URL `listed_anew`, or that a complete run lacks it."""
    col = pl.col
    urls = _with_arrivals(urls, recent_signals).with_columns(excused(urls, incidents))
    dropped_at = dropouts.dropped_at(cycle.length)
    state = pl.coalesce(
        verdicts.life((col("stand_in") == "soft 404").fill_null(False)).cast(pl.String).replace("moved", "redirected"),
        pl.when(dropped_at.is_not_null())
        .then(pl.lit("gone"))
        .when(fetches=0)
        .then(pl.lit("new"))
        .otherwise(pl.lit("live")),
    )
    return urls.with_columns(
        state=state,
        # What a source says of a URL that redirects is about its target.
        listed_anew=(col("arrived_at") > col("last_fetched_at")).fill_null(False) & col("moved_to").is_null(),
        dropped_at=dropped_at,
    ).drop("arrived_at")


def with_dates(urls: pl.DataFrame, versions: pl.DataFrame) -> pl.DataFrame:
    """Add `last_changed_at`, and for a page that is gone `gone_at`: when it first failed to show."""
    changed = np.flatnonzero(versions["changed"].fill_null(False).to_numpy())
    last = np.full(urls.height, -1, dtype=np.int32)
    np.maximum.at(last, rows_of(versions["key"][changed], urls), changed.astype(np.int32))
    gone_at = pl.when(state="gone").then(pl.coalesce("turned_at", "stand_in_at", "last_fetched_at"))
    return urls.with_columns(last_changed_at=pick(versions["first_at"], last), gone_at=gone_at)


def with_holds(urls: pl.DataFrame, versions: pl.DataFrame, starved: pl.Expr, cycle: Cycle) -> pl.DataFrame:
    """Add `held`, the reason that a URL is no candidate in this cycle, and `not_before`."""
    col = pl.col
    urls = _with_expiry(urls, versions)
    expires = pl.when(col("expires_at") > cycle.now).then("expires_at")
    dead = ~alive() & col("hopeless")
    reasons = {
        "the pages table retires it": ~col("active"),
        "a rule excludes it": col("excluded"),
        "its value is 0": col("value") == 0,
        "it is another spelling of a page": col("alias_of").is_not_null() & col("check").is_null(),
        STARVED: starved,
        "only a source names it, on a host that is not crawled": ~col("named") & ~col("crawled"),
        "it shows the host's page for what is missing (a soft 404)": dead & (col("stand_in") == "soft 404"),
        "complete runs no longer show it": dead & col("dropped_at").is_not_null(),
        "it is gone": dead & (col("state") == "gone"),
        "it has moved for good": dead & is_permanent(),
        "it redirects for now": dead,
        "it has been fetched in this cycle": col("last_fetched_at") >= cycle.starts if cycle.resumes else False,
        "an earlier visit is in flight": col("in_flight"),
        "its host asked for a pause (Retry-After)": col("held_until") >= cycle.ends,
        "its host may have no more visits": col("cap") == 0,
        "robots.txt forbids it": col("hopeless") & (col("failure") == "forbidden"),
        "the pages around it are down, and a probe watches them": col("hopeless") & col("outage_since").is_not_null(),
        "its fetches keep failing": col("hopeless") & col("failure").is_not_null(),
        "it was planned again and again, and never reported": col("hopeless"),
        # What expires early in the cycle is planned, or a nightly crawl would skip every other night of a daily page.
        "it is inside its Cache-Control max-age": expires > cycle.now + (cycle.ends - cycle.as_of) / 2,
    }
    held = pl.coalesce(pl.when(test).then(pl.lit(reason)) for reason, test in reasons.items())
    return urls.with_columns(held=held, not_before=pl.max_horizontal(expires, "held_until")).drop("expires_at")


def _with_arrivals(urls: pl.DataFrame, recent_signals: pl.DataFrame) -> pl.DataFrame:
    """`arrived_at`: when a source last began to list a URL that is away."""
    col = pl.col
    away = urls.filter(col("misses") > 0).select("key")
    if away.is_empty() or recent_signals.is_empty():
        return urls.with_columns(arrived_at=pl.lit(None, recent_signals["seen_at"].dtype))
    was_listed = (col("key") == col("key").shift()) & (col("source") == col("source").shift()) & col("present").shift()
    arrivals = recent_signals.join(away, on="key", how="semi", maintain_order="left")
    arrivals = arrivals.filter(col("present") & ~was_listed.fill_null(False))
    return urls.join(
        arrivals.group_by("key").agg(arrived_at=col("seen_at").max()), on="key", how="left", maintain_order="left"
    )


def _with_expiry(urls: pl.DataFrame, versions: pl.DataFrame) -> pl.DataFrame:
    """`expires_at`: until when the server vouches for the copy, unless the page or the user's tier says otherwise."""
    col = pl.col
    if not urls["max_age_s"].max():
        return urls.with_columns(expires_at=pl.lit(None, urls["visited_at"].dtype))
    gap = pl.when(col("changed") & (col("key") == col("key").shift())).then(col("first_at") - col("last_at").shift())
    quickest = versions.select("key", quickest=gap).group_by("key").min()
    promised = pl.duration(seconds="max_age_s", time_unit="us")
    believed = (col("quickest") >= promised).fill_null(True) & col("signal").is_null() & ~col("in_doubt")
    lasts = pl.min_horizontal(promised, "max_cache_age", pl.col("max_age") / 2)
    urls = urls.join(quickest, on="key", how="left", maintain_order="left")
    expires_at = pl.when(believed & (col("max_age_s") > 0)).then(col("visited_at") + lasts)
    return urls.with_columns(expires_at=expires_at).drop("quickest")
