"""Settings that shape the plan."""

import re
from datetime import UTC, date, datetime, time, timedelta
from string import punctuation
from typing import Annotated, Literal, Self
from urllib.parse import quote

from pydantic import Field, field_validator, model_validator

from recrawl.settings.base import Duration, Section, Strings

Objective = Literal["freshness", "changes"]
Policy = Literal["auto", "gain", "cho", "ratio-304", "uniform", "proportional"]
Share = Annotated[float, Field(ge=0, le=1)]
Price = Annotated[float, Field(gt=0)]
MAX_VALUE = 1e12
Value = Annotated[float, Field(ge=0, le=MAX_VALUE)]


class Tier(Section):
    """`[tiers.NAME]`: how much a class of pages matters."""

    value: Value = 1.0
    max_age: Duration | None = None
    objective: Objective | None = None
    share: Share | None = None


class Rule(Section):
    """`[[rules]]`: facts about the URLs that match a pattern. The pages table overrides them."""

    match: Annotated[Strings, Field(min_length=1)]
    page_type: str | None = None
    tier: str | None = None
    value: Value | None = None
    render: bool | None = None
    fetch_url: str | None = None
    exclude: bool | None = None
    credits: Price | None = None
    ignore_parameters: Strings = ()
    keep_parameters: Strings = ()

    @field_validator("match")
    @classmethod
    def _are_patterns(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        for pattern in patterns:
            if not pattern.strip() or pattern.startswith("^"):
                raise ValueError(f'{pattern!r} is not a pattern such as "/product/*": only * has a special meaning')
        # In a canonical URL, spaces and letters beyond ASCII are escaped.
        return tuple(quote(pattern.strip(), safe=punctuation) for pattern in patterns)

    @model_validator(mode="after")
    def _has_its_stars(self) -> Self:
        for number in re.findall(r"\{(\d)\}", self.fetch_url or ""):
            if short := [pattern for pattern in self.match if pattern.count("*") < int(number)]:
                raise ValueError(f"fetch_url has {{{number}}}, but {short[0]!r} has too few * for that")
        return self


class Reserves(Section):
    """`[reserves]`: the least share of the budget that each lane may have."""

    discovery: Share = 0.10
    reestimate: Share = 0.03
    audit: Share = 0.02

    @model_validator(mode="after")
    def _fit_in_the_budget(self) -> Self:
        if self.discovery + self.reestimate + self.audit > 1 + 1e-9:
            raise ValueError("the reserves add up to more than the whole budget")
        return self


class Pilot(Section):
    """`[pilot]`: a trial of the planner against the schedule that it is to replace."""

    control: Annotated[float, Field(ge=0, lt=1)] = 0.0


class Costs(Section):
    """`[costs]`: what a fetch is billed in credits, and what each unit costs in money."""

    credits: Price = 1.0
    render_credits: Price | None = None
    also_billed: tuple[Annotated[int, Field(ge=100, le=999)], ...] = (404, 410)
    per_1000_requests: Annotated[float, Field(ge=0)] | None = None
    per_gb: Annotated[float, Field(ge=0)] | None = None
    per_1000_credits: Annotated[float, Field(ge=0)] | None = None
    currency: str = "USD"

    @property
    def billed(self) -> list[int]:
        """The statuses that cost credits."""
        return [*range(200, 300), 304, *self.also_billed]


class Host(Section):
    """`[hosts."NAME"]`: limits and prices for one host, or under `"*"` for all."""

    max_visits: Annotated[int, Field(ge=0)] | None = None
    delay: Duration | None = None
    max_cache_age: Duration = timedelta(days=7)
    soft_404: bool | None = None
    complete_runs: bool | date = False
    credits: Price | None = None
    render_credits: Price | None = None

    @property
    def complete_until(self) -> datetime | None:
        """The time up to which each run of the crawler showed every live page."""
        last = date.max if self.complete_runs is True else self.complete_runs
        return datetime.combine(last, time.max, UTC) if last else None
