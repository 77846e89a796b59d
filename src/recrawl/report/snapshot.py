"""What every part of the report reads: one commit of a home, and its last plan or what-if."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cached_property, partial
from typing import Any, cast

import polars as pl

from recrawl.budget import Budget, Unit
from recrawl.report import tally
from recrawl.report.curves import Curves, reading
from recrawl.report.tally import Tally
from recrawl.runner import Runner
from recrawl.settings import Settings
from recrawl.settings.planning import Policy
from recrawl.state import shards
from recrawl.store import damage, views
from recrawl.store.home import Home
from recrawl.store.manifest import Manifest
from recrawl.store.parts import Parts
from recrawl.transforms.tuning import ACTIVITY_WINDOW

_SPEND = """SELECT spent_on, sum(COLUMNS(['requests', 'bytes', 'credits']))::DOUBLE
FROM spend WHERE day > ? AND day <= ? GROUP BY ALL"""


@dataclass(frozen=True)
class LastPlan:
    as_of: datetime
    budget: Budget  # of its own cycle
    policy: Policy
    published: bool
    up_to_date: float | None  # at the as-of time; kept for published plans only
    allowance: Budget | None
    target: float | None
    steady: float  # what a cycle was expected to spend in the long run
    doubt: float  # of the pace that the curve assumes; NaN for the plan of an earlier release
    pace: dict[str, str]  # what the run said of the allowance and the target

    def usual_budget(self, cycle: timedelta) -> Budget:
        """Under an allowance or a target, one cycle's spend follows the pages, and says little of the next."""
        even = self.allowance.a_cycle(cycle) if self.allowance else self.steady
        return Budget(min(even, self.steady) if self.target else even, self.budget.unit)


@dataclass(frozen=True)
class Marts:
    """The views of these names, from `sql/marts/`."""

    days: pl.DataFrame  # the log's last ones, in order
    spend: pl.DataFrame  # on those days, by what it was `spent_on`
    waste_by_host: pl.DataFrame
    waste_by_page_type: pl.DataFrame


@dataclass(frozen=True)
class Snapshot:
    home: Home
    manifest: Manifest
    parts: Parts
    plan: LastPlan | None
    runner: Runner

    @classmethod
    def of(cls, home: Home, runner: Runner | None = None) -> "Snapshot":
        manifest, runner = home.manifest, runner or Runner(home.settings.compute)
        parts, last = Parts(home.root, tuple(manifest.parts)), manifest.last_plan
        damage.refuse(damage.find(parts, manifest.committed_at))
        if not last or not any(part.rows for part in parts.of("scores")):
            return cls(home, manifest, parts, None, runner)
        published = parts.scan("plan_stats").filter(plan_id=last["plan_id"]).collect()
        plan = LastPlan(
            as_of=datetime.fromisoformat(last["as_of"]),
            budget=Budget.of_plan(last),
            policy=cast(Policy, last["policy"]),
            published=not published.is_empty(),
            up_to_date=next(iter(published["up_to_date"]), None),
            allowance=Budget.parse(last["allowance"]) if "allowance" in last else None,
            target=float(last["target"]) if "target" in last else None,
            steady=float(last["steady"]),
            doubt=float(last.get("curve_doubt", "nan")),
            pace={name: last[f"pace_{name}"] for name in ("left", "target") if f"pace_{name}" in last},
        )
        return cls(home, manifest, parts, plan, runner)

    @property
    def settings(self) -> Settings:
        return self.home.settings

    @cached_property
    def marts(self) -> Marts:
        newest = self.newest_fetch_at
        span = [newest.date() - ACTIVITY_WINDOW if newest else date.min, self._until.date()]
        with views.connected(self.home, self.manifest) as db:
            db.register("summed", self.tally.counts)
            db.execute("CREATE OR REPLACE TEMP MACRO recrawl_counts() AS TABLE FROM summed").fetchall()
            return Marts(
                days=db.sql("FROM days WHERE day > ? AND day <= ? ORDER BY day", params=span).pl(),
                spend=db.sql(_SPEND, params=span).pl(),
                waste_by_host=db.sql("FROM waste_by_host").pl(),
                waste_by_page_type=db.sql("FROM waste_by_page_type").pl(),
            )

    @cached_property
    def unit(self) -> Unit:
        """That of the budget. Until there is one, that of the log's own bill."""
        if budget := self.plan.budget if self.plan else self.settings.budget:
            return budget.unit
        return "credits" if self.activity.select(pl.col("priced").sum()).collect().item() else "requests"

    @cached_property
    def has_sizes(self) -> bool:
        """Without any, the bill in bytes is a guess throughout."""
        return bool(self.parts.scan("activity").select(pl.col("sized").sum()).collect().item())

    @cached_property
    def newest_fetch_at(self) -> datetime | None:
        return self.parts.newest_fetch_at(self._until)

    @cached_property
    def _until(self) -> datetime:
        """Later rows are dated ahead by mistake."""
        return max(datetime.now(UTC), self.plan.as_of) if self.plan else datetime.now(UTC)

    @property
    def activity(self) -> pl.LazyFrame:
        """The log's last days."""
        rows, newest = self.parts.scan("activity"), self.newest_fetch_at
        if not newest:
            return rows
        return rows.filter(pl.col("day").is_between(newest.date() - ACTIVITY_WINDOW, newest.date(), "right"))

    @cached_property
    def tally(self) -> Tally:
        as_of, timed = self.plan.as_of if self.plan else None, self.hosts.drop_nulls("best_hour")["host"]
        return tally.of(self.parts, self.manifest.shard_keys, as_of, timed, self.settings, self.runner)

    def most_repeated(self, hosts: pl.Series) -> pl.DataFrame:
        """For each of a few hosts, the `url` of its page that was most often found unchanged."""
        table = "scores" if self.plan else "urls"
        parts, work = self.parts.only(self.parts.of(table)), partial(tally.most_repeated, table, hosts)
        found = pl.concat(shards.over(parts, self.manifest.shard_keys, self.runner, "find examples", work))
        return found.sort(-pl.col("repeats"), "url").unique("host", keep="first").select("host", "url")

    @property
    def savings(self) -> pl.DataFrame:
        """By host, over the week before the plan."""
        return self.tally.savings.group_by("host").sum().sort(-pl.col("saved"), "host")

    @cached_property
    def curves(self) -> Curves | None:
        if not self.plan or not self.parts.of("sample"):
            return None
        sample, reads = (
            self.parts.scan("sample").collect(),
            reading(self.parts, self.plan.as_of, self.unit, self.settings),
        )
        return Curves(sample, self.plan.policy, self.settings.cycle, reads, self.plan.doubt)

    @cached_property
    def levels(self) -> pl.DataFrame:
        return self.parts.scan("levels").collect()

    @property
    def last_week(self) -> dict[str, Any] | None:
        """The whole crawl's row of LEVELS."""
        return next(self.levels.filter(scope="crawl", period="week").iter_rows(named=True), None)

    @cached_property
    def hosts(self) -> pl.DataFrame:
        return self.parts.scan("host_stats").collect()

    @cached_property
    def sources(self) -> pl.DataFrame:
        return self.parts.scan("source_stats").collect()
