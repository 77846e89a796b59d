"""The checks of a plan: what it rests on, what it leaves out, and the settings that it cannot meet."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import chain

import polars as pl

from recrawl.budget import Budget, describe
from recrawl.checks import Check
from recrawl.errors import suggest
from recrawl.settings import Settings
from recrawl.tables import RAW_BYTES
from recrawl.transforms import tuning
from recrawl.transforms.history.followup import audit_warning
from recrawl.transforms.history.rules import matching
from recrawl.transforms.history.urls import host, tokens
from recrawl.transforms.plan.reads import IS_A_SOURCE, misses_changes
from recrawl.transforms.plan.scores import alive, given_up, kept_fresh
from recrawl.words import counted

STATES = ("new", "live", "gone", "redirected")


def tally(scores: pl.DataFrame) -> pl.DataFrame:
    """Counts of one shard's URLs by tier and by what holds them back, to be added up over the shards."""
    col = pl.col
    excused = col("excused") & (col("misses") > 0) & ~col("unconfirmed")
    return (
        scores.select(
            "tier",
            held=pl.when(kept_fresh()).then("held"),
            **{state: col("state") == state for state in STATES},
            on_peers=col("on_peers") & col("held").is_null(),
            copies=kept_fresh() & (col("visits") > 0),
            fresh_millionths=(kept_fresh() * (1 - col("p_changed")) * 1e6).cast(pl.Int64),
            revisited=col("visits") > 1,
            judged=(col("changes") + col("repeats") > 0) | (col("hashed") > 0),
            raw_bytes=col("extractor") == tokens(pl.Series([RAW_BYTES]))[0],
            strangers=~col("named") & ~col("crawled"),
            soft_404=col("stand_in") == "soft 404",
            incident=kept_fresh() & ~given_up() & ((col("stand_in") == "incident") | excused),
        )
        .group_by("tier", "held")
        .sum()
    )


def about_the_log(
    tally: pl.DataFrame, groups: pl.DataFrame, followup: pl.DataFrame, unhashed: pl.Series, budget: Budget
) -> Iterator[Check]:
    if tally["revisited"].sum() and not tally["judged"].sum():
        yield Check(
            "no_evidence",
            "the log holds no evidence of change: no content_hash, ETag, Last-Modified or 304. Pages are ranked by"
            " age alone. Log a hash, or name columns to hash in ingest.hash_columns",
        )
    if len(unhashed):
        yield Check(
            "hashes_missing",
            f"no fetch of {unhashed.sort()[-1]} has a content_hash, as earlier ones had: see that it is still"
            " logged, and that no captcha is in the way",
        )
    if raw := int(tally["raw_bytes"].sum()):
        yield Check(
            "raw_digests",
            f"digests of raw bytes tell of change on {counted(raw, 'URL')}, so a clock or an advert in a page counts"
            " as one",
        )
    if budget.unit == "bytes" and not (groups["plain_bytes_known"] + groups["rendered_bytes_known"]).sum():
        yield Check("no_sizes", "the log gives no sizes in bytes, so every cost is a guess")
    if gap := audit_warning(followup):
        yield Check("audits", gap)


def about_the_pages(tally: pl.DataFrame, alike: pl.Series, dropouts: pl.DataFrame) -> Iterator[Check]:
    if missing := int(tally["incident"].sum()):
        yield Check("pages_missing", f"{counted(missing, 'page')} went missing in a host-wide incident: not retired")
    if soft := tally["soft_404"].sum():
        yield Check("soft_404", f"{soft:,} URLs show one and the same page of their host: taken for soft 404s")
    for name in alike:
        message = (
            f"many pages of {name} have changed to one and the same content, and are kept. If it says that they are"
            f' not found, set soft_404 = true under [hosts."{name}"], and otherwise false'
        )
        yield Check("soft_404", message, name)
    for name, pages in dropouts.iter_rows():
        message = (
            f"the log had each page of {name} in every run, and has stopped showing about {pages:,}. If each run is"
            f' complete, set complete_runs = true under [hosts."{name}"], and they are taken to be gone'
        )
        yield Check("dropped_pages", message, name)
    if strangers := int(tally["strangers"].sum()):
        message = f"left out: {counted(strangers, 'URL')} that sources list on hosts that are not crawled"
        yield Check("other_hosts", message)


def about_the_spend(
    tally: pl.DataFrame, demand: pl.DataFrame, chosen: pl.DataFrame, reading: float, left: float, budget: Budget
) -> Iterator[Check]:
    """Say why a plan spends under half of what was `left` for it, unless every page is in it.

    `reading` is what its rows for sources cost.
    """
    spend, held = reading + float(chosen["expected_cost"].sum()), tally.filter(pl.col("held") != IS_A_SOURCE)
    causes = dict(held.group_by("held").agg((pl.col("new") + pl.col("live")).sum()).iter_rows())
    passed_over = int(demand["urls"].sum()) - chosen.filter(alive()).height
    causes["it is below min_gain, over its host's cap, or dearer than what is left"] = passed_over
    most = sorted((-count, cause) for cause, count in causes.items() if count > 0)[:3]
    if spend < left / 2 and -sum(count for count, _ in most) > tuning.SLACK * chosen.height:
        reasons = "; ".join(f"{counted(-count, 'page')} where {cause}" for count, cause in most)
        yield Check("underspent", f"the plan spends only {budget.share(spend)}. Left out: {reasons}")


def about_the_record(sources: pl.DataFrame, verdicts: pl.DataFrame) -> Iterator[Check]:
    if sources["record"].any():
        at_odds = verdicts.filter(misses_changes()).join(sources.filter("record"), on="source", how="semi")
        for source, recall in at_odds.sort("recall", "source").select("source", "recall").iter_rows():
            said = f"{source} shows only {recall:.0%} of the changes that audits find: its items are visited again"
            yield Check("record_disagrees", said, source)


def about_the_settings(
    tally: pl.DataFrame, demand: pl.DataFrame, chosen: pl.DataFrame, polling: float, settings: Settings, budget: Budget
) -> Iterator[Check]:
    if polling > 0 and polling >= budget.amount:
        yield Check("polling_cost", "polling has used up the whole budget", severity="error")
    upkeep = float(demand["upkeep"].sum()) / 1e6
    met = chosen.filter((pl.col("deadline") < 1) & alive()).height
    missed = int(demand.filter(due_in=0)["urls"].sum()) - met
    if hasty := [name for name, tier in settings.tiers.items() if tier.max_age and tier.max_age < settings.cycle]:
        message = f"tier {hasty[0]!r} has a max_age shorter than the cycle, which no budget can meet"
        yield Check("max_age", message, hasty[0])
    elif missed > 0 or upkeep > budget.amount * 1.001:
        yield Check(
            "max_age",
            f"the budget cannot meet the tiers' maximum age: keeping every max_age takes about"
            f" {describe(upkeep, budget.unit)} a cycle, and {counted(max(missed, 0), 'page')} will be overdue",
        )
    for tier in tally["tier"].drop_nulls().unique().sort()[:5]:
        if tier.lower() not in settings.tiers:
            hint = suggest(tier, settings.tiers) if settings.tiers else f"add [tiers.{tier}]"
            yield Check(
                "unknown_tier", f"the pages table names the tier {tier!r}, which the settings lack: {hint}", tier
            )


def names_in_use(scores: pl.DataFrame, settings: Settings) -> set[tuple[str, str]]:
    """What one shard's URLs have that a setting may name: each kind, such as "host", with a name."""
    patterns = [pattern for rule in settings.rules for pattern in rule.match]
    names: dict[str, Iterable[str]] = {
        "pattern": matching(scores["url"], patterns),
        "tier": scores["tier"].drop_nulls().unique().str.to_lowercase(),
        "host": scores.select(host(pl.col("fetch_url").drop_nulls())).to_series().unique(),
    }
    return {(kind, name) for kind, some in names.items() for name in some}


def about_unmatched_settings(
    in_use: list[set[tuple[str, str]]], groups: pl.DataFrame, sources: pl.DataFrame, settings: Settings
) -> Iterator[Check]:
    """A setting that applies to no known URL is most often misspelt, and so does not do what it was written for."""
    if groups.is_empty():
        return
    hosts = {*groups["host"].unique(), *sources.select(host(pl.col("url").drop_nulls())).to_series()}
    known = {"pattern": set[str](), "tier": set[str](), "host": hosts, "page type": set(groups["page_type"].unique())}
    for kind, name in chain(*in_use):
        known[kind].add(name)
    named = [
        *(("rules", "pattern", pattern) for rule in settings.rules for pattern in rule.match),
        *(("tiers", "tier", name) for name in settings.tiers),
        # A host with no settings is named only so that sources may lead there.
        *(("hosts", "host", name) for name, each in settings.hosts.items() if each.model_fields_set),
        *(("http.host_headers", "host", name) for name in settings.http.host_headers),
        *(("fetch.extract", "page type", name) for name in settings.fetch.extract),
    ]
    for group, kind, name in dict.fromkeys(named):
        if name != "*" and name not in known[kind]:
            close = get_close_matches(name, known[kind], 1) if kind in ("host", "page type") else []
            hint = f"; did you mean {close[0]!r}?" if close else ""
            yield Check("unmatched_setting", f"{group}: the {kind} {name!r} matches no known URL{hint}", name)
