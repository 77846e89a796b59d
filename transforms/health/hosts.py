"""The health of each host, and how many visits it may have."""

from datetime import timedelta

import polars as pl

from recrawl.settings.planning import Host
from recrawl.transforms.health.validators import USUAL_EMPTY_BYTES, judge_validators
from recrawl.transforms.history.state import VISITS
from recrawl.transforms.occasion import Occasion

TROUBLE = ["throttled", "blocked", "failed"]
# A host is having an incident when this share of at least this many fetches goes wrong.
INCIDENT_SHARE, INCIDENT_FETCHES = 0.8, 5
SICK_BELOW = 0.5
LOWEST_CHANCE = 0.05
SLOW_MS = 5000
# A host that throttled this often in a cycle is offered only a little more than it served.
THROTTLED_FETCHES, THROTTLED_GROWTH = 3, 1.1
# Each band of age holds twice the time of the one before, and counts for at most this many fetches. The last few
# minutes thus weigh more than a busy morning, and a few good probes outweigh the thousand failures before them.
FINEST_BAND_CYCLES, BAND_FETCHES = 1 / 64, 10
BENEFIT_OF_THE_DOUBT = 1.5


def band(occasion: Occasion, time: pl.Expr) -> pl.Expr:
    return (occasion.cycles_since(time) / FINEST_BAND_CYCLES).clip(1).log(2).floor().cast(pl.Int8)


def tally_hosts(urls: pl.DataFrame, occasion: Occasion) -> pl.DataFrame:
    """One shard's URLs, counted by host and by the age of their last fetch."""
    outcome, last = pl.col("last_outcome"), pl.col("last_fetched_at")
    this_cycle = occasion.cycles_since(last) <= 1.1
    timed = outcome.is_in(VISITS) & ~pl.col("render") & pl.col("last_elapsed_ms").is_not_null()
    rows = urls.select(
        "host",
        "retry_at",
        band=band(occasion, last),
        urls=pl.lit(1),
        named="named",
        asked=~outcome.is_in(["skipped", "not_found"]),
        troubled=outcome.is_in(TROUBLE),
        missing=outcome == "missing",
        served=this_cycle & ~outcome.is_in([*TROUBLE, "skipped"]),
        throttled=this_cycle & (outcome == "throttled"),
        already=last >= occasion.starts if occasion.resumes else pl.lit(False),
        timed=timed,
        elapsed_ms=timed * pl.col("last_elapsed_ms").cast(pl.Int64),
        earlier_ms=timed * pl.coalesce("previous_elapsed_ms", "last_elapsed_ms").cast(pl.Int64),
    )
    return add_tallies([rows])


def add_tallies(tallies: list[pl.DataFrame]) -> pl.DataFrame:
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


def assess_hosts(tally: pl.DataFrame, occasion: Occasion) -> pl.DataFrame:
    """A row per host."""
    col = pl.col
    age = 2.0 ** (col("band") + 0.5) * FINEST_BAND_CYCLES
    weight = 0.5 ** (age / 2) / (age + 1 / 16) * col("asked").clip(0, BAND_FETCHES)
    vanished = _is_incident(col("missing"), col("asked"))
    bands = tally.with_columns(
        weight=weight,
        bad=weight * (col("troubled") + vanished * col("missing")) / col("asked").clip(1),
        newest=pl.when(col("asked") > 0).then(vanished),
        **{name: col(name) * 0.5**age for name in ("timed", "elapsed_ms", "earlier_ms")},
    )
    sums = ("urls", "named", "weight", "bad", "served", "throttled", "already", "timed", "elapsed_ms", "earlier_ms")
    hosts = bands.group_by("host").agg(col(sums).sum(), col("retry_at").max(), col("newest").drop_nulls().first())

    chance = (1 - col("bad") / (col("weight") + BENEFIT_OF_THE_DOUBT)).clip(LOWEST_CHANCE).round(6)
    # A host is straining when it takes over twice as long as it did for the same pages, or long by any standard.
    latency, usual = (col(name) / (col("timed") + 0.1) for name in ("elapsed_ms", "earlier_ms"))
    briskness = ((2 * usual + 500).clip(0, SLOW_MS) / latency.clip(1)).sqrt().clip(0.5, 1)
    throttling = col("throttled") >= THROTTLED_FETCHES
    hosts = hosts.select(
        "host",
        "urls",
        "already",
        crawled=_site(col("host")).is_in(_site(col("host")).filter(col("named") > 0).implode()),
        vanished=col("newest").fill_null(False),
        host_chance=chance,
        health=(chance * briskness).round(6),
        latency_ms=pl.when(col("timed") > 0).then((col("elapsed_ms") / col("timed")).round()),
        held_until=pl.when(col("retry_at") > occasion.now).then("retry_at"),
        learned_cap=pl.when(throttling).then((col("served") * THROTTLED_GROWTH).floor() + 1),
    )
    hosts = hosts.join(judge_validators(occasion.activity), on="host", how="left")
    return _limited(with_defaults(hosts), occasion).sort("host")


def with_defaults(hosts: pl.DataFrame) -> pl.DataFrame:
    """Fill in what is assumed of a host that has not answered lately."""
    return hosts.with_columns(
        pl.col("validators").fill_null("untested"),
        pl.col("trusts_etag", "trusts_last_modified").fill_null(True),
        pl.col("honour_rate").fill_null(0.5).round(6),
        pl.col("not_modified_bytes", "failure_bytes").fill_null(USUAL_EMPTY_BYTES).round(),
    )


def _limited(hosts: pl.DataFrame, occasion: Occasion) -> pl.DataFrame:
    """Add the user's limits, and `cap`: the most visits in this plan, or null where no limit can bind."""
    settings, col = occasion.settings, pl.col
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
    window_us = (occasion.ends - col("held_until").fill_null(occasion.now)).dt.total_microseconds()
    delay_us = col("delay").dt.total_microseconds()
    cap = pl.min_horizontal(
        col("max_visits") - col("already"),
        col("learned_cap") - col("already"),
        pl.when(delay_us > 0).then((window_us / delay_us).ceil()),
        pl.when(window_us <= 0).then(0),
    )
    return hosts.with_columns(cap=pl.when(cap < col("urls")).then(cap.clip(0).cast(pl.Int64)))


def _is_incident(bad: pl.Expr, asked: pl.Expr) -> pl.Expr:
    return (bad >= INCIDENT_FETCHES) & (bad >= INCIDENT_SHARE * asked)


def _site(host: pl.Expr) -> pl.Expr:
    return host.str.strip_prefix("www.")
