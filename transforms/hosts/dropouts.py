"""Pages that drop out of a log which otherwise has every page in every run, as expired ads drop out of an export."""

from datetime import timedelta

import polars as pl

from recrawl.settings import Settings
from recrawl.tables import TIME
from recrawl.transforms import tuning
from recrawl.transforms.history.pages import host_setting
from recrawl.transforms.schemas import GROUP


def ran_at(cycle: timedelta) -> pl.Expr:
    """Up to when a URL shows that its host's runs went on. After a gap, the run that is under way makes up for none."""
    return (pl.col("previous_visit_at") + cycle).clip(None, pl.col("visited_at"))


def complete_at(settings: Settings) -> pl.Expr:
    """For a `host` and its latest `ran_at`: up to when its runs were complete, if the user has said that they are."""
    until = host_setting(settings, "complete_until", TIME)
    return pl.when(until.is_not_null()).then(pl.col("ran_at").clip(None, until))


def dropped_at(cycle: timedelta) -> pl.Expr:
    """For a URL that complete runs lack, its `complete_at`. As with a 404, once is not enough: a run may break off."""
    return pl.when(pl.col("complete_at") - pl.col("last_fetched_at") > 1.5 * cycle).then("complete_at")


def find(sample: pl.DataFrame, groups: pl.DataFrame, hosts: pl.DataFrame) -> pl.DataFrame:
    """The hosts where that seems to happen and the user has not said so, each with about how many `pages` did.

    A crawler that follows plans leaves pages out too, but it visits them at uneven gaps.
    """
    col = pl.col
    gap = col("visited_at") - col("previous_visit_at")
    rows = sample.filter(col("active"), col("failure").is_null(), col("visits") > 1).select(
        *GROUP, "visited_at", gap=gap
    )
    usual = col("gap").median().over("host")
    rows = rows.with_columns(
        even=(col("gap") / usual).round() == 1,
        behind=col("visited_at").max().over("host") - col("visited_at") > tuning.STALE_CYCLES * usual,
        run=((col("visited_at").max().over("host") - col("visited_at")) / usual).round(),
    )
    rows = rows.filter(col("behind").any().over("host")).join(groups.select(*GROUP, "sampled"), on=GROUP)
    found = rows.group_by("host").agg(
        col("behind").sum(),
        col("even").filter(~col("behind")).mean(),
        # Those that were left out all at once were more likely left to a plan.
        at_once=col("run").filter("behind").unique_counts().max(),
        pages=(col("behind") / col("sampled")).sum().round().cast(pl.Int64),
        known=pl.len(),
    )
    many = (col("behind") >= tuning.MANY_PAGES) & (col("behind") > (1 - tuning.MOST) * col("known"))
    found = found.filter(many, col("even") > tuning.NEARLY, 2 * col("at_once") <= col("behind"))
    return found.join(hosts.drop_nulls("complete_at"), on="host", how="anti").select("host", "pages").sort("host")
