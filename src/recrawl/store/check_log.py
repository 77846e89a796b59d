"""Keep what the checks of a crawl find, and read it back."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

import polars as pl

from recrawl.checks import Check
from recrawl.errors import CheckError, TransientError
from recrawl.secrets import without_secrets
from recrawl.store import damage
from recrawl.store.home import Change, Home
from recrawl.store.takedowns import Takedown
from recrawl.tables import CHECKS, TIME
from recrawl.transforms import tuning

MOST_KEPT = 1000  # of one check in one run
# Only a first try at a run finds these. A file that is still bad is found again.
_FOUND_ONCE = ("rejected_rows", "odd_file", "odd_source", "odd_fetch")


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
    change.manifest.ran_at = datetime.now(UTC)
    rows = kept.filter(col("as_of").ne_missing(as_of) | col("name").is_in(_FOUND_ONCE))
    _keep(change, kept, pl.concat([rows.with_columns(col("as_of").fill_null(as_of)), _rows(checks, as_of)]))


def latest(home: Home) -> tuple[datetime | None, pl.DataFrame]:
    """The time of the latest published plan, and the findings of its run and since, errors first."""
    damage.refuse([loss for loss in home.lost() if loss.part.table in ("checks", "plan_stats")])
    parts = home.parts
    as_of = parts.scan("plan_stats").select(pl.col("as_of").last()).collect().item()
    rows = parts.scan("checks").filter(pl.col("as_of").is_null() | (pl.col("as_of") == pl.lit(as_of, TIME)))
    found = pl.concat([_rows(_stopped(home) if as_of else [], None), rows.collect()])
    return as_of, found.sort("severity", maintain_order=True)


def _stopped(home: Home) -> list[Check]:
    """No run can find this, so it is found by whoever looks. A plan of today may be as of any time."""
    ran_at = home.manifest.ran_at or home.manifest.committed_at
    if datetime.now(UTC) - ran_at <= max(tuning.STALE_CYCLES * home.settings.cycle, tuning.STALE_AT_LEAST):
        return []
    message = f"no plan has been published since {ran_at:%F %R} UTC: start the runs again, or set a longer `cycle`"
    return [Check("stopped", message, severity="error")]


def enforce(home: Home) -> None:
    """Fail a run that has done its work, if the settings ask for that."""
    if home.settings.fail_on_error and (errors := latest(home)[1].filter(severity="error")).height:
        names = ", ".join(errors["name"].unique(maintain_order=True))
        raise CheckError(f"the plan is published, but checks failed ({names}): see `recrawl check`")


def as_checks(rows: pl.DataFrame) -> list[Check]:
    return [Check(*row) for row in rows.select(Check._fields).iter_rows()]


def _rows(checks: Sequence[Check], as_of: datetime | None) -> pl.DataFrame:
    return without_secrets(pl.DataFrame([{"as_of": as_of, **check._asdict()} for check in checks], schema=CHECKS))


def _keep(change: Change, before: pl.DataFrame, rows: pl.DataFrame) -> None:
    place = pl.col("severity").rank("ordinal").over("as_of", "name")
    rows = Takedown.of(change.parts).cleared(rows).unique(maintain_order=True).filter(place <= MOST_KEPT)
    if not rows.equals(before):
        change.replace("checks", rows)
