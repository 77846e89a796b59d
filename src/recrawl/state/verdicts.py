"""Keep the verdicts on a home's hosts, and say which URLs a new one bears on."""

from datetime import datetime
from functools import partial

import polars as pl

from recrawl.runner import Runner
from recrawl.state import activity, shards
from recrawl.store.home import Change
from recrawl.store.parts import Keys, Parts
from recrawl.transforms.cycle import Cycle
from recrawl.transforms.history.fold_fetches import status_meant
from recrawl.transforms.history.state import among
from recrawl.transforms.history.urls import tokens
from recrawl.transforms.hosts import verdicts
from recrawl.transforms.hosts.activity import Activity
from recrawl.transforms.hosts.verdicts import Verdicts


def stored(parts: Parts) -> Verdicts:
    return Verdicts.of(parts.scan("verdicts").collect())


def find(change: Change, recent: Activity, until: datetime, runner: Runner) -> None:
    """As at the newest fetch up to a time."""
    parts, manifest, settings = change.parts, change.manifest, change.settings
    state = parts.only(parts.of("urls", "versions", "recent_signals"))
    over = partial(shards.over, state, manifest.shard_keys, runner)
    manifest.judged_at = parts.newest_fetch_at(until)
    cycle, ever = Cycle(manifest.judged_at or until, settings.cycle), activity.between(parts, runner)
    change.replace(
        "verdicts", verdicts.find(over, parts.count("urls"), recent, ever, stored(parts), settings, cycle).rows()
    )


def difference(earlier: Verdicts, now: Verdicts, told_until: datetime) -> Verdicts:
    """The verdicts that only one of the two has, as far as they concern the time that the feed has told of."""
    col = pl.col
    told = col("until").clip(None, told_until), pl.lit(False).alias("ongoing")
    rows = pl.concat(each.rows().with_columns(told).unique() for each in (earlier, now))
    return Verdicts.of(rows.filter(rows.is_unique(), (col("since") <= told_until).fill_null(True)))


def affected(parts: Parts, keys: Keys, changed: Verdicts) -> pl.Series:
    """The keys of the URLs whose fetches such verdicts may bear on."""
    col, (rulings, notices, outages, _) = pl.col, changed
    found = [pl.Series("key", [], pl.UInt64)]

    def on_hosts(verdicts: pl.DataFrame) -> pl.LazyFrame:
        return parts.scan("urls", keys).filter(col("host").is_in(verdicts["host"].implode()))

    def fetched(verdicts: pl.DataFrame, test: pl.Expr, since: datetime | None = None) -> pl.Series:
        wanted = on_hosts(verdicts).select("key").collect()["key"]
        content = col("content_hash").map_batches(tokens, pl.UInt64, is_elementwise=True)
        past = parts.scan("checkpoint_findings", keys).select("key", "content", status="answer")
        rows = pl.concat([past, parts.with_lent(keys, since).select("key", content=content, status=status_meant())])
        return rows.filter(test, among(wanted)).select("key").collect()["key"]

    for (hint,), ruled in rulings.group_by("hint"):
        found.append(on_hosts(ruled).filter(col(f"{hint}_hints") > 0).select("key").collect()["key"])
    if (private := changed.traits.filter(trait="private")).height:
        found.append(on_hosts(private).drop_nulls("noindex").select("key").collect()["key"])
    if notices.height:
        found.append(fetched(notices, col("content").is_in(notices["content"].implode())))
    if outages.height:
        away = col("status").is_in([301, 302, 303, 307, 308, 404, 410])
        found.append(fetched(outages, away, outages["since"][0]))
    return pl.concat(found).unique()
