"""The report: one HTML file that needs no script and no network."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from markupsafe import Markup

from recrawl.budget import Unit, describe
from recrawl.checks import abridged
from recrawl.report import breakdowns, charts, news, service, trends, words
from recrawl.report.advice import advise
from recrawl.report.markup import destination, write_page
from recrawl.report.outlook import Outlook, outlook
from recrawl.report.snapshot import Snapshot
from recrawl.report.trends import Trend
from recrawl.runner import Runner
from recrawl.storage.places import Place
from recrawl.store import check_log
from recrawl.store.home import Home
from recrawl.transforms.history.followup import audit_warning
from recrawl.transforms.tuning import SICK_BELOW

FINDINGS = {
    "changes": ("a change", charts.BLUE),
    "not_modified": ("nothing: a 304", charts.PALE),
    "downloaded_again": ("nothing: the same page again", charts.GREY),
    "unjudged": ("no copy to compare with", charts.GREEN),
    "failed": ("an error, or no page", charts.AMBER),
}
CURVES = {"recrawl": charts.BLUE, "fixed interval": charts.GREY}
# A smaller change, in a share or in a cost, is no trend.
STEADY_SHARE, STEADY_COST = 0.01, 0.03
MOST_CHECKS = 5


@dataclass(frozen=True)
class Figure:
    """One of the three that lead the report."""

    title: str
    value: str
    remark: str
    change: str = ""
    better: bool | None = None
    chart: Markup | None = None


def write_report(home: Home, out: Place | None = None, runner: Runner | None = None) -> Place:
    """Write the report of the home's log and its last plan or what-if, and return its path."""
    return write_snapshot(Snapshot.of(home, runner), out)


def write_snapshot(snapshot: Snapshot, out: Place | None) -> Place:
    home = snapshot.home
    path = destination(home, out, "report.html")
    marts, days = snapshot.marts, snapshot.marts.days
    crawled = bool(days["fetches"].sum())
    unit: Unit = snapshot.unit if days[snapshot.unit].sum() else "requests"
    waste = ((marts.waste_by_host, "host", "Site"), (marts.waste_by_page_type, "page_type", "Page type"))
    return write_page(
        path,
        "report.html",
        name=home.root.name,
        snapshot=snapshot,
        days=days,
        crawled=crawled,
        bill=_bill(snapshot, unit),
        figures=_figures(snapshot, unit) if crawled else [],
        findings=[charts.stacked_days(days, FINDINGS, width) for width in (charts.WIDE, charts.WIDTH) if crawled],
        # The audits have a notice of their own, which also follows a what-if.
        checks=[each for each in abridged(check_log.as_checks(check_log.latest(home)[1])) if each.name != "audits"],
        most_checks=MOST_CHECKS,
        latest=news.latest(snapshot),
        ignored=news.ignored(snapshot),
        advice=advise(snapshot),
        waste=[
            breakdowns.waste(groups, by, title, unit, snapshot.has_sizes)
            for groups, by, title in waste
            if groups.height
        ],
        **(_of_the_plan(snapshot) if snapshot.plan else {}),
    )


def _bill(snapshot: Snapshot, unit: Unit) -> str:
    def amount(spend: pl.DataFrame) -> str:
        total = float(spend[unit].sum())
        money = words.money(total, unit, snapshot.settings.costs)
        return describe(total, unit) + (f" ({money})" if money else "")

    reads = snapshot.marts.spend.filter(spent_on="reads")
    return amount(snapshot.marts.spend) + (
        f", of which {amount(reads)} went on polling sources" if reads.height else ""
    )


def _figures(snapshot: Snapshot, unit: Unit) -> list[Figure]:
    cost, idle, failed, freshness = trends.leading(snapshot, unit)
    week = snapshot.last_week
    price = cost.now and words.money(1000 * cost.now, unit, snapshot.settings.costs)
    return [
        _figure(
            "Cost per detected change",
            cost,
            f"{price} per 1,000 changes" if price else "counting failures, and the reads of sources",
            unknown="no change was detected",
            unit=unit,
        ),
        _figure(
            "Fetches that found nothing",
            idle,
            f"another {words.percent(failed.now or 0)} showed no page",
            unknown="no fetch could be compared with an earlier one",
        ),
        _figure(
            "Estimated freshness",
            freshness,
            f"of the time, a copy matched its page. Likely {service.interval(week)}, {service.audits(week)}"
            if week
            else "",
            unknown="known at the first plan that has copies to judge",
            higher_is_better=True,
        ),
    ]


def _figure(
    title: str,
    trend: Trend,
    remark: str,
    *,
    unknown: str,
    unit: Unit | None = None,
    higher_is_better: bool = False,
) -> Figure:
    """With no unit, the figure is a share."""
    is_share = unit is None
    chart = charts.trend(trend.days, unit) if trend.days.height > 1 else None
    if trend.now is None:
        return Figure(title, words.NOTHING, unknown, chart=chart)
    value = words.amount(trend.now, unit) if unit else words.percent(trend.now)
    if not trend.before:
        return Figure(title, value, remark, chart=chart)
    step = trend.now - trend.before if is_share else trend.now / trend.before - 1
    if abs(step) < (STEADY_SHARE if is_share else STEADY_COST):
        return Figure(title, value, remark, "● steady on the week before", chart=chart)
    size = f"{100 * abs(step):.1f} points" if is_share else f"{abs(step):.0%}"
    change = f"{'▲' if step > 0 else '▼'} {size} on the week before"
    return Figure(title, value, remark, change, (step > 0) == higher_is_better, chart)


def _of_the_plan(snapshot: Snapshot) -> dict[str, Any]:
    col, ahead = pl.col, outlook(snapshot)
    paces, ratios = breakdowns.distributions(snapshot)
    followup = snapshot.parts.scan("followup").collect()
    # A plan that has not been carried out has no audits to show.
    audited = (
        followup.filter(col("audits") > 0).group_by(day=col("planned_at").dt.date()).agg(pl.exclude("planned_at").sum())
    )
    chance = 2 * col("variance").sqrt()
    audited = audited.sort("day").with_columns(low=(col("predicted") - chance).clip(0), high=col("predicted") + chance)
    return {
        "outlook": ahead,
        "lead": service.lead(snapshot),
        "tiers": service.tiers(snapshot),
        "arms": service.arms(snapshot),
        "savings": breakdowns.savings(snapshot.savings, snapshot.unit),
        "curves": _curves(ahead) if ahead else [],
        "plan_shares": breakdowns.plan_shares(snapshot),
        "paces": charts.histogram(paces, "mean time between changes") if paces["pages"].sum() else None,
        "ratios": charts.histogram(ratios, "304s in ten visits") if ratios["pages"][1:].sum() else None,
        "validators": breakdowns.validators(snapshot),
        "sources": breakdowns.sources(snapshot),
        "health": breakdowns.health(snapshot),
        "unwell": snapshot.hosts.filter(col("health") < SICK_BELOW).height,
        "capped": snapshot.hosts["cap"].count(),
        "audited": audited,
        "audits": charts.audits(audited) if audited.height else None,
        "audit_warning": audit_warning(followup),
    }


def _curves(ahead: Outlook) -> list[Markup]:
    """Freshness and changes, from a fifth of today's budget to where more would buy nothing."""
    today, most = ahead.budget.amount, max(ahead.planner.spend[-1], ahead.fixed.spend[-1])
    end = max(min(4 * today or most, most), today)

    def points(spend: Any) -> pl.DataFrame:
        curves = zip(CURVES, (ahead.planner, ahead.fixed), strict=True)
        return pl.concat(
            pl.DataFrame(vars(curve.at(spend))).with_columns(label=pl.lit(label)) for label, curve in curves
        )

    rows = points(np.geomspace(min(today or end, end / 2) / 5, end, 40))
    unit = ahead.budget.unit
    return [
        charts.against_spend(rows, measure, CURVES, unit, f"{unit} {words.per(ahead.cycle)}", points(today), today)
        for measure in ("freshness", "changes")
    ]
