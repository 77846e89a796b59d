"""Outages: a host, or one of its page types, in which many pages have failed since any last showed.

Its pages share one fate, also those that have not been tried. So one of them, the probe, looks for all.
"""

import polars as pl

from recrawl.transforms import tuning
from recrawl.transforms.cycle import Cycle
from recrawl.transforms.history import failures
from recrawl.transforms.history.pages import wanted
from recrawl.transforms.hosts.returns import Returns
from recrawl.transforms.schemas import FAILURE, GROUP, OUTAGES

_ABSENT = ["redirected", "missing", "removed"]


def with_failures(urls: pl.DataFrame) -> pl.DataFrame:
    """Add the `failure` of each URL whose last fetch showed no page, and `failing_since`."""
    col = pl.col
    stood_in = col("stand_in").replace_strict({"incident": "error", "soft 404": "removed"}, return_dtype=FAILURE)
    return urls.with_columns(
        failure=pl.coalesce(failures.kind(col("last_outcome"), col("last_status")), stood_in),
        failing_since=pl.min_horizontal("turned_at", "stand_in_at"),
    )


def tally(urls: pl.DataFrame) -> pl.DataFrame:
    """One shard's URLs by group and, for those that fail, by how and since which day."""
    col, since = pl.col, pl.col("failing_since")
    return urls.group_by(*GROUP, "failure", day=since.dt.date()).agg(
        pages=pl.len().cast(pl.Int64),
        turned=((col("visits") > 0) | ~col("failure").is_in(_ABSENT)).sum().cast(pl.Int64),
        shown_at=col("visited_at").max(),
        since=since.min(),
        latest=since.max(),
        looked_at=col("last_fetched_at").max(),
    )


def find(tally: pl.DataFrame, incidents: pl.DataFrame, returns: Returns, cycle: Cycle) -> pl.DataFrame:
    """OUTAGES. One of a whole host has no `page_type`.

    Absent pages make one only in an incident, since most often each has a cause of its own.
    """
    col = pl.col
    failing = tally.with_columns(col("shown_at").max().over(GROUP)).filter(_since_any_showed(cycle))
    if failing["turned"].sum() < tuning.MANY_PAGES:
        return OUTAGES.to_frame()
    incident = col("host").is_in(incidents.filter("ongoing")["host"].implode())
    rows = tally.join(failing, on="host", how="semi").with_columns(incident=incident)
    # The rules of robots.txt go by path.
    hosts = _down(rows.with_columns(turned=col("turned") * col("failure").ne_missing("forbidden")), ["host"], cycle)
    groups = _down(rows.join(hosts, on="host", how="anti").with_columns(incident=False), GROUP, cycle)
    absent = col("failure").is_in(_ABSENT)
    # A whole host that is absent has more often broken than been deleted, at first.
    seen_to_last = col("looked_at") - col("since") > tuning.LONGEST_ABSENCE / 2
    deleted = absent & seen_to_last & (cycle.now - col("since") >= tuning.LONGEST_ABSENCE)
    failure = pl.when(absent & ~deleted).then(pl.lit("error", FAILURE)).otherwise("failure")
    found = pl.concat([hosts, groups], how="diagonal").with_columns(
        back=returns.chance(failure, col("since"), col("looked_at"), cycle),
        deleted=deleted,
        probe=pl.lit(None, pl.UInt64),
    )
    return found.select(OUTAGES.names())


def _since_any_showed(cycle: Cycle) -> pl.Expr:
    """Whether pages have failed since `shown_at`. The last few fetches of a run may do so by chance."""
    col = pl.col
    lasts = (col("latest") > col("shown_at")).fill_null(True) & (
        col("looked_at") - col("shown_at") > cycle.length / 2
    ).fill_null(True)
    return col("failure").is_not_null() & lasts


def _down(rows: pl.DataFrame, within: list[str], cycle: Cycle) -> pl.DataFrame:
    col = pl.col
    rows = rows.with_columns(col("shown_at").max().over(within), col("pages").sum().over(within))
    rows = rows.filter(_since_any_showed(cycle), col("incident") | ~col("failure").is_in(_ABSENT))
    kinds = rows.group_by(*within, "failure").agg(
        col("turned").sum(), pl.max_horizontal("since", "shown_at").min(), col("looked_at", "pages").max()
    )
    found = kinds.group_by(within).agg(
        col("failure").sort_by("turned", "failure").last(),
        col("turned").sum(),
        col("since").min(),
        col("looked_at", "pages").max(),
    )
    return found.filter(col("turned") >= tuning.MANY_PAGES)


def with_outage(urls: pl.DataFrame, outages: pl.DataFrame) -> pl.DataFrame:
    """Add the columns of each URL's outage, if it is in one, as `outage_since` and so on."""
    names = {name: f"outage_{name}" for name in OUTAGES if name not in GROUP}
    if outages.is_empty():
        return urls.with_columns(pl.lit(None, OUTAGES[name]).alias(new) for name, new in names.items())
    whole = pl.col("host").is_in(outages.filter(pl.col("page_type").is_null())["host"].implode())
    urls = urls.with_columns(part=pl.when(~whole).then("page_type"))
    theirs = outages.rename({"page_type": "part", **names})
    return urls.join(theirs, on=["host", "part"], how="left", nulls_equal=True, maintain_order="left").drop("part")


def tried(tally: pl.DataFrame, outages: pl.DataFrame) -> pl.DataFrame:
    """When each page type of the hosts that have an outage last failed."""
    rows = tally.drop_nulls("failure").join(outages, on="host", how="semi")
    return rows.group_by(GROUP).agg(type_tried_at=pl.col("looked_at").max())


def nominees(urls: pl.DataFrame, outages: pl.DataFrame, tried: pl.DataFrame) -> pl.DataFrame:
    """One shard's best probe for each outage. What has failed may be bad for good, so pages and types take turns."""
    col = pl.col
    rows = with_outage(urls.filter(wanted()), outages)
    whole = col("host").is_in(outages.filter(col("page_type").is_null())["host"].implode())
    rows = (
        rows.drop_nulls("outage_since")
        .join(tried, on=GROUP, how="left")
        .select(
            "host",
            "type_tried_at",
            pl.when(~whole).then("page_type"),
            failed_before=(col("failing_since") < col("outage_since")).fill_null(False),
            unproven=col("visits") == 0,
            tried_at=pl.when(col("failure").is_not_null()).then("last_fetched_at"),
            probe="key",
        )
    )
    return _best(rows)


def with_probes(outages: pl.DataFrame, nominees: pl.DataFrame) -> pl.DataFrame:
    return outages.drop("probe").join(_best(nominees).select(*GROUP, "probe"), on=GROUP, how="left", nulls_equal=True)


def _best(nominees: pl.DataFrame) -> pl.DataFrame:
    return nominees.sort("failed_before", "unproven", "type_tried_at", "tried_at", "probe").unique(GROUP, keep="first")
