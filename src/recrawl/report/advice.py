"""Waste that no plan can remove, with the pages that it concerns and what to do about it."""

from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from recrawl.report import words
from recrawl.report.breakdowns import VALIDATORS
from recrawl.report.news import noisy_fields
from recrawl.report.snapshot import Snapshot
from recrawl.report.tally import WEEK
from recrawl.words import counted

EXAMPLES = 4
ENOUGH_DOWNLOADS = 5
ON_TIME_HOURS = 3  # after a host's best hour
USELESS = ["wrong", "ignored", "unstable"]


@dataclass(frozen=True)
class Advice:
    finding: str
    step: str  # commands and names are in backticks
    examples: list[tuple[str, str]]  # a page or source, and what is known of it and its like


def advise(snapshot: Snapshot) -> list[Advice]:
    kinds = (
        _noisy_fields,
        _restless,
        _too_fast,
        _ill_timed,
        _unused_validators,
        _useless_validators,
        _lying_sources,
        _broken_sources,
    )
    return [advice for kind in kinds if (advice := kind(snapshot))]


def _noisy_fields(snapshot: Snapshot) -> Advice | None:
    if (fields := noisy_fields(snapshot)).is_empty():
        return None
    return Advice(
        f"Likely noise: {counted(fields.height, 'field')} changed at nearly every fetch, while the others did not",
        "Unless you need every such change, take it out of `ingest.hash_columns` or the fetcher's selectors.",
        [(row["field"], f"on {row['host']}, as in {words.text(row['example'])}") for row in fields.head(5).to_dicts()],
    )


def _restless(snapshot: Snapshot) -> Advice | None:
    count, examples = _pages(snapshot.tally.restless)
    if not count:
        return None
    return Advice(
        f"{counted(count, 'page')} changed on every fetch",
        "A token, a clock or an advert may be all that changes: `recrawl probe URL` tells. If so, log each `body`, or"
        " hash the record that you extract, not the HTML, in `content_hash` or through `ingest.hash_columns`. If the"
        " changes are real, read them from a feed, a listing or an API.",
        examples,
    )


def _too_fast(snapshot: Snapshot) -> Advice | None:
    count, examples = _pages(snapshot.tally.too_fast)
    cycle = snapshot.settings.cycle
    if not count:
        return None
    return Advice(
        f"No budget can keep {counted(count, 'page')} fresh",
        f"At one change {words.per(cycle)} or more, a copy is stale for over a third of the time even with a visit in"
        " every cycle. Take the data from a feed, a listing or an API, or shorten the `cycle`. Pages that change on"
        " every fetch are counted apart.",
        examples,
    )


def _ill_timed(snapshot: Snapshot) -> Advice | None:
    """With shorter cycles, the plan itself finds the hour."""
    col, timed = pl.col, snapshot.hosts.drop_nulls("best_hour")
    if timed.is_empty() or snapshot.settings.cycle < timedelta(days=1):
        return None
    hours = snapshot.tally.hours.drop_nulls("hour").join(timed, on="host")
    hours = hours.with_columns(late=(col("hour") - col("best_hour")) % 24).sort("late")
    twice, pages = 2 * col("pages").cast(pl.Int64).cum_sum(), col("pages").sum()
    median = (col("late").filter(twice >= pages).first() + col("late").filter(twice > pages).first()) / 2
    hosts = hours.group_by("host", "best_hour", "urls").agg(late=median).filter(col("late") >= ON_TIME_HOURS)
    rows = hosts.sort(-col("urls"), "host")
    if rows.is_empty():
        return None
    return Advice(
        f"Another hour would keep {counted(rows.height, 'host')} fresher",
        "These pages change at about the same hour each day, and a copy is stale from then until its visit. Start the"
        " crawl of each host at its `best_hour`, which `host_stats` has for all of them.",
        [
            (host, f"fetch at {hour:02}:00 UTC, about {late:.0f} h sooner than now")
            for host, hour, late in rows.select("host", "best_hour", "late").head(EXAMPLES).iter_rows()
        ],
    )


def _pages(pages: pl.DataFrame) -> tuple[int, list[tuple[str, str]]]:
    """How many there are, and one page from each of the largest groups."""
    col = pl.col
    groups = pages.group_by("host", "page_type").agg(col("url").min(), col("fetches", "pages").sum())
    rows = groups.sort("fetches", "url", descending=[True, False]).head(EXAMPLES)
    examples = [
        (url, f"{counted(count, 'page')} of type {words.text(page_type)}, {counted(fetches, 'fetch')}")
        for url, page_type, count, fetches in rows.select("url", "page_type", "pages", "fetches").iter_rows()
    ]
    return int(groups["pages"].sum()), examples


def _unused_validators(snapshot: Snapshot) -> Advice | None:
    """A log that does not say which requests were conditional still shows a host that never answered 304."""
    col, newest = pl.col, snapshot.newest_fetch_at
    if newest is None:
        return None
    unasked = (
        (col("outcome") == "unchanged") & col("validated") & ~col("rendered") & ~col("conditional").fill_null(False)
    )
    hosts = (
        snapshot.activity.filter(col("day") > newest.date() - WEEK, col("outcome").is_in(["unchanged", "not_modified"]))
        .group_by("host")
        .agg(
            col("fetches", "bytes").filter(unasked).sum(),
            repeats=col("fetches").sum(),
            spared=col("fetches").filter(outcome="not_modified").sum(),
        )
        .filter(
            col("fetches") >= ENOUGH_DOWNLOADS, col("fetches") > col("repeats") / 2, col("fetches") > 3 * col("spared")
        )
        .collect()
        .join(snapshot.hosts.filter(col("validators").is_in(USELESS)), on="host", how="anti")
    )
    if hosts.is_empty():
        return None
    rows = _with_a_page(hosts.sort("bytes", "fetches", "host", descending=[True, True, False]), snapshot)
    return Advice(
        f"Conditional requests are unused on {counted(hosts.height, 'host')}",
        "Unchanged pages were downloaded again although they came with an ETag or a Last-Modified. Have the fetcher"
        " send the plan's `if_none_match` and `if_modified_since`, and log `conditional`. A 304 costs few bytes, though"
        " it is still a request.",
        [
            (url, f"{counted(fetches, 'such download')} in a week" + (f", {words.size(size)}" if size else ""))
            for url, fetches, size in rows.select("url", "fetches", "bytes").iter_rows()
        ],
    )


def _useless_validators(snapshot: Snapshot) -> Advice | None:
    col = pl.col
    hosts = snapshot.hosts.filter(col("validators").is_in(USELESS))
    if hosts.is_empty():
        return None
    rows = _with_a_page(hosts.sort(col("validators") != "wrong", -col("urls"), "host"), snapshot)
    return Advice(
        f"Conditional requests are useless on {counted(hosts.height, 'host')}",
        "The plan prices these visits at full size, and leaves out validators that hide changes. Check with `recrawl"
        " probe URL`, and look for a lighter endpoint to give as `fetch_url`. If your fetcher keeps validators of its"
        " own, turn them off where they are wrong.",
        [(url, f"{verdict}: {VALIDATORS[verdict]}") for url, verdict in rows.select("url", "validators").iter_rows()],
    )


def _with_a_page(hosts: pl.DataFrame, snapshot: Snapshot) -> pl.DataFrame:
    """The first hosts, each with the `url` of its page that was most often found unchanged."""
    first = hosts.head(EXAMPLES)
    urls = snapshot.most_repeated(first["host"])
    return first.join(urls, on="host", how="left", maintain_order="left").with_columns(url=pl.coalesce("url", "host"))


def _lying_sources(snapshot: Snapshot) -> Advice | None:
    sources = snapshot.sources.filter(verdict="useless").sort(-pl.col("pages"), "source")
    if sources.is_empty():
        return None
    return Advice(
        f"{counted(sources.height, 'source')} cannot be believed",
        "The dates or summaries do not follow the pages, as when lastmod is the time of the build, so the plan gives"
        " them next to no weight. Read such a source seldom, only to find new pages, and look for a listing or a feed"
        " that tells the truth.",
        [
            (source, "it does not move when pages change" if real is None else f"{real:.0%} of its moves were real")
            for source, real in sources.select("source", "precision").head(EXAMPLES).iter_rows()
        ],
    )


def _broken_sources(snapshot: Snapshot) -> Advice | None:
    sources = snapshot.sources.filter(verdict="broken").sort(-pl.col("pages"), "source")
    if sources.is_empty():
        return None
    return Advice(
        f"{counted(sources.height, 'source')} could not be read",
        "Until a source is read again, its pages are planned on their history alone. See what it holds with `recrawl"
        " peek URL`, then correct or remove it in `recrawl.toml`.",
        [
            (source, words.text(error or ""))
            for source, error in sources.select("source", "error").head(EXAMPLES).rows()
        ],
    )
