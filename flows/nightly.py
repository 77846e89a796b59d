"""The nightly flow: ingest, poll, plan, fetch if asked, report."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from prefect import flow
from prefect.runtime import flow_run

from recrawl.fetcher.journal import take_in_journal
from recrawl.fetcher.run import fetch_plan
from recrawl.fetcher.summary import Summary as Fetched
from recrawl.flows import telling
from recrawl.flows.audience import announce
from recrawl.flows.checks import open_home
from recrawl.flows.tasks import TaskRunner
from recrawl.ingest.inputs import UnreadInputError, ingest
from recrawl.report.page import write_report
from recrawl.settings.planning import Policy
from recrawl.steps.plan import Request, make_plan, plan_discoveries
from recrawl.steps.poll import poll
from recrawl.steps.summary import Summary
from recrawl.storage.places import Place, locate
from recrawl.store import check_log
from recrawl.store.home import Home
from recrawl.tables import Table
from recrawl.words import counted


@flow(name="recrawl-nightly", persist_result=False, retries=0)
def nightly(
    home: Path | str,
    logs: Sequence[str] = (),
    budget: str | float | None = None,
    as_of: datetime | None = None,
    policy: Policy | None = None,
    out: Path | str | None = None,
    remaining: bool = False,
    fetch: bool = False,
    allow_private: bool = False,
    target: str | float | None = None,
) -> Path | str:
    """Take in the new logs, poll the sources, publish the next plan and write the report. Returns the plan's file.

    Args:
        home: The home: a folder, or an address such as s3://bucket/home.
        logs: Fetch logs to take in, besides those in the settings.
        budget: Such as 500 (requests), 2GB, 5000credits or 1500/month. By default, the setting.
        as_of: Plan as at this time, without later rows and without polling. By default, now.
        policy: How to rank pages. By default, the setting.
        out: Write a what-if to this file, and publish nothing.
        remaining: In mid-cycle, plan only what is left of the budget.
        fetch: Also carry the plan out, with the built-in fetcher.
        allow_private: Let polling and fetching reach private and loopback addresses.
        target: The freshness to hold at the least cost, such as 95%. By default, the setting.
    """
    request = Request(budget, as_of, policy, locate(out) if out else None, remaining, target)
    opened = open_home(home, logs, request)
    with ExitStack() as cleanup:
        runner, held = TaskRunner(opened, cleanup), cleanup.enter_context(ExitStack())

        def lock() -> None:
            held.enter_context(opened.lock())

        runner.stage("lock", lock)
        # Rows that an ingest has committed are news, whatever becomes of the later steps.
        cleanup.callback(telling.emit_changes, opened, opened.manifest.last_seq)
        told = _ingest(opened, logs, runner)
        runner.stage("ingest journal", take_in_journal, opened)
        if opened.settings.sources and as_of is None:
            polled = runner.stage("poll", poll, opened, allow_private)
            announce([*polled.found, f"Polled: {polled}"], polled.warnings)
            told += polled.warnings
        summary = runner.stage("plan", _plan, opened, request, runner)
        announce(summary.lines(), [warning for warning in summary.warnings if warning not in told])
        found = check_log.as_checks(check_log.latest(opened)[1]) if summary.published else []
        telling.emit_checks(opened, summary, found)
        telling.keep_as_artifact(summary, found or summary.checks)
        plan = request.out or opened.plans / f"{summary.plan_id}.parquet"
        if fetch:
            held.close()  # fetching can take all night
            _fetch(opened, plan, allow_private, runner)
            if summary.published and as_of is None:
                while more := runner.stage("plan discoveries", plan_discoveries, opened, request, summary, runner):
                    announce([f"Going on to {counted(more.lanes['discovery'], 'newly found URL')}"])
                    if not _fetch(opened, opened.latest_plan, allow_private, runner):
                        break
            runner.stage("lock", lock)
        announce([f"Wrote {runner.stage('report', write_report, opened, runner=runner)}"])
        if summary.published:
            check_log.enforce(opened)
    return plan if isinstance(plan, Path) else str(plan)


def _ingest(home: Home, logs: Sequence[str], runner: TaskRunner) -> list[str]:
    """Ingest, and return the warnings. A bad file is only a warning, since a plan without it is better than none."""
    configured = home.settings.ingest
    intakes: list[tuple[Table, Sequence[str], bool]] = [
        ("pages", configured.pages, True),
        ("fetches", configured.fetches, True),
        ("fetches", logs, False),
        ("signals", configured.signals, True),
    ]
    warnings = []
    for table, paths, from_settings in intakes:
        if paths:
            try:
                intake = runner.stage(f"ingest {table}", ingest, home, paths, table, runner, nightly=from_settings)
            except UnreadInputError as error:  # after the last try
                intake = error.intake
            problems = [check.message for check in intake.checks]
            announce([f"{intake.line()} ({table})"] if intake.files else [], problems)
            warnings += problems
    return warnings


def _plan(home: Home, request: Request, runner: TaskRunner) -> Summary:
    # Prefect starts a run a little ahead of its slot, which could be in the cycle before.
    as_of = request.as_of or max(datetime.now(UTC), flow_run.get_scheduled_start_time())
    # Its times are Pendulum's, which lose their zone in sums once they are converted to the standard library's UTC.
    return make_plan(home, replace(request, as_of=datetime.fromisoformat(as_of.isoformat())), runner)


def _fetch(home: Home, plan: Place, allow_private: bool, runner: TaskRunner) -> bool:
    """Carry out the plan, and return whether any visit was made."""

    def tell(so_far: Fetched) -> None:
        runner.tell(f"fetch: {so_far.outcomes.total():,} of {so_far.planned:,} visits")

    runner.drop_caches()
    fetched = runner.stage("fetch", fetch_plan, home, plan, allow_private=allow_private, on_progress=tell)
    announce(fetched.lines(), fetched.warnings)
    return bool(fetched.outcomes)
