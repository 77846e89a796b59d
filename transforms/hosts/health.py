"""The health of each host, and how many visits it may have."""

from collections.abc import Collection, Iterable

import polars as pl
import polars.selectors as cs

from recrawl.settings import Settings
from recrawl.transforms import tuning
from recrawl.transforms.cycle import Cycle
from recrawl.transforms.history.pages import host_setting
from recrawl.transforms.history.urls import host
from recrawl.transforms.hosts import dropouts
from recrawl.transforms.schemas import AWAY, HOSTS, TROUBLE, VISITS, WITH_HOST


def tally(urls: pl.DataFrame, cycle: Cycle, only: Collection[str] = ()) -> pl.DataFrame:
    """One shard's URLs, counted by host and by the age of their last fetch. `only` names the counts, if not all."""
    col, outcome, last = pl.col, pl.col("last_outcome"), pl.col("last_fetched_at")
    this_cycle, good, troubled = cycle.since(last) <= 1 + tuning.SLACK, outcome.is_in(VISITS), outcome.is_in(TROUBLE)
    chronic = troubled & (last - col("turned_at") > tuning.STALE_CYCLES * cycle.length) & (outcome != "throttled")
    timed = good & ~col("render") & col("last_elapsed_ms").is_not_null()
    own = {
        "urls": pl.lit(1),
        "named": col("named"),
        "good": good,
        "troubled": troubled & ~chronic & (col("answered_by").is_null() | (outcome != "throttled")),
        "chronic": chronic,
        "away": outcome.is_in(AWAY),
        "already": last >= cycle.starts if cycle.resumes else pl.lit(False),
        "ran_at": dropouts.ran_at(cycle.length),
        "timed": timed,
        "elapsed_ms": timed * col("last_elapsed_ms").cast(pl.Int64),
        "earlier_ms": timed * pl.coalesce("previous_elapsed_ms", "last_elapsed_ms").cast(pl.Int64),
    }
    # Pauses and throttling are those of the host that answered, also after a redirect from another.
    answering = {
        "served": this_cycle & ~outcome.is_in([*TROUBLE, "skipped"]),
        "throttled": this_cycle & (outcome == "throttled"),
        "retry_at": col("retry_at"),
        "told_at": pl.when(col("retry_at") > cycle.now).then(last),
        "good_at": pl.when(good).then(last),
    }
    if only:
        own, answering = ({name: each[name] for name in only if name in each} for each in (own, answering))
    if urls["answered_by"].null_count() == urls.height:
        return add_tallies([urls.select("host", band=cycle.band(last), **own, **answering)])
    answers = urls.select(host=pl.coalesce("answered_by", "host"), band=cycle.band(last), **answering)
    return add_tallies([urls.select("host", band=cycle.band(last), **own), answers])


def add_tallies(tallies: Iterable[pl.DataFrame]) -> pl.DataFrame:
    rows = pl.concat(tallies, how="diagonal_relaxed").group_by("host", "band")
    return rows.agg((~cs.datetime() - cs.by_name("host", "band")).sum().cast(pl.Int64), cs.datetime().max()).sort(
        "host", "band"
    )


def assess(
    tally: pl.DataFrame,
    incidents: pl.DataFrame,
    outages: pl.DataFrame,
    verdicts: pl.DataFrame,
    sources: pl.Series,
    settings: Settings,
    cycle: Cycle,
) -> pl.DataFrame:
    """HOSTS. `verdicts` are on each host's validators, and on what its failures cost."""
    col = pl.col
    # Pages that are away, or have long failed, tell of the host only while it is down.
    down = outages.filter(col("page_type").is_null()).with_columns(
        long_down=cycle.now - col("since") > tuning.USUAL_DAYS
    )
    ongoing = incidents.filter("ongoing").join(down.filter("deleted"), on="host", how="anti")
    incident = col("host").is_in(ongoing["host"].implode())
    is_down = col("host").is_in(down.filter(~col("deleted"))["host"].implode())
    bad = col("troubled") + is_down * (col("chronic") + col("away"))
    asked = col("good") + col("troubled") + col("away") + is_down * col("chronic")
    age = 2.0 ** (col("band") + 0.5) * tuning.FINEST_BAND_CYCLES
    # A band counts for a few fetches at most, so that some good probes outweigh a thousand failures before them.
    weight = (
        0.5 ** (age / tuning.HEALTH_HALF_LIFE_CYCLES)
        / (age + 4 * tuning.FINEST_BAND_CYCLES)
        * asked.clip(0, tuning.ENOUGH)
    )
    bands = tally.with_columns(
        weight=weight,
        bad=weight * bad / asked.clip(1),
        retry_at=pl.when(
            col("told_at") + tuning.IN_FLIGHT >= col("good_at").max().over("host").fill_null(col("told_at"))
        ).then("retry_at"),
        **{name: col(name) * 0.5**age for name in ("timed", "elapsed_ms", "earlier_ms")},
    )
    sums = ("urls", "named", "weight", "bad", "served", "throttled", "already", "timed", "elapsed_ms", "earlier_ms")
    hosts = bands.group_by("host").agg(col(sums).sum(), col("retry_at", "good_at", "ran_at").max())
    hosts = hosts.join(down.select("host", "back", "deleted", "long_down"), on="host", how="left")

    chance = (1 - col("bad") / (col("weight") + tuning.FIRST_PEERS)).round(6)
    # A host is straining when it takes far longer than it did for the same pages, or long by any standard.
    latency, usual = (col(name) / (col("timed") + tuning.SLACK) for name in ("elapsed_ms", "earlier_ms"))
    briskness = (
        ((tuning.FAR_OVER * usual + tuning.SLACK * tuning.SLOW_MS).clip(0, tuning.SLOW_MS) / latency.clip(1))
        .sqrt()
        .clip(tuning.SICK_BELOW, 1)
    )
    throttling = col("throttled") >= pl.when(is_down).then(1).otherwise(tuning.FEW)
    # Naming a source names its host. With nothing but local files to go by, all that they list is meant.
    sources = pl.select(_site(host(pl.lit(sources.unique())))).to_series().drop_nulls()
    site = _site(col("host"))
    crawled = site.is_in(site.filter(col("named") > 0).implode()) | site.is_in(sources.implode())
    hosts = hosts.select(
        "host",
        "urls",
        "already",
        "ran_at",
        shown_at="good_at",
        crawled=crawled | ~crawled.any(),
        incident=incident & col("long_down").ne_missing(True),
        long_down=col("long_down").fill_null(False),
        # In an outage, the chance that it is over takes the place of the share of fetches that failed.
        host_chance=pl.when(col("back").is_null()).then(chance).otherwise(1.0),
        p_success=pl.coalesce("back", chance).round(6),
        health=(pl.min_horizontal(chance, pl.when(~col("deleted")).then("back")) * briskness).round(6).clip(1e-6),
        latency_ms=pl.when(col("timed") > 0).then((col("elapsed_ms") / col("timed")).round()),
        held_until=pl.when(col("retry_at") > cycle.now).then("retry_at"),
        learned_cap=pl.when(throttling).then((col("served") * (1 + tuning.SLACK)).floor() + 1),
    )
    hosts = hosts.join(verdicts, on="host", how="left").with_columns(
        pl.col("validators").fill_null("untested"),
        pl.col("trusts_etag", "trusts_last_modified").fill_null(True),
        pl.col("refuses_etag").fill_null(False),
        pl.col("failure_credits").fill_null(0),
        pl.col("honour_rate").fill_null(0.5).round(6),
        pl.col("not_modified_bytes", "failure_bytes").fill_null(tuning.USUAL_EMPTY_BYTES).round(),
    )
    return _limited(hosts, settings, cycle).select(HOSTS.names()).sort("host")


def with_silence(hosts: pl.DataFrame, reporting: pl.DataFrame) -> pl.DataFrame:
    """Cap the hosts whose worker has stopped reporting. Their pages only grow staler, and would take the whole plan."""
    col = pl.col
    if (silent := reporting.filter("silent")).is_empty():
        return hosts
    most = pl.when(col("silent_plans") > 1).then(col("due") // 2).otherwise("due").clip(tuning.FEW)
    hosts = hosts.join(silent.select("host", most=most), on="host", how="left", maintain_order="left")
    return hosts.with_columns(cap=pl.min_horizontal("cap", "most")).drop("most")


def with_targets(tally: pl.DataFrame, redirects: pl.DataFrame) -> pl.DataFrame:
    """The targets of redirects may be new URLs, on new hosts."""
    return add_tallies([tally, redirects.select(host=host(pl.col("url")), urls=1)]) if redirects.height else tally


def with_host(urls: pl.DataFrame, hosts: pl.DataFrame) -> pl.DataFrame:
    """A URL that redirects to another host waits for that one too."""
    urls = urls.join(hosts.select(WITH_HOST.names()), on="host", how="left", maintain_order="left")
    if (paused := hosts.drop_nulls("held_until")).is_empty():
        return urls
    theirs = pl.col("answered_by").replace_strict(paused["host"], paused["held_until"], default=None)
    return urls.with_columns(held_until=pl.max_horizontal("held_until", theirs))


def _limited(hosts: pl.DataFrame, settings: Settings, cycle: Cycle) -> pl.DataFrame:
    """Add the user's limits, and the `cap` that follows."""
    col = pl.col
    hosts = hosts.with_columns(
        max_visits=host_setting(settings, "max_visits", pl.Int64()),
        delay=host_setting(settings, "delay", pl.Duration("us")),
        max_cache_age=host_setting(settings, "max_cache_age", pl.Duration("us")),
        complete_at=dropouts.complete_at(settings),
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


def _site(host: pl.Expr) -> pl.Expr:
    return host.str.strip_prefix("www.")
