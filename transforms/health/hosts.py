"""The health of each host, and how many visits it may have."""

from collections.abc import Iterable
from datetime import timedelta

import polars as pl

from recrawl.settings import Settings
from recrawl.settings.planning import Host
from recrawl.transforms import tuning
from recrawl.transforms.cycle import Cycle
from recrawl.transforms.history.urls import host
from recrawl.transforms.schemas import HOSTS, VISITS, WITH_HOST

TROUBLE = ["throttled", "blocked", "failed"]


def band(cycle: Cycle, time: pl.Expr) -> pl.Expr:
    return (cycle.since(time) / tuning.FINEST_BAND_CYCLES).clip(1).log(2).floor().cast(pl.Int8)


def tally(urls: pl.DataFrame, cycle: Cycle) -> pl.DataFrame:
    """One shard's URLs, counted by host and by the age of their last fetch."""
    outcome, last = pl.col("last_outcome"), pl.col("last_fetched_at")
    this_cycle = cycle.since(last) <= 1.1
    timed = outcome.is_in(VISITS) & ~pl.col("render") & pl.col("last_elapsed_ms").is_not_null()
    rows = urls.select(
        "host",
        "retry_at",
        band=band(cycle, last),
        urls=pl.lit(1),
        named="named",
        asked=~outcome.is_in(["skipped", "not_found"]),
        troubled=outcome.is_in(TROUBLE),
        missing=outcome == "missing",
        served=this_cycle & ~outcome.is_in([*TROUBLE, "skipped"]),
        throttled=this_cycle & (outcome == "throttled"),
        already=last >= cycle.starts if cycle.resumes else pl.lit(False),
        timed=timed,
        elapsed_ms=timed * pl.col("last_elapsed_ms").cast(pl.Int64),
        earlier_ms=timed * pl.coalesce("previous_elapsed_ms", "last_elapsed_ms").cast(pl.Int64),
    )
    return add_tallies([rows])


def add_tallies(tallies: Iterable[pl.DataFrame]) -> pl.DataFrame:
    sums = pl.exclude("retry_at").sum().cast(pl.Int64)
    return pl.concat(tallies).group_by("host", "band").agg(sums, pl.col("retry_at").max()).sort("host", "band")


def incident_days(activity: pl.DataFrame) -> pl.DataFrame:
    """The days on which a host failed as a whole. Incidents do not keep to midnight, so the next day is in too."""
    outcome, fetches = pl.col("outcome"), pl.col("fetches")
    rows = activity.select(
        "host",
        "day",
        bad=fetches * outcome.is_in([*TROUBLE, "missing"]),
        asked=fetches * ~outcome.is_in(["skipped", "not_found"]),
    )
    days = rows.group_by("host", "day").sum().filter(_is_incident(pl.col("bad"), pl.col("asked"))).select("host", "day")
    return pl.concat([days, days.with_columns(pl.col("day") + timedelta(days=1))]).unique()


def assess(
    tally: pl.DataFrame,
    redirects: pl.DataFrame,
    validators: pl.DataFrame,
    reads: pl.DataFrame,
    settings: Settings,
    cycle: Cycle,
) -> pl.DataFrame:
    """HOSTS."""
    col = pl.col
    if redirects.height:  # their targets may be new URLs, on new hosts
        targets = redirects.select(host=host(col("url")), urls=pl.lit(1, pl.Int64))
        tally = add_tallies([pl.concat([tally, targets], how="diagonal")])
    age = 2.0 ** (col("band") + 0.5) * tuning.FINEST_BAND_CYCLES
    weight = 0.5 ** (age / 2) / (age + 1 / 16) * col("asked").clip(0, tuning.BAND_FETCHES)
    vanished = _is_incident(col("missing"), col("asked"))
    bands = tally.with_columns(
        weight=weight,
        bad=weight * (col("troubled") + vanished * col("missing")) / col("asked").clip(1),
        newest=pl.when(col("asked") > 0).then(vanished),
        **{name: col(name) * 0.5**age for name in ("timed", "elapsed_ms", "earlier_ms")},
    )
    sums = ("urls", "named", "weight", "bad", "served", "throttled", "already", "timed", "elapsed_ms", "earlier_ms")
    hosts = bands.group_by("host").agg(col(sums).sum(), col("retry_at").max(), col("newest").drop_nulls().first())

    chance = (1 - col("bad") / (col("weight") + tuning.BENEFIT_OF_THE_DOUBT)).clip(tuning.LOWEST_CHANCE).round(6)
    # A host is straining when it takes over twice as long as it did for the same pages, or long by any standard.
    latency, usual = (col(name) / (col("timed") + 0.1) for name in ("elapsed_ms", "earlier_ms"))
    briskness = ((2 * usual + tuning.JITTER_MS).clip(0, tuning.SLOW_MS) / latency.clip(1)).sqrt().clip(0.5, 1)
    throttling = col("throttled") >= tuning.THROTTLED_FETCHES
    # Naming a source names its host. With nothing but local files to go by, all that they list is meant.
    sources = reads.select(_site(host(col("source").unique()))).to_series().drop_nulls()
    site = _site(col("host"))
    crawled = site.is_in(site.filter(col("named") > 0).implode()) | site.is_in(sources.implode())
    hosts = hosts.select(
        "host",
        "urls",
        "already",
        crawled=crawled | ~crawled.any(),
        vanished=col("newest").fill_null(False),
        host_chance=chance,
        health=(chance * briskness).round(6),
        latency_ms=pl.when(col("timed") > 0).then((col("elapsed_ms") / col("timed")).round()),
        held_until=pl.when(col("retry_at") > cycle.now).then("retry_at"),
        learned_cap=pl.when(throttling).then((col("served") * tuning.THROTTLED_GROWTH).floor() + 1),
    )
    hosts = hosts.join(validators, on="host", how="left").with_columns(
        pl.col("validators").fill_null("untested"),
        pl.col("trusts_etag", "trusts_last_modified").fill_null(True),
        pl.col("honour_rate").fill_null(0.5).round(6),
        pl.col("not_modified_bytes", "failure_bytes").fill_null(tuning.USUAL_EMPTY_BYTES).round(),
    )
    return _limited(hosts, settings, cycle).select(HOSTS.names()).sort("host")


def with_host(urls: pl.DataFrame, hosts: pl.DataFrame) -> pl.DataFrame:
    return urls.join(hosts.select(WITH_HOST.names()), on="host", how="left", maintain_order="left")


def _limited(hosts: pl.DataFrame, settings: Settings, cycle: Cycle) -> pl.DataFrame:
    """Add the user's limits, and the `cap` that follows."""
    col = pl.col
    limits = {name: settings.for_host(name) for name in settings.hosts}
    others = limits.pop("*", Host())

    def limit(name: str, dtype: pl.DataType) -> pl.Expr:
        default = pl.lit(getattr(others, name), dtype)
        if not limits:
            return default
        own = pl.Series([getattr(each, name) for each in limits.values()], dtype=dtype)
        return col("host").replace_strict(list(limits), own, default=default)

    hosts = hosts.with_columns(
        max_visits=limit("max_visits", pl.Int64()),
        delay=limit("delay", pl.Duration("us")),
        max_cache_age=limit("max_cache_age", pl.Duration("us")),
        soft_404=limit("soft_404", pl.Boolean()),
    )
    window_us = (cycle.ends - col("held_until").fill_null(cycle.now)).dt.total_microseconds()
    delay_us = col("delay").dt.total_microseconds()
    cap = pl.min_horizontal(
        col("max_visits") - col("already"),
        col("learned_cap") - col("already"),
        pl.when(delay_us > 0).then((window_us / delay_us).ceil()),
        pl.when(window_us <= 0).then(0),
    )
    return hosts.with_columns(cap=pl.when(cap < col("urls")).then(cap.clip(0).cast(pl.Int64)))


def _is_incident(bad: pl.Expr, asked: pl.Expr) -> pl.Expr:
    return (bad >= tuning.INCIDENT_FETCHES) & (bad >= tuning.INCIDENT_SHARE * asked)


def _site(host: pl.Expr) -> pl.Expr:
    return host.str.strip_prefix("www.")
