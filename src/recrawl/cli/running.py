"""The commands that run the nightly flow: run and serve."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from recrawl.cli.common import AllowPrivateOption, HomeOption, say, warn, working
from recrawl.cli.planning import AsOfOption, BudgetOption, OutOption, PolicyOption, RemainingOption, TargetOption
from recrawl.cli.record import time_option

app = typer.Typer()

FetchOption = Annotated[bool, typer.Option("--fetch", help="Also carry the plan out, with the built-in fetcher.")]


@app.command()
def run(
    logs: Annotated[
        list[str] | None, typer.Argument(metavar="[PATH]...", help="Fetch logs, besides those in the settings.")
    ] = None,
    budget: BudgetOption = None,
    as_of: AsOfOption = None,
    policy: PolicyOption = None,
    out: OutOption = None,
    remaining: RemainingOption = False,
    fetch: FetchOption = False,
    allow_private: AllowPrivateOption = False,
    target: TargetOption = None,
    home: HomeOption = Path(),
) -> None:
    """Run the nightly flow once: ingest, poll, plan and report."""
    from recrawl.flows.checks import open_home
    from recrawl.steps.plan import Request

    request = Request(budget, time_option(as_of), policy, out, remaining, target)
    root = open_home(home, logs or [], request).root
    with nightly_flow() as nightly:
        nightly(
            str(root), logs or [], **vars(request) | {"out": out and str(out)}, fetch=fetch, allow_private=allow_private
        )


@app.command()
def serve(
    cron: Annotated[str, typer.Option(metavar="EXPR", help='When to run, in UTC, such as "0 2 * * *".')],
    budget: BudgetOption = None,
    policy: PolicyOption = None,
    remaining: RemainingOption = False,
    fetch: FetchOption = False,
    allow_private: AllowPrivateOption = False,
    target: TargetOption = None,
    home: HomeOption = Path(),
) -> None:
    """Run the nightly flow on a schedule, until stopped."""
    import asyncio

    from recrawl.flows.checks import open_home
    from recrawl.steps.plan import Request

    root = open_home(home, [], Request(budget, target=target)).root
    os.environ.setdefault("PREFECT_LOGGING_LOGGERS_PREFECT_TASK_RUNS_LEVEL", "WARNING")
    from recrawl.flows import schedule, server

    password_file = server.password_file()
    when = schedule.parse_cron(cron)
    options = {
        "budget": budget,
        "target": target,
        "policy": policy,
        "remaining": remaining,
        "fetch": fetch,
        "allow_private": allow_private,
    }

    def ready() -> None:
        say(f'Serving {root} on "{when.cron}" (UTC). Ctrl-C stops it.')
        say(f"Prefect's UI is at {ui}")
        if password_file:
            say(f"Its password is in {password_file}")

    with _server(schedules=True) as ui:
        asyncio.run(schedule.serve(root, when, options, ready))


@contextmanager
def nightly_flow(quiet: bool = False) -> Iterator[Callable[..., Path | str]]:
    """Yield the flow, with a Prefect server running and its messages sent to the terminal.

    If `quiet`, only progress is shown.
    """
    if "PREFECT_LOGGING_LEVEL" not in os.environ:
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    with _server(schedules=False):
        from recrawl.flows.audience import Audience, before
        from recrawl.flows.nightly import nightly

        with before(Audience(working) if quiet else Audience(working, say, warn)):
            yield nightly


@contextmanager
def _server(schedules: bool) -> Iterator[str | None]:
    with ExitStack() as stack:
        with working("start Prefect"):
            from recrawl.flows.server import prefect_server

            ui = stack.enter_context(prefect_server(schedules=schedules))
        yield ui
