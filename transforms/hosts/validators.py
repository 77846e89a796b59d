"""How far each host's ETag and Last-Modified can be trusted, and what its answers weigh."""

from datetime import date
from functools import partial
from typing import cast

import polars as pl

from recrawl.tables import looked_up
from recrawl.transforms import tuning
from recrawl.transforms.history.state import among
from recrawl.transforms.hosts.activity import Activity
from recrawl.transforms.schemas import HINT, RULINGS, VISITS

_outcome = pl.col("outcome")
_ASKED = (_outcome == "unchanged") & pl.col("validated") & pl.col("conditional").fill_null(True)
_HINTED = (_outcome == "changed") & ~pl.col("hashed")  # a validator cannot vouch for itself
_CASES = {
    "not_modified": _outcome == "not_modified",
    "resent": _ASKED,
    "resent_for_sure": _ASKED & pl.col("conditional"),
    "resent_with_new_etag": _ASKED & pl.col("etag_moved"),
    "refused": (_outcome == "unchanged") & pl.col("conditional") & ~pl.col("etag_moved"),
    "validated": _outcome.is_in(VISITS) & pl.col("validated"),
    "compared": _outcome.is_in(["changed", "unchanged"]),
    **{
        f"{validator}_{case}": (_outcome == outcome) & (pl.col(f"{validator}_moved") == moved) & ~_HINTED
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


def behaviour(activity: Activity) -> pl.DataFrame:
    """A row per host: its verdict, which validators to send, how often they work, and the sizes of empty answers."""
    hosts = activity.map(partial(_cases, cast(date | None, activity.days["day"].max())))
    hosts = hosts.with_columns(*_faults("etag"), *_faults("last_modified"))

    col = pl.col
    # If-None-Match overrides If-Modified-Since, so an unstable ETag is left out where the date can do better.
    date_is_better = (
        col("etag_unstable") & (col("last_modified_held") > col("last_modified_churned")) & ~col("last_modified_wrong")
    )
    resent = col("resent") - date_is_better * col("resent_with_new_etag")
    usual = (col("not_modified").sum() + 1) / (col("not_modified").sum() + resent.sum() + 2)
    missed, caught, churned, held = (col(f"last_modified_{case}") for case in ("missed", "caught", "churned", "held"))
    shows_changes, held = (caught + 1) / (caught + missed + 1), held + col("not_modified")
    shows_only_changes = held / (held + 1) * (caught + 1) / (caught + churned + 1)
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
        date_trust=(shows_changes * shows_only_changes).round(6),
        refuses_etag=col("refused") > col("not_modified") + tuning.ENOUGH_CASES,
        honour_rate=(col("not_modified") + usual) / (col("not_modified") + resent + 1),
    )


def _cases(newest: date | None, activity: pl.DataFrame) -> pl.DataFrame:
    days_ago = (pl.lit(newest, pl.Date) - pl.col("day")).dt.total_days()
    # Whole numbers, so that the sums do not depend on the order of the rows.
    weight = (1024 * 0.5 ** (days_ago / tuning.HALF_LIFE_DAYS)).cast(pl.Int64)
    cases = activity.with_columns(weight=weight).select(
        "host",
        *((pl.col("weight") * pl.col("fetches") * case).alias(name) for name, case in _CASES.items()),
        *(
            (pl.col("weight") * pl.col(measure) * case).alias(f"{name}_{measure}")
            for name, case in _ANSWERS.items()
            for measure in ("bytes", "sized")
        ),
    )
    return cases.group_by("host").sum().with_columns(pl.exclude("host") / 1024)


def rulings(activity: pl.DataFrame) -> pl.DataFrame:
    """RULINGS. Evidence must be two-sided: a hint counts only on a host where it could have said "unchanged" too."""
    col = pl.col
    if activity["hint"].null_count() == activity.height:
        return RULINGS.to_frame()
    confirmed = _outcome == "not_modified"
    cases = {
        **{f"{name}_{moved}": col(f"{name}_moved") == moved for name in ("etag", "last_modified") for moved in (0, 1)},
        "confirmed": confirmed,
        "bare": confirmed & ~col("validated"),
        "resent": (_outcome == "unchanged") & col("conditional"),
    }
    hosts = activity.group_by("host").agg((col("fetches") * case).sum().alias(name) for name, case in cases.items())

    def unsteady(name: str, held: pl.Expr) -> pl.Expr:
        return col(f"{name}_1") >= tuning.UNSTEADY_MOVES * (held + 1)

    etag_held = col("etag_0") + col("confirmed")
    ruled = {
        "etag": (unsteady("etag", etag_held), pl.when(col("last_modified_0") > 0).then(False)),
        "date": (unsteady("last_modified", etag_held + col("last_modified_0")), pl.lit(None, pl.Boolean)),
        "status": (col("bare") > col("resent"), pl.lit(True)),
    }
    return pl.concat(
        hosts.filter(applies).select("host", hint=pl.lit(hint, HINT), changed=changed)
        for hint, (applies, changed) in ruled.items()
    ).filter(col("host").is_in(activity.drop_nulls("hint")["host"].implode()))


def with_date_trust(urls: pl.DataFrame, hosts: pl.DataFrame) -> pl.DataFrame:
    """Add how far the Last-Modified of each URL's host has moved with its changes, and only with them."""
    trusted = hosts.filter(pl.col("date_trust") > 0).select("host", "date_trust")
    return looked_up(urls, trusted, "host")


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
        ((missed >= tuning.ENOUGH_CASES) & (missed > tuning.NOTABLE * (missed + caught))).alias(f"{validator}_wrong"),
        ((churned >= tuning.ENOUGH_CASES) & (churned > held + pl.col("not_modified"))).alias(f"{validator}_unstable"),
    ]


def _mean_size(answer: str) -> pl.Expr:
    total, count = pl.col(f"{answer}_bytes"), pl.col(f"{answer}_sized")
    return pl.coalesce(
        (total / count).fill_nan(None), (total.sum() / count.sum()).fill_nan(None), tuning.USUAL_EMPTY_BYTES
    )
