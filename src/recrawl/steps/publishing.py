"""Write a plan where fetchers find it, and note it in the record."""

import io
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import polars as pl

from recrawl.errors import RecrawlError
from recrawl.home.folder import Change, Home
from recrawl.home.parts import write_part
from recrawl.steps import upkeep
from recrawl.steps.summary import Summary
from recrawl.storage.places import Place, locate, write_whole
from recrawl.tables import PLAN_STATS
from recrawl.transforms.cycle import Cycle
from recrawl.transforms.plan.table import Plan

SCHEMA_VERSION = "1"


def publish(
    home: Home, change: Change, made: Plan, summary: Summary, cycle: Cycle, policy: str, out: Place | None
) -> Summary:
    """With `out`, the plan is a what-if, and only that file is written."""
    metadata = {
        "schema_version": SCHEMA_VERSION,
        "plan_id": made.plan_id,
        "as_of": cycle.as_of.isoformat(),
        "budget": f"{summary.budget.amount:.15g}",
        "budget_unit": summary.budget.unit,
        "expected_spend": f"{made.expected_spend:.15g}",
        "already_spent": f"{made.polling + summary.spent:.15g}",
        "policy": policy,
    }
    change.manifest.last_plan = metadata
    file = io.BytesIO()
    made.visits.write_parquet(file, compression="snappy", metadata=metadata)
    write = partial(Path.write_bytes, data=file.getvalue())
    if out is not None:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_whole(out, write)
        return replace(summary, path=f"{out} (a what-if: not published)")

    history = change.parts.scan("plan_stats").collect()
    # A plan that was dated ahead by mistake must not hold back all that follow.
    newer = history["as_of"].filter((history["as_of"] > cycle.as_of) & (history["as_of"] <= datetime.now(UTC)))
    dated = home.plans / f"{made.plan_id}.parquet"
    home.confirm_lock()
    write_whole(dated, write)
    if not newer.is_empty():
        note = f"a plan as of {newer.sort()[-1]:%F %R} UTC is newer, and stays in {home.latest_plan}"
        return replace(summary, path=str(dated), warnings=[*summary.warnings, note])

    _note(change, made, cycle)
    row = {
        **vars(summary),
        "budget": summary.budget.amount,
        "budget_unit": summary.budget.unit,
        "visits": summary.visits,
    }
    row_frame = pl.DataFrame([{name: row[name] for name in PLAN_STATS}], schema=PLAN_STATS)
    change.replace("plan_stats", pl.concat([history.filter(pl.col("plan_id") != made.plan_id), row_frame]))
    change.replace("plan", made.visits)
    if destination := home.settings.storage.publish_to:
        _copy(write, locate(destination, home.root), [dated.name, home.latest_plan.name])
    write_whole(home.latest_plan, write)
    upkeep.expire_plans(home, change, min(cycle.as_of, datetime.now(UTC)))
    return replace(summary, path=str(home.latest_plan))


def _note(change: Change, made: Plan, cycle: Cycle) -> None:
    """Keep what later plans need of this one, in place of any earlier plan of its cycle."""
    rows = made.chosen.select(
        "key", planned_at=pl.lit(cycle.as_of), audited=pl.col("claim") == "audit", p_changed="p_changed"
    )
    part = write_part(change.root, "planned", rows)
    superseded = (
        each
        for each in change.parts.of("planned")
        if each.first_at and Cycle(each.first_at, cycle.length).number == cycle.number
    )
    change.swap(superseded, [part.model_copy(update={"first_at": cycle.starts, "last_at": cycle.as_of})])


def _copy(write: Callable[[Path], object], destination: Place, names: list[str]) -> None:
    try:
        destination.mkdir(parents=True, exist_ok=True)
        for name in names:
            write_whole(destination / name, write)
    except RecrawlError as error:
        raise type(error)(f"cannot publish to {destination}: {error}") from None
