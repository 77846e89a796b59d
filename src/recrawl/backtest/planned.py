"""A crawler that does what `recrawl.Planner` says, and tells it nothing but what a real one would."""

import math
from collections import defaultdict
from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl

from recrawl.backtest.replay import FAILED, NO_COPY, Answers, News
from recrawl.budget import Budget, Unit
from recrawl.planner import Planner
from recrawl.settings import Settings
from recrawl.transforms.model.spans import Flags, Ints
from recrawl.transforms.plan.allowance import period_of

# These rank by age alone, so they would not pay for polling.
DEAF_POLICIES = ("uniform", "ratio-304")
# The rest of the settings are about files, sources and hosts, or are already in the pages' facts.
_KEPT = ("cycle", "objective", "target", "first_day", "min_gain", "tiers", "reserves", "costs")


class Planned:
    def __init__(self, settings: Settings, policy: str, unit: Unit, listings: dict[str, float] | None = None) -> None:
        sources = [{"url": url, "items": "li", "in_plan": True} for url in listings or ()]
        kept = {name: getattr(settings, name) for name in _KEPT}
        self.planner = Planner(Settings(policy=policy, sources=sources, **kept))
        self._all_reads = sum((listings or {}).values())
        self._unit, self._first_day = unit, settings.first_day
        self._billed: dict[datetime, float] = {}
        self._listens = policy not in DEAF_POLICIES
        self._known = pl.DataFrame(schema={"page": pl.Int64, "url": pl.String, "render": pl.Boolean})
        self._untold: defaultdict[str, list[pl.DataFrame]] = defaultdict(list)

    def hear(self, news: News) -> None:
        self._now = news.at
        if len(news.arrived):
            self._known = pl.concat([self._known, news.facts.select(page=news.arrived, url="url", render="render")])
            self._untold["pages"].append(news.facts.with_columns(active=True))
        if len(news.dropped):
            self._tell()
            self.planner.observe(pages=self._rows(news.dropped).select("url", active=False))

    def read(self, budget: Budget) -> list[str]:
        return self._plan(budget).filter(lane="source")["url"].to_list()

    def see(self, signals: pl.DataFrame) -> None:
        if self._listens and signals.height:
            self._untold["signals"].append(signals)

    def choose(self, budget: Budget) -> tuple[Ints, Flags]:
        # The cycle's reads are over, so those that this plan would buy must not crowd out its visits.
        plan = self._plan(replace(budget, amount=budget.amount + self._all_reads))
        plan = plan.join(self._known, on="url", maintain_order="left")
        return plan["page"].to_numpy(), plan["if_none_match"].is_not_null().to_numpy()

    def _plan(self, budget: Budget) -> pl.DataFrame:
        self._tell()
        amount, period = budget.amount, ""
        if budget.period:
            # The planner takes what its log has cost off an allowance, and the budget is what is left.
            start, _ = period_of(self._now, budget.period, self._first_day)
            amount, period = amount + sum(paid for at, paid in self._billed.items() if at >= start), f"/{budget.period}"
        written = math.floor(amount + 1e-9) if budget.unit == "requests" else f"{amount:.4f}"
        return self.planner.plan(self._now, f"{written}{budget.unit}{period}")

    def learn(self, answers: Answers) -> None:
        if not len(answers.pages):
            return
        col, self._billed[self._now] = pl.col, float(answers.billed.sum())
        # A hash names its page too, or pages at the same version would look like one soft 404.
        content = pl.format("{}-{}", "page", "version")
        status = np.select(
            [answers.version == NO_COPY, answers.version == FAILED, answers.not_modified], [404, 503, 304], 200
        )
        rows = self._rows(answers.pages).with_columns(
            version=answers.version, validated=answers.validated, status=status, conditional=answers.conditional
        )
        self._untold["fetches"].append(
            rows.select(
                "url",
                "status",
                "conditional",
                fetched_at=pl.lit(self._now),
                content_hash=pl.when(col("status") == 200).then(content),
                etag=pl.when("validated").then(pl.format('"{}"', content)),
                bytes=answers.bytes.astype(np.int64),
                credits=answers.billed if self._unit == "credits" else pl.lit(None, pl.Float64),
                rendered="render",
            )
        )

    def _rows(self, pages: Ints) -> pl.DataFrame:
        return pl.DataFrame({"page": pages}).join(self._known, on="page", maintain_order="left")

    def _tell(self) -> None:
        """Give the planner all the waiting rows in one call, since each call has a fixed cost."""
        if self._untold:
            self.planner.observe(**{table: pl.concat(frames) for table, frames in self._untold.items()})
            self._untold.clear()
