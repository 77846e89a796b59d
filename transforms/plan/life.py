"""The life cycle of a URL, and the reasons to leave one alone for now."""

import polars as pl

from recrawl.transforms import tuning
from recrawl.transforms.cycle import Cycle


def with_state(urls: pl.DataFrame, recent_signals: pl.DataFrame, incidents: pl.DataFrame, cycle: Cycle) -> pl.DataFrame:
    """Add `state`, `chance` (that a fetch shows the page), and `relook` (a dead URL is due another look)."""
    col = pl.col
    urls = _with_arrivals(_with_incidents(urls, incidents), recent_signals)
    away = col("answered_at") - col("missing_since")
    absent = col("answer").is_in([404, 410]).fill_null(False)
    excused = (col("incident") | col("vanished") & (col("last_outcome") == "missing")) & ~(
        absent & (away > tuning.LONGEST_INCIDENT)
    )
    soft_404 = (col("stand_in") == "soft 404").fill_null(False)
    gone = absent & ((col("answer") == 410) | (col("misses") > 1)) & ~excused | soft_404
    state = (
        pl.when(col("moved_to").is_not_null())
        .then(pl.lit("redirected"))
        .when(gone)
        .then(pl.lit("gone"))
        .when(col("fetches") == 0)
        .then(pl.lit("new"))
        .otherwise(pl.lit("live"))
    )
    # Trouble that the whole host has is counted in the host's chance, and not again here.
    own_failures = (
        pl.when(excused | (col("last_outcome") == "throttled")).then(0).otherwise("failures").cast(pl.Float64)
    )
    doubtful = absent & ~excused | col("stand_in").is_not_null() | col("moved_to").is_not_null()
    chance = (
        col("host_chance")
        * pl.when(doubtful).then(tuning.CHANCE_AFTER_A_404).otherwise(1.0)
        * 2
        / (2 + own_failures**2)
    )
    shortest = min(max(tuning.RELOOK_CYCLES * cycle.length, tuning.RELOOK_AT_LEAST), tuning.RELOOK_AT_MOST)
    lasted = pl.when(soft_404).then(col("last_fetched_at") - pl.coalesce("visited_at", "first_seen_at")).otherwise(away)
    wait = (2 * lasted).fill_null(shortest).clip(shortest, tuning.RELOOK_AT_MOST)
    due = (col("last_fetched_at") + wait <= cycle.now) | (col("arrived_at") > col("last_fetched_at"))
    urls = urls.with_columns(state=state, own_failures=own_failures, chance=chance.clip(tuning.LOWEST_CHANCE))
    return urls.with_columns(relook=due.fill_null(False) & col("state").is_in(["gone", "redirected"])).drop(
        "arrived_at"
    )


def with_holds(urls: pl.DataFrame, versions: pl.DataFrame, cycle: Cycle) -> pl.DataFrame:
    """Add `held`, the reason that a URL is no candidate in this cycle, and `not_before`."""
    col = pl.col
    urls = _with_expiry(urls, versions)
    expires = pl.when(col("expires_at") > cycle.now).then("expires_at")
    dead = col("state").is_in(["gone", "redirected"]) & ~col("relook")
    reasons = {
        "the pages table retires it": ~col("active"),
        "a rule excludes it": col("excluded"),
        "its value is 0": col("value") == 0,
        "only a source names it, on a host that is not crawled": ~col("named") & ~col("crawled"),
        "it shows the host's page for what is missing (a soft 404)": dead & (col("stand_in") == "soft 404"),
        "it is gone": dead & (col("state") == "gone"),
        "it has moved for good": dead,
        "it has been fetched in this cycle": col("last_fetched_at") >= cycle.starts if cycle.resumes else False,
        "its host asked for a pause (Retry-After)": col("held_until") >= cycle.ends,
        "its host may have no more visits": col("cap") == 0,
        "its fetches keep failing": _backing_off(col("own_failures"), col("last_fetched_at"), cycle),
        "it was planned again and again, and never reported": _backing_off(col("unreported"), col("planned_at"), cycle),
        # What expires early in the cycle is planned, or a nightly crawl would skip every other night of a daily page.
        "it is inside its Cache-Control max-age": expires > cycle.now + (cycle.ends - cycle.as_of) / 2,
    }
    held = pl.coalesce(pl.when(test).then(pl.lit(reason)) for reason, test in reasons.items())
    return urls.with_columns(held=held, not_before=expires).drop("expires_at")


def _backing_off(attempts: pl.Expr, last: pl.Expr, cycle: Cycle) -> pl.Expr:
    cycles = (2.0 ** (attempts.cast(pl.Float64) - tuning.PATIENCE + 1)).clip(
        0, max(tuning.LONGEST_BACK_OFF / cycle.length, 2)
    )
    return (attempts >= tuning.PATIENCE) & (cycle.since(last) < cycles - 0.5)


def _with_incidents(urls: pl.DataFrame, incidents: pl.DataFrame) -> pl.DataFrame:
    """`incident`: the URL's last fetch fell in one."""
    if incidents.is_empty():
        return urls.with_columns(incident=False)
    last = urls.select("host", day=pl.col("last_fetched_at").dt.date())
    marked = last.join(incidents.with_columns(incident=True), on=["host", "day"], how="left", maintain_order="left")
    return urls.with_columns(marked["incident"].fill_null(False))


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
    believed = (col("quickest") >= promised).fill_null(True) & col("signal").is_null()
    lasts = pl.min_horizontal(promised, "max_cache_age", pl.col("max_age") / 2)
    urls = urls.join(quickest, on="key", how="left", maintain_order="left")
    expires_at = pl.when(believed & (col("max_age_s") > 0)).then(col("visited_at") + lasts)
    return urls.with_columns(expires_at=expires_at).drop("quickest")
