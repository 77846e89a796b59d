"""The two passes over the shards that come before scoring, and the crawl-wide picture that they add up to."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from recrawl.transforms import model
from recrawl.transforms.health import hosts, stand_ins
from recrawl.transforms.history import followup, pages
from recrawl.transforms.history.state import State, among
from recrawl.transforms.history.urls import draw, host
from recrawl.transforms.model.history import History
from recrawl.transforms.occasion import Occasion

SAMPLE_URLS = 60_000
GROUP = ["host", "page_type"]


@dataclass(frozen=True)
class Shard:
    """One shard, ready to be planned."""

    state: State
    urls: pl.DataFrame  # the state's, described
    planned: pl.DataFrame  # its rows of earlier plans

    @classmethod
    def of(cls, state: State, planned: pl.DataFrame, occasion: Occasion) -> "Shard":
        return cls(state, pages.describe(state, occasion.settings), planned)

    def with_targets(self, targets: pl.DataFrame, occasion: Occasion) -> "Shard":
        """Add the targets of redirects that fall in this shard."""
        if targets.is_empty():
            return self
        state = self.state.knowing(targets)
        return Shard(state, pages.describe(state, occasion.settings, targets), self.planned)


@dataclass(frozen=True)
class Census:
    """Sums over one shard or, once added up, over the crawl."""

    groups: pl.DataFrame
    host_tally: pl.DataFrame
    redirects: pl.DataFrame
    repeated: pl.Series
    followup: pl.DataFrame


@dataclass(frozen=True)
class Sample:
    """One shard's part in what the crawl-wide fits rest on."""

    shard: Shard
    contents: pl.DataFrame | None


@dataclass(frozen=True)
class Crawl:
    """All that scoring a shard needs to know of the others."""

    occasion: Occasion
    groups: pl.DataFrame
    hosts: pl.DataFrame
    incidents: pl.DataFrame
    stand_ins: pl.DataFrame
    redirects: pl.DataFrame
    followup: pl.DataFrame
    model: model.Model


def count(shard: Shard, occasion: Occasion) -> Census:
    sizes = pl.col("plain_bytes", "rendered_bytes")
    return Census(
        groups=shard.urls.group_by(GROUP).agg(sizes.sum(), sizes.count().name.suffix("_known"), urls=pl.len()),
        host_tally=hosts.tally_hosts(shard.urls, occasion),
        redirects=pages.redirects_from(shard.urls),
        repeated=stand_ins.repeated_contents(shard.state.versions),
        followup=followup.follow_up(shard.planned, shard.urls, shard.state.versions),
    )


def add_up(counts: list[Census]) -> Census:
    groups = pl.concat(each.groups for each in counts).group_by(GROUP).sum()
    return Census(
        groups=groups.with_columns(sampled=_sampled_shares(groups["urls"])),
        host_tally=hosts.add_tallies([each.host_tally for each in counts]),
        redirects=pages.resolve(pl.concat(each.redirects for each in counts)),
        repeated=pl.concat(each.repeated for each in counts).unique(),
        followup=pl.concat(each.followup for each in counts).group_by("planned_at").sum().sort("planned_at"),
    )


def sample(shard: Shard, census: Census) -> Sample:
    contents = (
        stand_ins.weigh_contents(shard.urls, shard.state.versions, census.repeated) if len(census.repeated) else None
    )
    if (census.groups["sampled"] == 1).all():
        return Sample(shard, contents)
    shares = shard.urls.select(GROUP).join(census.groups, on=GROUP, how="left", maintain_order="left")["sampled"]
    urls = shard.urls.filter(draw(shard.urls["key"].to_numpy(), seed=-1) < shares.to_numpy())
    kept = among(urls["key"])
    state = State(versions=shard.state.versions.filter(kept), recent_signals=shard.state.recent_signals.filter(kept))
    return Sample(Shard(state, urls, shard.planned.clear()), contents)


def pool(samples: list[Sample]) -> Shard:
    """The samples of all shards, in the order of the shards, as one."""
    shards = [each.shard for each in samples]
    state = State(
        versions=pl.concat(each.state.versions for each in shards),
        recent_signals=pl.concat(each.state.recent_signals for each in shards),
    )
    return Shard(state, pl.concat(each.urls for each in shards), shards[0].planned.clear())


def fit(census: Census, samples: list[Sample], occasion: Occasion) -> Crawl:
    assessed = _within_the_crawl(hosts.assess_hosts(_with_new_hosts(census), occasion), occasion)
    weighed = [each.contents for each in samples if each.contents is not None]
    found = stand_ins.find_stand_ins(weighed, census.host_tally, occasion)
    if not found.is_empty():
        found = found.join(assessed.filter("soft_404"), on="host", how="semi")
    return Crawl(
        occasion=occasion,
        groups=census.groups,
        hosts=assessed,
        incidents=hosts.incident_days(occasion.activity),
        stand_ins=found,
        redirects=census.redirects,
        followup=census.followup,
        model=model.fit(history(pool(samples), found, assessed, occasion), occasion.as_of, occasion.cycle),
    )


def history(shard: Shard, found: pl.DataFrame, assessed: pl.DataFrame, occasion: Occasion) -> History:
    """What the model may learn from: no stand-ins, and no 304s from validators that are known to hide changes."""
    urls, versions = stand_ins.without_stand_ins(shard.urls, shard.state.versions, found)
    seen = History(urls, versions, shard.state.recent_signals, occasion.reads)
    misleading = assessed.filter(pl.col("validators") == "wrong")["host"]
    if misleading.is_empty():
        return seen
    misled = urls.filter(pl.col("host").is_in(misleading.implode()))["key"]
    versions = versions.with_columns(last_at=pl.coalesce(pl.when(among(misled)).then("downloaded_at"), "last_at"))
    confirmed = versions.filter(among(misled)).group_by("key").agg(visited_at=pl.col("last_at").max())
    return replace(seen, urls=urls.update(confirmed, on="key", maintain_order="left"), versions=versions)


def _sampled_shares(sizes: pl.Series) -> pl.Series:
    """Small groups are taken whole, and the large ones share what is left of the sample equally."""
    ascending = np.sort(sizes.to_numpy().astype(float))
    if ascending.sum() <= SAMPLE_URLS:
        return pl.Series(np.ones(len(sizes)))
    smaller = np.cumsum(ascending) - ascending
    each = ((SAMPLE_URLS - smaller) / np.arange(len(ascending), 0, -1)).max()
    return pl.Series(np.minimum(1, each / sizes.to_numpy()))


def _with_new_hosts(census: Census) -> pl.DataFrame:
    """Redirect targets may be new URLs, on new hosts."""
    if census.redirects.is_empty():
        return census.host_tally
    targets = census.redirects.select(host=host(pl.col("url")), urls=pl.lit(1, pl.Int64))
    return hosts.add_tallies([pl.concat([census.host_tally, targets], how="diagonal")])


def _within_the_crawl(assessed: pl.DataFrame, occasion: Occasion) -> pl.DataFrame:
    """Naming a source names its host. With nothing but local files to go by, all that they list is meant."""
    sources = occasion.reads.select(host(pl.col("source").unique()).str.strip_prefix("www.")).to_series().drop_nulls()
    crawled = pl.col("crawled") | pl.col("host").str.strip_prefix("www.").is_in(sources.implode())
    return assessed.with_columns(crawled=crawled | ~crawled.any())
