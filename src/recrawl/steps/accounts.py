"""The accounts of published plans: which of them bear on the next, what is still out, and what was spent."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import polars as pl

from recrawl.budget import Budget, Unit, describe
from recrawl.checks import Check
from recrawl.settings import Settings
from recrawl.store.home import Change, Home
from recrawl.store.parts import Part, Parts, write_part
from recrawl.tables import TIME, complete, schema_of
from recrawl.transforms import billing, tuning
from recrawl.transforms.cycle import Cycle
from recrawl.transforms.history import followup
from recrawl.transforms.history.arms import arm
from recrawl.transforms.history.urls import identify
from recrawl.transforms.plan.allowance import period_of
from recrawl.transforms.plan.table import Plan
from recrawl.transforms.schemas import ASKED, CHARGES, PLANNED

_UNREPORTED = schema_of({"planned_at": TIME, "not_before": TIME, "expected_cost": pl.Float64, "source": pl.String})


def enter(change: Change, made: Plan, cycle: Cycle, unheard: pl.Expr) -> None:
    """Put a plan's visits in the record, in place of any plan as of the same time."""
    rows = made.visits.with_columns(
        identify(made.visits["url"])["key"],
        planned_at=pl.lit(cycle.as_of),
        audited=pl.col("lane") == "audit",
        unheard=unheard,
    )
    lease = change.settings.lease
    due_at = followup.lease_end(lease) if lease else pl.lit(cycle.starts + tuning.NEARLY * cycle.length)
    part = write_part(change.root, "planned", complete(rows.with_columns(due_at=due_at), PLANNED))
    replaced = (each for each in change.parts.of("planned") if each.last_at == cycle.as_of)
    change.swap(replaced, [part.model_copy(update={"first_at": cycle.starts, "last_at": cycle.as_of})])


def newer_plan(parts: Parts, as_of: datetime) -> datetime | None:
    """The time of a published plan that is later. One that was dated ahead by mistake must not hold back the rest."""
    later = parts.scan("plan_stats").filter(pl.col("as_of").is_between(as_of, datetime.now(UTC), closed="right"))
    return max(later.collect()["as_of"], default=None)


def earlier_plans(parts: Parts, cycle: Cycle, lease: timedelta | None) -> list[Part]:
    """With a lease, each plan hands out work of its own. Without, a cycle's last plan stands for the others.

    One of this cycle counts only once the log has gone past it: until then, a new plan replaces it.
    """
    dated = {(part.last_at, part.first_at): part for part in parts.of("planned") if part.last_at and part.first_at}
    earlier = sorted(times for times in dated if times[0] < cycle.as_of)
    if lease:
        out = sum(as_of + lease + cycle.length > cycle.as_of for as_of, _ in earlier)
        return [dated[times] for times in earlier[-out - tuning.PLANS_FOLLOWED :]]
    last = {Cycle(start, cycle.length).number: (as_of, start) for as_of, start in earlier}
    logged = parts.newest_fetch_at(cycle.as_of)
    begun = (each for number, each in last.items() if number < cycle.number or (logged and each[0] < logged))
    return [dated[times] for times in begun][-tuning.PLANS_FOLLOWED :]


def in_mid_cycle(cycle: Cycle, parts: Parts) -> Cycle:
    """The cycle began with the plan in force or, if there is none, at its place on the clock."""
    starts = (part.first_at for part in parts.of("planned") if part.first_at)
    in_force = [start for start in starts if start <= cycle.as_of < start + cycle.length]
    return replace(cycle, resumes=max(in_force, default=datetime.fromtimestamp(0, UTC) + cycle.number * cycle.length))


def unreported(home: Home, known: Change, cycle: Cycle, since: datetime) -> pl.DataFrame:
    """The visits of the earlier plans since a time that no fetch or read has answered, as the view `plans` tells."""
    sql = """
        SELECT as_of AS planned_at, not_before, expected_cost, if(lane = 'source', url, NULL) AS source
        FROM recrawl_fates(?, ?, ?::UBIGINT, ?::UBIGINT) WHERE fate <> 'reported'
    """
    plans = [part for part in known.parts.of("planned") if part.last_at and since <= part.last_at < cycle.as_of]
    if not plans:
        return _UNREPORTED.to_frame()
    answers = known.parts.of("plan_stats", "fetches", "dropped", "written_off", "reads")
    from recrawl.store import views  # here, since most plans do without DuckDB

    with views.connected(home, known.manifest.model_copy(update={"parts": [*plans, *answers]})) as db:
        rows: list[pl.DataFrame] = [
            db.sql(sql, params=[since, cycle.as_of, *keys]).pl() for keys in known.manifest.shard_keys
        ]
    return pl.concat(rows).cast(_UNREPORTED)


def leased(home: Home, known: Change, cycle: Cycle, lease: timedelta | None) -> pl.DataFrame:
    """Those of the unreported visits that are leased out."""
    if not lease:
        return _UNREPORTED.to_frame()
    return unreported(home, known, cycle, cycle.as_of - lease - cycle.length).filter(
        followup.lease_end(lease) > cycle.now
    )


def owed(home: Home, known: Change, cycle: Cycle, budget: Budget) -> float:
    """What the ledger lacks of the period's bill, less what it has that is not the budget's.

    A planned visit counts until it is reported, however late that is.
    """
    settings, time = known.settings, pl.col("as_of")
    if not budget.period:
        return 0.0
    start, _ = period_of(cycle.as_of, budget.period, settings.first_day)
    plans = known.parts.scan("plan_stats").filter(time >= start, time < cycle.now).collect()
    plans = plans.unique("as_of", keep="last").sort("as_of")
    if not settings.lease:
        # A plan replaces one of its own cycle that is not yet due. This one does so unless the log shows it under way.
        logged = known.parts.newest_fetch_at(cycle.as_of) or start - cycle.length
        following = time.shift(-1).fill_null(pl.when(time >= logged).then(cycle.now))
        length = cycle.length // timedelta(microseconds=1)
        same_cycle = time.dt.epoch("us") // length == following.dt.epoch("us") // length
        plans = plans.filter(~(same_cycle & (following - time < tuning.NEARLY * cycle.length)).fill_null(False))
    counted = pl.col("planned_at").is_in(plans.filter(budget_unit=budget.unit)["as_of"].implode())
    waiting = float(unreported(home, known, cycle, start).filter(counted)["expected_cost"].sum())
    return waiting - unbudgeted(start, cycle, known.parts, budget.unit, settings)


def reads_asked(parts: Parts, cycle: Cycle) -> pl.LazyFrame:
    """ASKED."""
    return parts.scan("planned").filter(pl.col("due_at") <= cycle.now, lane="source").select(ASKED.names())


def without_leased(sources: pl.DataFrame, leased: pl.DataFrame) -> pl.DataFrame:
    out = pl.col("url").is_in(leased["source"].drop_nulls().implode())
    return sources.with_columns(waits=pl.coalesce("waits", pl.when(out).then(pl.lit("an earlier read is in flight"))))


def spent_since(start: datetime, cycle: Cycle, parts: Parts, unit: Unit, settings: Settings) -> float:
    """What the fetches since a time took of the budget."""
    bill = billing.bill(unit, parts.page_bytes())
    total = _charges(start, cycle.as_of, parts, unit, settings).select(bill).collect().item()
    return float(total) - unbudgeted(start, cycle, parts, unit, settings)


def unbudgeted(start: datetime, cycle: Cycle, parts: Parts, unit: Unit, settings: Settings) -> float:
    """What the old schedule has spent on a pilot's control group. The visits that plans sent there are theirs."""
    if not settings.pilot.control:
        return 0.0
    in_control, bill = arm(settings.pilot.control) == "control", billing.bill(unit, parts.page_bytes())
    theirs = _charges(start, cycle.as_of, parts, unit, settings).filter(in_control).select(bill)
    visits = parts.scan("planned", since=start).filter(in_control, pl.col("planned_at") < cycle.as_of)
    return max(float(theirs.collect().item() - visits.select(pl.sum("expected_cost")).collect().item()), 0)


def by_arm(span: tuple[datetime, datetime], parts: Parts, unit: Unit, settings: Settings) -> pl.DataFrame:
    """Each arm's `spend` over whole days, and the sum of the `squares` of its pages'. Only the plans need the polls."""
    col, (start, end) = pl.col, span
    charges = _charges(start, end - timedelta(microseconds=1), parts, unit, settings).drop_nulls("key")
    pages = charges.group_by("key").agg(billing.bill(unit, parts.page_bytes()).cast(pl.Float64))
    sums = pages.group_by(arm(settings.pilot.control)).agg(spend=col(unit).sum(), squares=(col(unit) ** 2).sum())
    days = parts.scan("ledger").filter(col("day").is_between(start.date(), end.date(), "left"), spent_on="reads")
    polls = days.select(arm=pl.lit("planned"), spend=col(unit).sum().cast(pl.Float64), squares=0.0)
    return pl.concat([sums, polls]).group_by("arm").sum().collect()


def _charges(start: datetime, end: datetime, parts: Parts, unit: Unit, settings: Settings) -> pl.LazyFrame:
    """The ledger counts whole days and hosts, so this takes the same CHARGES from the rows."""
    read = parts.scan if unit == "credits" else parts.as_stored  # only a price needs the URL
    fetches = read("fetches", since=start).join(parts.scan("repeats", since=start), on="row_id", how="anti")
    lost = parts.scan("written_off", since=start).filter("owed", spent_on="fetches")
    made = (rows.filter(pl.col("fetched_at") <= end) for rows in (billing.charged(fetches, settings), lost))
    return pl.concat(rows.select("key", *CHARGES).cast(CHARGES) for rows in made)


def overspending(parts: Parts, cycle: Cycle, settings: Settings) -> Iterator[Check]:
    """The bill since the last plan against its budget, with those of any plans that were still being carried out."""
    col = pl.col
    plans = parts.scan("plan_stats").filter(col("as_of") < cycle.now).sort("as_of", maintain_order=True)
    overlap = max(settings.lease or timedelta(0), tuning.NEARLY * cycle.length)
    plans = plans.filter(col("as_of") > col("as_of").max() - overlap).unique("as_of", keep="last", maintain_order=True)
    last = plans.collect()
    if last["budget_unit"].n_unique() != 1:
        return
    start, unit = last["as_of"][0], last["budget_unit"][0]
    allowed = max(float(last["budget"].sum()), last["budget"][-1] * ((cycle.as_of - start) // cycle.length))
    spent = spent_since(start, cycle, parts, unit, settings)
    visit = float(last["expected_spend"].sum()) / max(float(last["visits"].sum()), 1)
    if spent > max(tuning.OVERSPENT * allowed, allowed + tuning.ENOUGH * visit):
        message = (
            f"the fetches since {start:%F %R} UTC cost {describe(spent, unit)}, on a budget of"
            f" {describe(allowed, unit)}: look for retries, a second fetcher or a change of prices"
        )
        yield Check("overspent", message, severity="error" if spent >= tuning.FAR_OVER * allowed else "warning")
