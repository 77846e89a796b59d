"""Pages that drop out of a log which otherwise has every page in every run, as expired ads drop out of an export."""

from datetime import timedelta

import polars as pl

from recrawl.settings import Settings
from recrawl.tables import TIME
from recrawl.transforms import tuning
from recrawl.transforms.history.pages import host_setting
from recrawl.transforms.schemas import DROPOUTS, GROUP

_READ = [*GROUP, "active", "failure", "visits", "visited_at", "previous_visit_at"]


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
    rows = sample[_READ].filter(col("active"), col("failure").is_null(), col("visits") > 1)
    rows = rows.with_columns(gap=col("visited_at") - col("previous_visit_at"))
    rows = rows.with_columns(
        usual=col("gap").median().over("host"), wait=col("visited_at").max().over("host") - col("visited_at")
    )
    rows = rows.select(
        *GROUP,
        even=(col("gap") / col("usual")).round() == 1,
        behind=col("wait") > tuning.STALE_CYCLES * col("usual"),
        run=(col("wait") / col("usual")).round(),
    )
    regular = rows.group_by("host").agg(col("behind").sum(), col("even").filter(~col("behind")).mean(), known=pl.len())
    many = (col("behind") >= tuning.MANY_PAGES) & (col("behind") > (1 - tuning.MOST) * col("known"))
    if (regular := regular.filter(many, col("even") > tuning.NEARLY)).is_empty():
        return DROPOUTS.to_frame()
    rows = rows.filter("behind").join(regular, on="host", how="semi").join(groups.select(*GROUP, "sampled"), on=GROUP)
    found = (
        rows.group_by("host")
        .agg(
            # Those that were left out all at once were more likely left to a plan.
            gradual=2 * col("run").unique_counts().max() <= pl.len(),
            pages=(1 / col("sampled")).sum().round().cast(pl.Int64),
        )
        .filter("gradual")
    )
    return found.join(hosts.drop_nulls("complete_at"), on="host", how="anti").select("host", "pages").sort("host")
