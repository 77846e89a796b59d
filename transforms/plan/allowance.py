"""An allowance and a target are two more ways to set the price, and with it what this cycle spends."""

import calendar
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from recrawl.budget import Budget, Period, describe
from recrawl.checks import Check
from recrawl.errors import RecrawlError
from recrawl.settings import Settings
from recrawl.transforms import tuning
from recrawl.transforms.cycle import Cycle
from recrawl.transforms.model.spans import DAY, Floats
from recrawl.transforms.plan import curve
from recrawl.transforms.plan.reads import Market
from recrawl.transforms.plan.target import spend_to_hold


@dataclass(frozen=True)
class Afforded:
    budget: Budget  # for this cycle
    steady: float  # what a cycle is expected to spend in the long run
    price: float | None = None  # of reads. A budget for the cycle sets its own
    lines: dict[str, str] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    steady_price: float = math.inf  # at which visits would take the `steady` spend, where that has been worked out


def period_of(time: datetime, period: Period, first_day: int) -> tuple[datetime, datetime]:
    """When the month or week began, and when it ends. A short month ends on its last day."""
    midnight = datetime(time.year, time.month, time.day, tzinfo=UTC)
    if period == "week":
        if first_day > 7:
            raise RecrawlError(f"first_day is {first_day}, and a week's is from 1 (Monday) to 7")
        start = midnight - timedelta(days=(time.isoweekday() - first_day) % 7)
        return start, start + timedelta(weeks=1)
    months = (divmod(time.year * 12 + time.month - 1 + step, 12) for step in (-1, 0, 1))
    starts = [datetime(y, m + 1, min(first_day, calendar.monthrange(y, m + 1)[1]), tzinfo=UTC) for y, m in months]
    return (starts[1], starts[2]) if time >= starts[1] else (starts[0], starts[1])


def afford(
    sample: pl.DataFrame, market: Market, budget: Budget, used: float, paid: float, settings: Settings, cycle: Cycle
) -> Afforded:
    """`used` is how much of an allowance is gone, and `paid` how much this cycle has already had.

    Each price has a spend now, which follows how stale the pages are, and a steady one for the cycles to come.
    """
    pages = curve.thinned(market.as_visits(sample))
    points = curve.planner_curve(pages, settings.policy, cycle.length) if pages.height else curve.NOTHING
    # The reserves come on top of what is due. Toward a target they count like any other visit.
    reserved = 1 if settings.target else 1 + settings.reserves.audit + settings.reserves.reestimate
    # Pages that were fetched together would fall due together, so time is paid for as it passes. A target can wait.
    due = np.maximum(points.now, points.accrued * (tuning.STEADY_SHARE if settings.target else 1))
    now = due * reserved + [market.cost[market.bought(price)].sum() for price in points.price]
    steady = (points.spend + [market.steady_spend(price) for price in points.price]) * reserved
    lines, checks, amount, usual = {}, [], budget.amount - paid, budget.amount
    price = None

    if budget.period:
        starts, ends = period_of(cycle.as_of, budget.period, settings.first_day)
        # A cycle is paid for by the period in which it starts, however little of it lies there.
        left, later = max(budget.amount - used, 0), max(math.ceil((ends - cycle.starts) / cycle.length), 1) - 1
        # A plan may cost a little more than was set aside, and the period's total must hold even then.
        most = left if budget.unit == "requests" else left / tuning.OVERSPEND
        # A backlog, such as a new crawl's, outbids all else, and must not leave the rest of the period with nothing.
        kept = later * min(tuning.STEADY_SHARE * budget.amount * (cycle.length / (ends - starts)), left / (later + 1))
        amount = min(left - kept, _where(now + later * steady, left, now, beyond=left / (later + 1)), most)
        usual, price = left / (later + 1), _price_where(now + later * steady, left, points.price)
        lines["left"] = f"{budget.share(left)}, or {describe(usual, budget.unit)} a cycle until {ends:%F}"
        if not left:
            checks.append(Check("allowance", f"the allowance of {budget} is used up until {ends:%F}"))
    if settings.target:
        by_changes = settings.objective == "changes"
        changes = float((pages["change_rate"] * pages["weight"]).sum()) * (cycle.length / DAY)
        reached = points.changes / max(changes, 1e-9) if by_changes else points.freshness
        # Maximum ages may give more than the target asks for.
        level = float(np.clip(settings.target, reached[:2].max(), reached.max()))
        needed, what = _where(reached, level, steady), "of changes caught" if by_changes else "freshness"
        own = _price_where(reached, level, points.price)
        visits = _where(reached, level, due) if by_changes else spend_to_hold(sample, settings.target, cycle.length)
        if (wanted := visits + market.cost[market.bought(own)].sum()) <= amount:
            amount, price = float(wanted), own
        lines["target"] = f"{level:.1%} {what} takes about {describe(needed, budget.unit)} a cycle"
        checks += _out_of_reach(settings.target, level, _where(steady, usual, reached), what) if pages.height else []
        usual = min(usual, needed)
    amount = max(amount, 0) + paid
    return Afforded(
        Budget(math.floor(amount + 1e-6) if budget.unit != "credits" else round(amount, 3), budget.unit),
        usual,
        price,
        lines,
        checks,
    )


def _where(rising: Floats, level: float, values: Floats, beyond: float = 0) -> float:
    """The value at which a quantity that rises along the curve reaches a level."""
    rising = np.maximum.accumulate(np.r_[0, rising])
    if level > rising[-1]:
        return max(float(values[-1]), beyond)
    enough = int(np.searchsorted(rising, level)) + 1
    return float(np.interp(level, rising[:enough], np.r_[0, values][:enough]))


def _price_where(rising: Floats, level: float, prices: Floats) -> float:
    return float(np.interp(level, np.maximum.accumulate(rising), prices))


def _out_of_reach(target: float, most: float, within_budget: float, what: str) -> Iterator[Check]:
    said = f"the target of {target:.1%} {what} is out of reach"
    if within_budget < most - 0.005:
        yield Check("target", f"{said}: the budget holds about {within_budget:.1%}")
    elif most < target:
        yield Check("target", f"{said}: a visit to every page in every cycle gives {most:.1%}, so shorten the cycle")
