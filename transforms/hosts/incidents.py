"""The one test for "the host, not the page": unrelated pages that were good turn bad together.

Only a page's turn counts, so one that has failed for weeks says nothing new. Nor does a turn with a cause of its own.
"""

from datetime import timedelta

import polars as pl

from recrawl.tables import TIME
from recrawl.transforms import tuning
from recrawl.transforms.cycle import Cycle
from recrawl.transforms.history.state import among
from recrawl.transforms.hosts import missing_hashes
from recrawl.transforms.hosts.activity import Activity
from recrawl.transforms.hosts.health import add_tallies
from recrawl.transforms.schemas import AWAY, INCIDENTS, TROUBLE, VISITS

_DAY = timedelta(days=1)
_WELL = (pl.col("good") > 0) & (pl.col("turned") < tuning.MOST * (pl.col("turned") + pl.col("good")))


def turns(urls: pl.DataFrame, signals: pl.DataFrame, cycle: Cycle) -> pl.DataFrame:
    """One shard's bad pages, counted by host, by when they turned, and by any `cause` that may be their own."""
    col = pl.col
    away = col("last_outcome").is_in(AWAY) & (col("visits") > 0)
    bad = urls.filter(away | col("last_outcome").is_in(TROUBLE))
    left = among(delisted(signals.filter(among(bad["key"]))))
    cause = pl.when(left).then(pl.lit("left")).when(answer=410).then(pl.lit("410")).otherwise(_place())
    turned_at = col("turned_at")
    groups = bad.group_by("host", day=turned_at.dt.date(), band=cycle.band(turned_at), cause=pl.when(away).then(cause))
    return groups.agg(pages=pl.len().cast(pl.Int64), since=turned_at.min())


def delisted(signals: pl.DataFrame) -> pl.Series:
    """The keys of the URLs that have left every source that listed them."""
    if signals.is_empty():
        return signals["key"]
    entries = signals.group_by("key", "source").agg(pl.col("present").last())
    return entries.filter(~pl.col("present").any().over("key"))["key"]


def _place() -> pl.Expr:
    """Where a redirect leads, less a query that only says where it came from, as in `/maintenance?from=/p/7`."""
    path = pl.col("url").str.extract(r"//[^/]+(/[^?]+)")
    target, query = (pl.col("moved_to").str.splitn("?", 2).struct[part] for part in (0, 1))
    echoes = query.str.replace_all("(?i)%2F", "/").str.contains(path, literal=True)
    return pl.when(echoes).then(target).otherwise("moved_to")


def with_stand_ins(turns: pl.DataFrame, tally: pl.DataFrame, shown: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The turns and the hosts' tally, once the pages that show a notice are no longer taken for good."""
    mended = add_tallies([tally, shown.select("host", "band", good=-pl.col("pages"), away="pages")])
    return pl.concat([turns, shown], how="diagonal"), mended


def find(turns: pl.DataFrame, tally: pl.DataFrame, activity: Activity, cycle: Cycle) -> pl.DataFrame:
    """INCIDENTS. The days of the log show past ones, and the pages' last answers show one that is going on."""
    col = pl.col
    if turns["pages"].sum() < tuning.MANY_PAGES:
        return INCIDENTS.to_frame()
    # A page has left its sitemap, is deleted on purpose while most others are not, or has a new address to itself.
    alike = col("pages").sum().over("host", "cause")
    own = (
        pl.when(cause="410").then(alike < col("good")).otherwise((col("cause") == "left") | (alike < tuning.MANY_PAGES))
    )
    turns = turns.join(tally.group_by("host").agg(col("good").sum(), col("good_at").max()), on="host")
    turns = turns.with_columns(own=col("cause").is_not_null() & own)

    unhashed, hosts = missing_hashes.days_without(activity), turns["host"].unique().implode()
    excepted = turns.filter("own").select("host", "day", turned=-col("pages"), good=pl.lit(0, pl.Int64))

    def bad_days(rows: pl.DataFrame) -> pl.DataFrame:
        days = _days(missing_hashes.without(rows, unhashed).filter(col("host").is_in(hosts)))
        return _bad_days(pl.concat([days, excepted.join(days, on="host", how="semi")]))

    bands = pl.concat(
        [turns.filter(~col("own")).select("host", "band", "since", turned="pages"), tally], how="diagonal"
    )
    bands = bands.drop_nulls("band").group_by("host", "band").agg(col("turned", "good").sum(), col("since").min())
    present = _bad_runs(bands.sort("host", "band").with_columns(until=cycle.now)).filter(run=0)
    # Old bands are wide, and may hold both the turn and the last good run before it.
    latest = turns.filter(~col("own"), (col("since") > col("good_at") + cycle.length / 2).fill_null(True))
    latest = (
        latest.group_by("host").agg(col("since").min(), col("pages").sum()).filter(col("pages") >= tuning.MANY_PAGES)
    )
    present = pl.concat([present, latest], how="diagonal").group_by("host").agg(col("since").min(), until=cycle.now)
    found = pl.concat([activity.map(bad_days), present.with_columns(ongoing=True).select(INCIDENTS.names())])
    return found.sort("since", "host", "until")


def past(activity: pl.DataFrame) -> pl.DataFrame:
    """The INCIDENTS that the days of the log show by themselves."""
    return _bad_days(_days(activity))


def _days(activity: pl.DataFrame) -> pl.DataFrame:
    fetches = pl.col("fetches")
    return activity.select(
        "host", "day", turned=fetches * pl.col("turned"), good=fetches * pl.col("outcome").is_in(VISITS)
    )


def _bad_days(days: pl.DataFrame) -> pl.DataFrame:
    """Incidents do not keep to midnight, so the days on either side are in too."""
    days, start = days.group_by("host", "day").sum(), pl.col("day").cast(TIME)
    if (days := _of_unwell_hosts(days)).is_empty():
        return INCIDENTS.to_frame()
    runs = _bad_runs(days.sort("host", "day").with_columns(since=start - _DAY, until=start + 2 * _DAY))
    return runs.with_columns(ongoing=False).select(INCIDENTS.names())


def _of_unwell_hosts(periods: pl.DataFrame) -> pl.DataFrame:
    unwell = periods.filter(~_WELL, pl.col("turned") > 0)["host"]
    return periods.filter(pl.col("host").is_in(unwell.implode())) if len(unwell) else periods.clear()


def _bad_runs(periods: pl.DataFrame) -> pl.DataFrame:
    """The runs of periods between those in which the host was well, if enough pages turned in them."""
    col = pl.col
    runs = periods.with_columns(run=_WELL.cum_sum().over("host")).filter(~_WELL).group_by("host", "run")
    runs_of = runs.agg(col("since").min(), col("until").max(), col("turned").sum())
    return runs_of.filter(col("turned") >= tuning.MANY_PAGES)


def excused(urls: pl.DataFrame, incidents: pl.DataFrame) -> pl.Series:
    """Whether each URL turned in an incident, and has not been fetched since that ended.

    An absence that goes on for days is no incident but a deletion.
    """
    col = pl.col
    if incidents.is_empty():
        return pl.repeat(False, urls.height, eager=True).alias("excused")
    rows = urls.select("host", "turned_at", "last_fetched_at", "misses").with_row_index().drop_nulls("turned_at")
    spans = incidents.with_columns(col("until").cum_max().over("host"))
    opens = (col("since") > col("until").shift()).fill_null(True)
    spans = spans.with_columns(began=pl.when(opens).then("since").forward_fill().over("host"))
    rows = rows.sort("turned_at").join_asof(
        spans, left_on="turned_at", right_on="since", by="host", check_sortedness=False
    )
    in_time = (col("misses") == 0) | (col("last_fetched_at") - col("began") <= tuning.LONGEST_ABSENCE)
    inside = rows.filter(col("last_fetched_at") <= col("until"), in_time)["index"]
    return pl.repeat(False, urls.height, eager=True).scatter(inside.sort(), True).alias("excused")
