"""What other budgets would buy: the budget curve of a home's last plan, and the usual questions put to it."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl

from recrawl.budget import PERIOD_LENGTHS, Budget, Period
from recrawl.report import words
from recrawl.report.snapshot import Snapshot
from recrawl.report.words import Column, Table
from recrawl.settings.planning import Costs
from recrawl.transforms import billing
from recrawl.transforms.plan.curve import Curve

MULTIPLES = {"a quarter": 0.25, "half": 0.5, "today": 1, "double": 2}
TARGETS, USUAL_TARGET = (0.5, 0.6, 0.7, 0.8, 0.9, 0.99), 0.95
OUT_OF_REACH = "out of reach"
TOO_SHORT = (
    "The pages have been watched for under four weeks, which is too short to tell how often a whole site changes at"
    " once, so these figures may be tens of points off."
)
WORTH_SAYING = 1.05  # a smaller saving is within the error of a curve or a replay


@dataclass(frozen=True)
class Outlook:
    budget: Budget  # for a usual cycle
    period: Period | None  # of the allowance
    cycle: timedelta
    prices: Costs
    planner: Curve
    fixed: Curve
    bounds: list[Curve]  # of the planner's
    too_short: bool  # the log is, to give any
    by_value: bool  # pages differ in value

    def interval(self) -> list[float]:
        """Of the freshness that today's budget buys in the long run."""
        return [float(each.at(self.budget.amount).freshness[0]) for each in self.bounds]

    def summary(self) -> str:
        points = self._at(0.5, 1)
        (half, today), (fewer, changes) = points.freshness, points.changes
        per, fixed = words.per(self.cycle), self.fixed.cost_of(today)
        said = f"At {words.amount(self.budget.amount, self.budget.unit)} {per}, expect {words.percent(today)} freshness"
        if likely := self.interval():
            said += f" ({' to '.join(map(words.percent, likely))})"
        elif self.too_short:
            said = f"{TOO_SHORT} {said}"
        if fixed and fixed > WORTH_SAYING * self.budget.amount:
            said += f", for which a fixed interval needs {words.amount(words.rough(fixed), self.budget.unit)}"
        return (
            f"{said}. Halving the budget loses {100 * (today - half):.1f} points, and {_roughly(changes - fewer)}"
            f" of the {_roughly(changes)} changes caught {per}."
        )

    def by_budget(self) -> Table:
        """What do I lose if I halve the bill?"""
        points = self._at(*MULTIPLES.values())
        rows = pl.DataFrame({"label": list(MULTIPLES), **vars(points), "fixed": self.fixed.at(points.spend).freshness})
        columns = [
            Column("Budget", "label"),
            *self._spend_columns(),
            Column("Changes", "changes", _roughly),
            Column("Freshness", "freshness", words.percent),
            Column("Fixed interval", "fixed", words.percent, minor=True),
        ]
        return Table(rows, columns)

    def by_target(self) -> Table:
        """What does 95% cost? With it go the three highest other targets that can be reached."""
        reached = [target for target in TARGETS if self.planner.cost_of(target) is not None]
        targets = sorted([*reached[-3:], USUAL_TARGET])
        spends = [(f"{target:.0%}", self.planner.cost_of(target), self.fixed.cost_of(target)) for target in targets]
        rows = pl.DataFrame(spends, {"label": pl.String, "spend": pl.Float64, "fixed": pl.Float64}, orient="row")
        fixed = Column("Fixed interval needs", "fixed", self._bare, blank=OUT_OF_REACH)
        return Table(rows, [Column("Freshness", "label"), *self._spend_columns(), fixed])

    def ceiling(self) -> str:
        best = words.percent(self.fixed.freshness[-1])
        return f"A visit to every page in every cycle gives {best}. More than that takes a shorter cycle."

    def _at(self, *multiples: float) -> Curve:
        return self.planner.at(np.array(multiples) * self.budget.amount)

    def _spend_columns(self) -> list[Column]:
        unit, per = self.budget.unit, words.per(self.cycle)
        spend = Column(f"{unit.title()} {per}", "spend", self._bare, blank=OUT_OF_REACH)
        columns, cycles, price = [spend], 1.0, billing.money(1, unit, self.prices)
        if self.period:
            cycles, per = PERIOD_LENGTHS[self.period] / self.cycle, f"a {self.period}"
            columns.append(Column(per.capitalize(), "spend", lambda amount: self._bare(amount * cycles), minor=True))
        if price is not None:
            columns.append(
                Column(f"{self.prices.currency} {per}", "spend", lambda amount: words.price(amount * cycles * price))
            )
        return columns

    def _bare(self, amount: float) -> str:
        return words.bare(words.rough(amount), self.budget.unit)


def _roughly(estimate: float) -> str:
    return words.number(words.rough(estimate))


def outlook(snapshot: Snapshot) -> Outlook | None:
    """None until a plan has pages to keep fresh."""
    if not snapshot.plan or not snapshot.curves:
        return None
    cycle, curves = snapshot.settings.cycle, snapshot.curves
    return Outlook(
        budget=snapshot.plan.usual_budget(cycle),
        period=snapshot.plan.allowance.period if snapshot.plan.allowance else None,
        cycle=cycle,
        prices=snapshot.settings.costs,
        planner=curves.usual[0],
        fixed=curves.usual[1],
        bounds=curves.bounds,
        too_short=curves.doubt == np.inf,
        by_value=curves.sample["value"].n_unique() > 1,
    )
