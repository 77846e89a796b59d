"""The budget curves of a home's last plan. Each is worked out once, when it is first asked for."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import polars as pl

from recrawl.budget import Unit
from recrawl.settings import Settings
from recrawl.settings.planning import Policy
from recrawl.store.parts import Parts
from recrawl.transforms import billing
from recrawl.transforms.plan.curve import Curve, fixed_curve, planner_curve
from recrawl.transforms.service.freshness import SIGMAS

POLLING_CYCLES = 7


@dataclass(frozen=True)
class Curves:
    sample: pl.DataFrame
    policy: Policy
    cycle: timedelta
    reading: float  # what the sources cost in a cycle
    doubt: float  # of the usual pace

    @cached_property
    def usual(self) -> tuple[Curve, Curve]:
        """The planner's and a fixed interval's, at the usual pace of change."""
        return self._planner(pl.col("pace")), fixed_curve(self.sample, self.cycle)

    @cached_property
    def last_week(self) -> tuple[Curve, Curve]:
        fixed = fixed_curve(self.sample.with_columns(pace="week_pace"), self.cycle)
        return self._planner(pl.col("week_pace")), fixed

    @cached_property
    def bounds(self) -> list[Curve]:
        """The planner's at both ends of the usual pace's 90% interval, lower first. A short log has none."""
        sides = (SIGMAS, -SIGMAS) if math.isfinite(self.doubt) else ()
        return [self._planner(pl.col("pace") * math.exp(side * self.doubt)) for side in sides]

    def _planner(self, pace: pl.Expr) -> Curve:
        """Both curves take every visit to succeed, so a host that fails today is not spared for good."""
        well = self.sample.with_columns(pace=pace, health=1.0, chance=1.0)
        return planner_curve(well, self.policy, self.cycle, self.reading)


def reading(parts: Parts, as_of: datetime, unit: Unit, settings: Settings) -> float:
    """What the plan's reads of sources cost, and what polling them has lately cost in a cycle."""
    col, cycle = pl.col, settings.cycle
    planned: float = parts.scan("chosen").filter(lane="source").select(col("expected_cost").sum()).collect().item()
    reads = parts.scan("reads", since=as_of - (POLLING_CYCLES - 0.5) * cycle).filter(col("read_at") <= as_of)
    spend = billing.source_spend(unit, settings)
    paid = reads.unique(["source", "read_at"]).select("read_at", spend=spend).filter(col("spend") > 0).collect()
    if paid.is_empty():
        return planned
    cycles: int = round((as_of - paid["read_at"].sort()[0]) / cycle) + 1
    return planned + float(paid["spend"].sum()) / cycles
