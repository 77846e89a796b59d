"""What became of earlier plans: whether their visits were reported, and whether their audits went as predicted."""

import polars as pl

from recrawl.tables import TIME
from recrawl.transforms import tuning
from recrawl.transforms.schemas import FOLLOWUP


def follow_up(planned: pl.DataFrame, urls: pl.DataFrame, versions: pl.DataFrame) -> pl.DataFrame:
    """One shard's share of each earlier plan."""
    if planned.is_empty():
        return FOLLOWUP.to_frame()
    col = pl.col
    rows = planned.join(urls.select("key", "last_fetched_at"), on="key", how="left")
    counts = rows.group_by("planned_at").agg(
        planned=pl.len(), reported=(col("last_fetched_at") >= col("planned_at")).sum()
    )
    # The first visit after a plan either lies in a version that was under way, or opens a new one.
    first = planned.filter("audited").join(versions, on="key").filter(col("last_at") >= col("planned_at"))
    first = first.filter(col("first_at") == col("first_at").min().over("key", "planned_at"))
    judged = first.with_columns(found=pl.when(col("first_at") < col("planned_at")).then(False).otherwise("changed"))
    audits = (
        judged.drop_nulls("found")
        .group_by("planned_at")
        .agg(
            audits=pl.len(),
            predicted=col("p_changed").sum(),
            variance=(col("p_changed") * (1 - col("p_changed"))).sum(),
            observed=col("found").sum(),
        )
    )
    return counts.join(audits, on="planned_at", how="left").cast(FOLLOWUP).fill_null(0)


def add_up(shares: pl.DataFrame) -> pl.DataFrame:
    return shares.group_by("planned_at").sum().sort("planned_at")


def logs_are_late(followup: pl.DataFrame) -> bool:
    """Nothing of the last plan has been reported, so silence says nothing about any one URL."""
    return not followup.is_empty() and followup.sort("planned_at")["reported"][-1] == 0


def with_unreported(urls: pl.DataFrame, planned: pl.DataFrame, followup: pl.DataFrame) -> pl.DataFrame:
    """Add how many plans since its last fetch asked for each URL in vain, and the last of them."""
    if planned.is_empty() or logs_are_late(followup):
        return urls.with_columns(unreported=pl.lit(0, pl.UInt32), planned_at=pl.lit(None, TIME))
    carried_out = followup.filter(pl.col("reported") > 0)["planned_at"]
    rows = planned.filter(pl.col("planned_at").is_in(carried_out.implode()))
    rows = rows.join(urls.select("key", "last_fetched_at"), on="key")
    rows = rows.filter((pl.col("last_fetched_at") < pl.col("planned_at")).fill_null(True))
    counts = rows.group_by("key").agg(pl.col("planned_at").max(), unreported=pl.len())
    return urls.join(counts, on="key", how="left", maintain_order="left").with_columns(
        pl.col("unreported").fill_null(0)
    )


def audit_warning(followup: pl.DataFrame) -> str | None:
    """Speak up only when the gap is beyond chance and large enough to matter."""
    audits, predicted, variance, observed = followup.select("audits", "predicted", "variance", "observed").sum().row(0)
    chance = tuning.AUDIT_SIGMAS * variance**0.5
    if abs(observed - predicted) <= max(chance, tuning.AUDIT_SHARE * audits, tuning.AUDIT_CHANGES):
        return None
    return (
        f"the model is off: {audits:,} recent audit visits found {observed:,} changes where {predicted:,.0f} were"
        " predicted. Look for a new extractor, a redesigned site or validators that hide changes"
    )
