"""Run the checks of a crawl, keep what they find, and read it back."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import polars as pl

from recrawl.checks import Check
from recrawl.errors import CheckError, TransientError
from recrawl.home import losses
from recrawl.home.folder import Change, Home
from recrawl.home.parts import Parts
from recrawl.settings import Settings
from recrawl.steps import accounts
from recrawl.steps.clearing import Takedown
from recrawl.tables import CHECKS, TIME
from recrawl.transforms.cycle import Cycle
from recrawl.transforms.health.activity import Activity
from recrawl.transforms.pipeline import Fit
from recrawl.transforms.plan import alarms

MOST_KEPT = 1000  # of one check in one run
# Only a first try at a run finds these. A file that is still bad is found again.
_FOUND_ONCE = ("rejected_rows", "odd_file", "odd_source", "odd_fetch")


def of_the_crawl(fit: Fit, activity: Activity, parts: Parts, settings: Settings, cycle: Cycle) -> list[Check]:
    """The checks of a crawl that runs from a home, beside those that every plan makes."""
    newest = parts.scan("urls").select(pl.col("last_fetched_at").max()).collect().item()
    return [
        *alarms.about_the_logs(fit.followup, newest, cycle),
        *alarms.about_the_workers(fit.followup, fit.reporting, fit.health.hosts),
        *alarms.about_the_sources(fit.reads, settings, cycle),
        *alarms.about_the_changes(activity, fit.reporting, cycle),
        *accounts.overspending(parts, cycle, settings),
    ]


def note(change: Change, checks: Sequence[Check], mended: Sequence[str] = ()) -> None:
    """Keep what an ingest, a poll or a fetch found. A file that has been `mended` is no longer a bad one."""
    if not checks and not (mended and change.parts.of("checks")):
        return
    kept = change.parts.scan("checks").collect()
    over = pl.col("as_of").is_null() & (pl.col("name") == "bad_file") & pl.col("subject").is_in(list(mended))
    _keep(change, kept, pl.concat([kept.filter(~over.fill_null(False)), _rows(checks, None)]))


def tell(home: Home, checks: Sequence[Check]) -> None:
    """`note`, after work that is done and has shown its warnings, and so must not fail for a lock."""
    if checks:
        with suppress(TransientError), home.changing() as change:
            note(change, checks)


def conclude(change: Change, checks: Sequence[Check], as_of: datetime) -> None:
    """End a run with its plan's findings, in place of those of any earlier plan as of the same time."""
    col, kept = pl.col, change.parts.scan("checks").collect()
    rows = kept.filter(col("as_of").ne_missing(as_of) | col("name").is_in(_FOUND_ONCE))
    _keep(change, kept, pl.concat([rows.with_columns(col("as_of").fill_null(as_of)), _rows(checks, as_of)]))


def latest(home: Home) -> tuple[datetime | None, pl.DataFrame]:
    """The time of the latest published plan, and the findings of its run and since, errors first."""
    losses.refuse([loss for loss in home.lost() if loss.part.table in ("checks", "plan_stats")])
    parts = home.parts
    as_of = parts.scan("plan_stats").select(pl.col("as_of").last()).collect().item()
    rows = parts.scan("checks").filter(pl.col("as_of").is_null() | (pl.col("as_of") == pl.lit(as_of, TIME)))
    return as_of, rows.sort("severity", maintain_order=True).collect()


def enforce(home: Home) -> None:
    """Fail a run that has done its work, if the settings ask for that."""
    if home.settings.fail_on_error and (errors := latest(home)[1].filter(severity="error")).height:
        names = ", ".join(errors["name"].unique(maintain_order=True))
        raise CheckError(f"the plan is published, but checks failed ({names}): see `recrawl check`")


def as_checks(rows: pl.DataFrame) -> list[Check]:
    return [Check(*row) for row in rows.select(Check._fields).iter_rows()]


def _rows(checks: Sequence[Check], as_of: datetime | None) -> pl.DataFrame:
    return pl.DataFrame([{"as_of": as_of, **check._asdict()} for check in checks], schema=CHECKS)


def _keep(change: Change, before: pl.DataFrame, rows: pl.DataFrame) -> None:
    place = pl.col("severity").rank("ordinal").over("as_of", "name")
    rows = Takedown.of(change.parts).cleared(rows).unique(maintain_order=True).filter(place <= MOST_KEPT)
    if not rows.equals(before):
        change.replace("checks", rows)
