"""A plan in a few lines."""

from dataclasses import dataclass, field
from datetime import datetime

import polars as pl

from recrawl.budget import Budget, describe
from recrawl.checks import Check, abridged
from recrawl.settings import Settings
from recrawl.transforms import billing
from recrawl.transforms.plan.allowance import Afforded
from recrawl.transforms.plan.table import Plan
from recrawl.transforms.plan.warnings import STATES
from recrawl.transforms.site.frontier import STARVED
from recrawl.words import counted

_UNLIKELY, _WORTH_SAYING = 0.01, 0.25  # the chance of a change, and the share of the spend on such pages


@dataclass(frozen=True)
class Summary:
    plan_id: str
    as_of: datetime
    budget: Budget
    lanes: dict[str, int]
    hosts: int
    states: dict[str, int]
    on_peers: int
    starved: int
    expected_spend: float
    expected_changes: float
    freshness: float | None  # over the last week
    up_to_date: float | None  # the share of copies thought to be right at the as-of time
    spare: float  # the spend on pages that have hardly had time to change
    polling: float
    spent: float
    policy: str
    money: str | None
    pace: dict[str, str]  # of an allowance or a target
    checks: list[Check]
    table: pl.DataFrame = field(repr=False, compare=False)
    unfollowed: int = 0  # the URLs that only links name
    path: str = ""
    published: bool = False

    @property
    def warnings(self) -> list[str]:
        return [check.message for check in abridged(self.checks)]

    @property
    def visits(self) -> int:
        return sum(self.lanes.values())

    def lines(self) -> list[str]:
        unit = self.budget.unit
        besides = {"on polling": self.polling, "on this cycle's fetches": self.spent}
        cost = self.budget.share(self.expected_spend) + (f", about {self.money}" if self.money else "")
        if spent := [f"{describe(amount, unit)} {what}" for what, amount in besides.items() if amount]:
            cost += f", after {' and '.join(spent)}"
        changes, known = round(self.expected_changes), sum(self.states.values())
        lines = {
            "lanes": _counts(self.lanes),
            "cost": cost,
            **self.pace,
            "finds": changes and f"about {counted(changes, 'changed page')}",
            "known": known and f"{counted(known, 'URL')}: {_counts(self.states)}",
            "links": self.unfollowed
            and f"lead to {counted(self.unfollowed, 'URL')} in no sitemap, which follow_links would add",
            "traps": self.starved
            and f"{counted(self.starved, 'linked URL')} left alone, as their like brought nothing new",
            "copies": self.up_to_date is not None and f"about {self.up_to_date:.0%} are up to date at this moment",
            "spare": self.spare > self.expected_spend * _WORTH_SAYING and self._spare(),
            "peers": self.on_peers and f"{counted(self.on_peers, 'URL')} ranked on peers alone, for lack of history",
            "plan": self.path,
        }
        where = f" to {counted(self.hosts, 'host')}" if self.hosts else ""
        heading = f"Planned {counted(self.visits, 'visit')}{where}, as of {self.as_of:%F %R} UTC"
        return [heading, *(f"  {label:7}{text}" for label, text in lines.items() if text)]

    def _spare(self) -> str:
        spare, enough = (
            describe(each, self.budget.unit) for each in (self.spare, self.expected_spend + self.polling - self.spare)
        )
        return (
            f"{spare} buy next to nothing: those pages are under {_UNLIKELY:.0%} likely to have changed."
            f" A budget of {enough} would do now, and --target spends only what is needed"
        )


def summarize(
    made: Plan, levels: pl.DataFrame, as_of: datetime, afforded: Afforded, spent: float, settings: Settings
) -> Summary:
    count, checks = made.tally.drop("tier", "held").sum().row(0, named=True), [*afforded.checks, *made.checks]
    budget, prices = afforded.budget, settings.costs
    money = billing.money(made.expected_spend + made.polling, budget.unit, prices)
    if not any(count[state] for state in STATES):
        checks = [*checks, Check("no_urls", f"no URL is known as of {as_of:%F %R} UTC: ingest a log or pages, or poll")]
    return Summary(
        plan_id=made.plan_id,
        as_of=as_of,
        budget=budget,
        lanes=dict(made.visits.group_by("lane").len().sort("len", "lane", descending=[True, False]).iter_rows()),
        hosts=made.visits["host"].n_unique(),
        states={state: count[state] for state in STATES},
        starved=made.tally.filter(held=STARVED).select(pl.sum_horizontal(STATES).sum()).item(),
        on_peers=count["on_peers"],
        expected_spend=made.expected_spend,
        expected_changes=float(made.chosen.filter(pl.col("visits") > 0, state="live")["p_changed"].sum()),
        freshness=levels.filter(scope="crawl", period="week").select(pl.first("freshness")).item(),
        spare=float(
            made.chosen.filter(pl.col("p_changed") < _UNLIKELY, state="live", claim="merit")["expected_cost"].sum()
        ),
        up_to_date=count["fresh_millionths"] / 1e6 / count["copies"] if count["copies"] else None,
        polling=made.polling,
        spent=spent,
        policy=settings.policy,
        money=None if money is None else f"{money:,.{2 if money >= 0.1 else 4}f} {prices.currency}",
        pace=afforded.lines,
        checks=checks,
        table=made.visits,
    )


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
