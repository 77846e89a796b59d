"""How far each host's ETag and Last-Modified can be trusted, and what its answers weigh."""

import polars as pl

from recrawl.transforms import tuning
from recrawl.transforms.history.state import among
from recrawl.transforms.schemas import VISITS

_outcome = pl.col("outcome")
_ASKED = (_outcome == "unchanged") & pl.col("validated") & pl.col("conditional").fill_null(True)
_CASES = {
    "not_modified": _outcome == "not_modified",
    "resent": _ASKED,
    "resent_for_sure": _ASKED & pl.col("conditional"),
    "resent_with_new_etag": _ASKED & pl.col("etag_moved"),
    "validated": _outcome.is_in(VISITS) & pl.col("validated"),
    "compared": _outcome.is_in(["changed", "unchanged"]),
    **{
        f"{validator}_{case}": (_outcome == outcome) & (pl.col(f"{validator}_moved") == moved)
        for validator in ("etag", "last_modified")
        for case, outcome, moved in (
            ("missed", "changed", False),
            ("caught", "changed", True),
            ("churned", "unchanged", True),
            ("held", "unchanged", False),
        )
    },
}
_ANSWERS = {"not_modified": _outcome == "not_modified", "failure": ~_outcome.is_in([*VISITS, "skipped"])}


def judge(activity: pl.DataFrame) -> pl.DataFrame:
    """A row per host: its verdict, which validators to send, how often they work, and the sizes of empty answers."""
    days_ago = (pl.col("day").max() - pl.col("day")).dt.total_days()
    # Whole numbers, so that the sums do not depend on the order of the rows.
    weight = (1024 * 0.5 ** (days_ago / tuning.VALIDATOR_HALF_LIFE_DAYS)).cast(pl.Int64)
    cases = activity.with_columns(weight=weight).select(
        "host",
        *((pl.col("weight") * pl.col("fetches") * case).alias(name) for name, case in _CASES.items()),
        *(
            (pl.col("weight") * pl.col(measure) * case).alias(f"{name}_{measure}")
            for name, case in _ANSWERS.items()
            for measure in ("bytes", "sized")
        ),
    )
    hosts = cases.group_by("host").sum().with_columns(pl.exclude("host") / 1024)
    hosts = hosts.with_columns(*_faults("etag"), *_faults("last_modified"))

    col = pl.col
    # If-None-Match overrides If-Modified-Since, so an unstable ETag is left out where the date can do better.
    date_is_better = (
        col("etag_unstable") & (col("last_modified_held") > col("last_modified_churned")) & ~col("last_modified_wrong")
    )
    resent = col("resent") - date_is_better * col("resent_with_new_etag")
    usual = (col("not_modified").sum() + 1) / (col("not_modified").sum() + resent.sum() + 2)
    verdict = (
        pl.when(col("etag_wrong") | col("last_modified_wrong") & (col("etag_caught") == 0))
        .then(pl.lit("wrong"))
        .when(col("not_modified") > col("resent"))
        .then(pl.lit("honoured"))
        .when(col("etag_unstable") | col("last_modified_unstable") & (col("etag_held") == 0))
        .then(pl.lit("unstable"))
        .when(col("resent_for_sure") >= tuning.ENOUGH_CASES)
        .then(pl.lit("ignored"))
        .when((col("validated") == 0) & (col("compared") > 0))
        .then(pl.lit("absent"))
        .otherwise(pl.lit("untested"))
    )
    return hosts.select(
        "host",
        *(_mean_size(name).alias(f"{name}_bytes") for name in _ANSWERS),
        validators=verdict,
        trusts_etag=~col("etag_wrong") & ~date_is_better,
        trusts_last_modified=~col("last_modified_wrong"),
        honour_rate=(col("not_modified") + usual) / (col("not_modified") + resent + 1),
    )


def without_false_304s(
    urls: pl.DataFrame, versions: pl.DataFrame, hosts: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The URLs and versions, less the 304s of hosts whose validators are known to hide changes."""
    misleading = hosts.filter(validators="wrong")["host"]
    if misleading.is_empty():
        return urls, versions
    misled = among(urls.filter(pl.col("host").is_in(misleading.implode()))["key"])
    versions = versions.with_columns(last_at=pl.coalesce(pl.when(misled).then("downloaded_at"), "last_at"))
    confirmed = versions.filter(misled).group_by("key").agg(visited_at=pl.col("last_at").max())
    return urls.update(confirmed, on="key", maintain_order="left"), versions


def _faults(validator: str) -> list[pl.Expr]:
    missed, caught, churned, held = (pl.col(f"{validator}_{case}") for case in ("missed", "caught", "churned", "held"))
    return [
        ((missed >= tuning.ENOUGH_CASES) & (missed > tuning.TOLERATED_MISSES * (missed + caught))).alias(
            f"{validator}_wrong"
        ),
        ((churned >= tuning.ENOUGH_CASES) & (churned > held + pl.col("not_modified"))).alias(f"{validator}_unstable"),
    ]


def _mean_size(answer: str) -> pl.Expr:
    total, count = pl.col(f"{answer}_bytes"), pl.col(f"{answer}_sized")
    return pl.coalesce(
        (total / count).fill_nan(None), (total.sum() / count.sum()).fill_nan(None), tuning.USUAL_EMPTY_BYTES
    )
