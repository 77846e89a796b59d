"""Carries out a plan and logs the results into the home."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import polars as pl

from recrawl.checks import Check
from recrawl.content.selectors import check_all
from recrawl.fetcher.allowance import Allowance
from recrawl.fetcher.bodies import Bodies
from recrawl.fetcher.crawl import Crawl
from recrawl.fetcher.journal import open_journal
from recrawl.fetcher.needs import Needs
from recrawl.fetcher.summary import Summary
from recrawl.fetcher.visits import IS_SOURCE, PlanFile, visits
from recrawl.runner import Runner
from recrawl.settings import allowing_private
from recrawl.state.update import mend
from recrawl.storage.places import Place
from recrawl.store import check_log
from recrawl.store.home import Home
from recrawl.store.takedowns import Takedown
from recrawl.transforms.history.pages import stated_credits
from recrawl.transforms.history.urls import host
from recrawl.web.pauses import Pauses
from recrawl.words import counted

log = logging.getLogger("recrawl")


def fetch_plan(
    home: Home,
    plan_path: Place | None = None,
    *,
    allow_private: bool = False,
    on_progress: Callable[[Summary], None] = lambda _: None,
) -> Summary:
    """Make the visits of a plan, by default the latest, that have not been made yet."""
    settings = allowing_private(home.settings, allow_private)
    plan = PlanFile.read(plan_path or home.latest_plan).revealed()
    takedown = Takedown.of(home.parts)
    plan = replace(plan, rows=takedown.cleared(plan.rows))  # it may be a copy from before
    check_all(settings.fetch.extract)
    summary = Summary(plan.rows.height, plan.budget)

    sources = plan.rows.filter(IS_SOURCE)
    rendered = plan.rows.filter(~IS_SOURCE & pl.col("render"))
    ours = plan.rows.filter(~IS_SOURCE & ~pl.col("render"))
    mend(home, Runner(settings.compute))
    with open_journal(home) as journal:
        done = home.scan("fetches").filter(pl.col("plan_id") == plan.plan_id).select("url", "credits").collect()
        to_do = ours.join(done, on="url", how="anti", maintain_order="left")
        summary.left.update({"source": sources.height, "browser": rendered.height, "done": ours.height - to_do.height})
        summary.spent = journal.spent[plan.plan_id]
        if "worker" in plan.metadata and done.height:  # the home may have fetched other slices of the plan
            summary.spent *= done.join(ours, on="url", how="semi").height / done.height

        allowance = Allowance()
        if plan.budget:
            for_others = float(sources["expected_cost"].sum()) + float(rendered["expected_cost"].sum())
            left = plan.budget.amount - for_others - summary.spent
            stated = to_do.select("url", price=stated_credits(host(pl.col("url")), pl.col("render"), settings))
            allowance = Allowance(left, plan.budget.unit, settings.costs, dict(stated.drop_nulls().iter_rows()))
            # A run that resumes knows the prices that the plan has met.
            met = (
                ours.join(done, on="url")
                .group_by(host(pl.coalesce("fetch_url", "url")), "page_type")
                .agg(pl.max("credits"))
            )
            for price in met.iter_rows():
                allowance.learn(*price)
        bodies = Bodies(home.root / "bodies") if settings.fetch.keep_bodies else None
        _tell_of_waits(to_do)
        crawl = Crawl(
            settings,
            journal,
            Pauses(home.root),
            allowance,
            bodies,
            summary,
            on_progress,
            plan.shared_hosts(),
            takedown.bars,
            Needs.of(home, to_do["url"]),
            home.robots,
        )
        asyncio.run(crawl.run(visits(to_do)))
    summary.warnings += [*summary.unmatched.warnings(settings.fetch), *summary.alike()]
    if (header := settings.fetch.credits_header) and summary.outcomes["downloaded"] and not summary.charges_stated:
        summary.warnings.append(f"fetch.credits_header: no response gave a number in {header}, so no charge is logged")
    check_log.tell(home, [Check("odd_fetch", warning) for warning in summary.warnings])
    return summary


def _tell_of_waits(to_do: pl.DataFrame) -> None:
    """Or a run that is waiting would seem to hang."""
    later = to_do.filter(pl.col("not_before") > datetime.now(UTC) + timedelta(minutes=1))
    if later.height:
        last = later.select(pl.max("not_before")).item()
        log.warning(f"the plan puts off {counted(later.height, 'visit')}, the last until {last:%F %R} UTC")
