"""What the crawl got for its money, in sentences: against the planner, by tier, and in a pilot."""

import math
from typing import Any

import polars as pl

from recrawl.report import trends, words
from recrawl.report.outlook import WORTH_SAYING
from recrawl.report.snapshot import Snapshot
from recrawl.report.words import Column, Table, number, percent
from recrawl.transforms import tuning
from recrawl.transforms.service.freshness import SIGMAS
from recrawl.transforms.service.pilot import LONGEST_DAYS
from recrawl.words import counted

FEWEST_DAYS = 7  # of a pilot, since sites and schedules keep to the week
Row = dict[str, Any]


def interval(row: Row) -> str:
    return f"{percent(row['freshness_low'])} to {percent(row['freshness_high'])}"


def audits(week: Row) -> str:
    """How far the estimate has been checked."""
    if week["audits"] >= tuning.TELLING_AUDITS:
        return f"corrected by {counted(week['audits'], 'audit')}"
    return f"with too few audits to check it ({week['audits']:,} of {tuning.TELLING_AUDITS})"


def against_the_bill(snapshot: Snapshot) -> Row | None:
    """What a cycle of the log's last days cost and achieved, and what each way of crawling needs to do as well."""
    week, rounds, curves = snapshot.last_week, trends.last_rounds(snapshot), snapshot.curves
    if not (week and rounds and rounds[1] and curves) or snapshot.settings.pilot.control:
        return None
    (days, spent), (planner, fixed) = rounds, curves.last_week
    by_day = trends.freshness(snapshot).days["value"].to_numpy()
    fresh: float = week["freshness"] if days == 7 else round(float(by_day[-days:].mean()), 6)
    level = min(fresh, fixed.freshness[-1]) - tuning.AS_FRESH
    needs = {"planner_spend": planner.cost_of(level), "fixed_spend": fixed.cost_of(level)}
    return {"days": days, "spend": spent, "freshness": fresh, **needs}


def lead(snapshot: Snapshot) -> str | None:
    if snapshot.settings.pilot.control:
        return _of_the_pilot(snapshot)
    if not (week := snapshot.last_week) or not (bill := against_the_bill(snapshot)):
        return None
    spent, needed, fixed = bill["spend"], bill["planner_spend"], bill["fixed_spend"]
    span = "week" if bill["days"] == 7 else f"{bill['days']} days"
    # The week's margins serve for a longer time too.
    ends = {
        name: min(week[name] + bill["freshness"] - week["freshness"], 1) for name in ("freshness_low", "freshness_high")
    }
    said = (
        f"In its last {span}, the log's own fetches and polls cost {_amount(spent, snapshot)}"
        f" {words.per(snapshot.settings.cycle)}, for {percent(bill['freshness'])} freshness ({interval(ends)})."
    )
    if needed and spent > WORTH_SAYING * needed:
        saving = f"which saves {1 - needed / spent:.0%}"
        return f"{said} The planner needs about {_amount(words.rough(needed), snapshot)} to do as well, {saving}."
    said += " The planner needs no less to do as well"
    dearer = fixed and fixed > WORTH_SAYING * spent
    return (
        f"{said}, and a fixed interval needs about {_amount(words.rough(fixed), snapshot)}." if dearer else f"{said}."
    )


def _amount(spend: float, snapshot: Snapshot) -> str:
    money = words.money(spend, snapshot.unit, snapshot.settings.costs)
    return words.amount(spend, snapshot.unit) + (f" ({money})" if money else "")


def _of_the_pilot(snapshot: Snapshot) -> str | None:
    arms = {row["arm"]: row for row in snapshot.parts.scan("arms").collect().iter_rows(named=True)}
    if len(arms) < 2:
        return "The pilot has no page with a copy in one of its two groups yet." if snapshot.plan else None
    planned, control, days = arms["planned"], arms["control"], arms["planned"]["days"]
    if days < FEWEST_DAYS:
        return f"The pilot needs {counted(FEWEST_DAYS - days, 'more day')} before it can tell what the planner saved."
    if not (control["spend"] and planned["spend"] and control["freshness"] and planned["freshness"]):
        return f"The pilot cannot tell: one group has no fetch in the last {days} days. Keep both schedules running."
    ratio = (planned["spend"] / planned["urls"]) / (control["spend"] / control["urls"])
    margin = SIGMAS * ratio * math.hypot(*(each["spend_error"] / each["spend"] for each in (planned, control)))
    gain = 100 * (planned["freshness"] - control["freshness"])
    # The arms share the model's errors as far as their intervals are alike.
    shared = abs(_shared_margin(planned) - _shared_margin(control))
    doubt = 100 * math.hypot(SIGMAS * planned["own_error"], SIGMAS * control["own_error"], shared)
    cost = (
        f"saved {1 - ratio:.0%} of what the old schedule cost a page"
        if ratio < 1
        else f"cost {ratio - 1:.0%} more a page than the old schedule"
    )
    low, high = sorted(abs(1 - ratio) + side * margin for side in (-1, 1))
    fresher = f"{abs(gain):.1f} points {'fresher' if gain >= 0 else 'less fresh'}"
    said = (
        f"Over the pilot's last {days} days, the planner {cost} ({low:.0%} to {high:.0%}), and its copies were"
        f" {fresher} ({abs(gain) - doubt:.1f} to {abs(gain) + doubt:.1f})."
    )
    if low > 0 or abs(gain) > doubt:
        return said
    more = math.ceil(days * (margin / max(abs(1 - ratio), 1e-6)) ** 2) - days
    wait = (
        f"it needs about {counted(max(more, 1), 'more day')}" if days + more <= LONGEST_DAYS else "raise pilot.control"
    )
    return f"{said} Neither is beyond chance: {wait}."


def _shared_margin(arm: Row) -> float:
    margin = max(arm["freshness_high"] - arm["freshness"], arm["freshness"] - arm["freshness_low"])
    return math.sqrt(max(margin**2 - (SIGMAS * arm["own_error"]) ** 2, 0))


def tiers(snapshot: Snapshot) -> Table:
    rows = snapshot.levels.filter(scope="tier", period="week").sort("tier", nulls_last=True)
    unnamed = "no tier" if rows["tier"].count() else "all pages"
    columns = [Column("Tier", "tier"), Column("URLs", "urls", number, minor=True), *_FRESHNESS]
    delays = [Column("Median delay", "median_delay_hours", _hours), Column("9 in 10 within", "p90_delay_hours", _hours)]
    return Table(_with_intervals(rows.with_columns(pl.col("tier").fill_null(unnamed))), [*columns, *delays])


def arms(snapshot: Snapshot) -> Table:
    rows = (
        snapshot.parts.scan("arms")
        .drop_nulls("freshness")
        .with_columns(each=pl.col("spend") / pl.col("urls"))
        .collect()
    )
    spend = Column(f"{snapshot.unit.title()} a page", "each", lambda amount: words.bare(amount, snapshot.unit))
    return Table(_with_intervals(rows), [Column("Group", "arm"), Column("URLs", "urls", number), spend, *_FRESHNESS])


_FRESHNESS = [Column("Freshness", "freshness", percent), Column("90% interval", "interval", str, minor=True)]


def _with_intervals(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(interval=pl.Series(map(interval, rows.iter_rows(named=True)), dtype=pl.String))


def _hours(hours: float) -> str:
    return (
        f"{number(hours * 60)} min"
        if hours < 1
        else f"{number(hours)} h"
        if hours < 72
        else f"{number(hours / 24)} days"
    )
