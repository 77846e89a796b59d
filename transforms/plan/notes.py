"""What a user should be told about a plan."""

import polars as pl

from recrawl.budget import describe
from recrawl.errors import suggest
from recrawl.tables import RAW_BYTES
from recrawl.transforms.census import Crawl
from recrawl.transforms.health.hosts import SICK_BELOW
from recrawl.transforms.history import followup
from recrawl.transforms.plan.scores import kept_fresh
from recrawl.transforms.plan.selection import Offer
from recrawl.transforms.plan.table import Plan
from recrawl.words import counted

STATES = ("new", "live", "gone", "redirected")


def tally(scores: pl.DataFrame) -> pl.DataFrame:
    """Counts of one shard's URLs by tier, to be added up over the shards."""
    col = pl.col
    return (
        scores.select(
            "tier",
            *((col("state") == state).alias(state) for state in STATES),
            on_peers=col("on_peers") & col("held").is_null(),
            copies=kept_fresh() & (col("visits") > 0),
            fresh_millionths=(kept_fresh() * (1 - col("p_changed")) * 1e6).cast(pl.Int64),
            revisited=col("visits") > 1,
            judged=(col("changes") + col("repeats") > 0) | (col("hashed") > 0),
            raw_bytes=col("extractor") == pl.Series([RAW_BYTES]).hash()[0],
            strangers=~col("named") & ~col("crawled"),
            soft_404=col("stand_in") == "soft 404",
            incident=kept_fresh() & ((col("stand_in") == "incident") | (col("misses") > 1) | (col("answer") == 410)),
        )
        .group_by("tier")
        .sum()
    )


def warnings(plan: Plan, offered: Offer, tallies: pl.DataFrame, crawl: Crawl) -> list[str]:
    occasion, count = crawl.occasion, tallies.drop("tier").sum().row(0, named=True)
    sick = crawl.hosts.filter(pl.col("health") < SICK_BELOW).sort("health", "host")["host"]
    unsized = not crawl.groups["plain_bytes_known"].sum() and not crawl.groups["rendered_bytes_known"].sum()
    notes = [
        count["revisited"]
        and not count["judged"]
        and "the log holds no evidence of change: no content_hash, ETag, Last-Modified or 304. Pages are ranked by"
        " age alone. Log a hash, or name columns to hash in ingest.hash_columns",
        count["raw_bytes"]
        and f"digests of raw bytes tell of change on {counted(count['raw_bytes'], 'URL')}, so a clock or an advert in a"
        " page counts as one",
        occasion.budget.unit == "bytes" and unsized and "the log gives no sizes in bytes, so every cost is a guess",
        followup.logs_are_late(crawl.followup)
        and "no fetch of the last plan has been reported: the logs may be late. No URL is backed off for it",
        followup.audit_warning(crawl.followup),
        len(sick) and f"few visits go to {counted(len(sick), 'unwell host')}, such as {', '.join(sick[:3])}",
        count["incident"] and f"{counted(count['incident'], 'page')} went missing in a host-wide incident: not retired",
        count["soft_404"]
        and f"{count['soft_404']:,} URLs show one and the same page of their host: taken for soft 404s",
        count["strangers"]
        and f"left out: {counted(count['strangers'], 'URL')} that sources list on hosts that are not crawled",
        plan.polling > 0 and plan.polling >= occasion.budget.amount and "polling has used up the whole budget",
        _max_age_warning(plan, offered, crawl),
        *(
            f"the pages table names the tier {tier!r}, which the settings lack: "
            + (suggest(tier, occasion.settings.tiers) if occasion.settings.tiers else f"add [tiers.{tier}]")
            for tier in tallies["tier"].drop_nulls().unique().sort()[:5]
            if tier.lower() not in occasion.settings.tiers
        ),
    ]
    return [note for note in notes if isinstance(note, str)]


def _max_age_warning(plan: Plan, offered: Offer, crawl: Crawl) -> str | None:
    occasion = crawl.occasion
    if hasty := [
        name for name, tier in occasion.settings.tiers.items() if tier.max_age and tier.max_age < occasion.cycle
    ]:
        return f"tier {hasty[0]!r} has a max_age shorter than the cycle, which no budget can meet"
    upkeep = float(offered.demand["upkeep"].sum()) / 1e6
    due = int(offered.demand.filter(pl.col("due_in") == 0)["urls"].sum())
    missed = due - plan.chosen.filter((pl.col("deadline") < 1) & ~pl.col("relook")).height
    if missed <= 0 and upkeep <= occasion.budget.amount * 1.001:
        return None
    return (
        f"the budget cannot meet the tiers' maximum age: keeping every max_age takes about"
        f" {describe(upkeep, occasion.budget.unit)} a cycle, and {counted(max(missed, 0), 'page')} will be overdue"
    )
