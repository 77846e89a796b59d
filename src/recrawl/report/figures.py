"""The report's figures, for a program to read."""

import json
from dataclasses import asdict

import polars as pl

from recrawl.report import service, trends
from recrawl.report.advice import advise
from recrawl.report.outlook import outlook
from recrawl.report.snapshot import Snapshot
from recrawl.transforms import billing


def as_json(snapshot: Snapshot) -> str:
    """Amounts are in the unit of `spend`. What is not known yet is null."""
    marts, unit, prices = snapshot.marts, snapshot.unit, snapshot.settings.costs
    days, plan, ahead = marts.days, snapshot.plan, outlook(snapshot)
    total, leading = days[unit].sum(), trends.leading(snapshot, unit)
    week = snapshot.last_week or {}
    figures = {
        "period": {"from": days["day"].min(), "to": days["day"].max()},
        "spend": {
            "unit": unit,
            "total": total,
            **{kind: marts.spend.filter(spent_on=kind)[unit].sum() for kind in ("fetches", "reads")},
            "money": billing.money(float(total), unit, prices),
            "currency": prices.currency,
        },
        "totals": days.select(pl.exclude("day", "ratio_304").sum()).row(0, named=True),
        **{name: {"now": trend.now, "before": trend.before} for name, trend in leading._asdict().items()},
        "freshness": {
            "now": leading.freshness.now,
            "before": leading.freshness.before,
            "low": week.get("freshness_low"),
            "high": week.get("freshness_high"),
            "audits": week.get("audits"),
        },
        "against_the_bill": service.against_the_bill(snapshot),
        "plan": plan
        and {
            "as_of": plan.as_of.isoformat(),
            "published": plan.published,
            "policy": plan.policy,
            "budget": plan.budget.amount,
            "allowance": plan.allowance and {"amount": plan.allowance.amount, "period": plan.allowance.period},
            "target": plan.target,
        },
        "curve": ahead
        and {
            "interval": ahead.interval() or None,
            "too_short": ahead.too_short,
            "by_budget": ahead.by_budget().records(),
            "by_target": ahead.by_target().records(),
        },
        "days": days.to_dicts(),
        "hosts": marts.waste_by_host.sort("host").to_dicts(),
        "saved": snapshot.savings.to_dicts(),
        "advice": [asdict(each) for each in advise(snapshot)],
    }
    return json.dumps(figures, indent=2, default=str, allow_nan=False)
