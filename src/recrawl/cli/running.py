"""The commands that run the nightly flow: demo, run and serve."""

import os
import shlex
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recrawl.cli.common import AllowPrivateOption, HomeOption, say, show_table, warn, working
from recrawl.cli.planning import AsOfOption, BudgetOption, OutOption, PolicyOption, RemainingOption, TargetOption
from recrawl.cli.record import time_option

if TYPE_CHECKING:
    import polars as pl

app = typer.Typer()

FetchOption = Annotated[bool, typer.Option("--fetch", help="Also carry the plan out, with the built-in fetcher.")]
SHOWN_VISITS = 8


@app.command()
def demo(folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="A new folder.")] = Path("demo")) -> None:
    """Make a home from the samples, run the nightly flow on it and show the plan."""
    import polars as pl

    from recrawl.data_samples import edit_sites, make_home
    from recrawl.home.views import query

    home = make_home(folder)
    with _nightly_flow() as nightly:
        _heading("A crawler has fetched five sites nearly every night for four weeks. Tonight it has a budget.")
        first = pl.read_parquet(nightly(folder), glob=False)
        _heading("The plan begins:")
        _show_visits(first.head(SHOWN_VISITS))
        _heading("Each source is believed as far as the fetches have borne it out:")
        show_table(query(home.root, "SELECT source, pages, precision, recall, verdict FROM source_stats ORDER BY 1"))

        _heading("Now three guides are edited, three prices move, and two pages appear. The flow runs again.")
        edit_sites(home)
        second = pl.read_parquet(nightly(folder), glob=False)
    news = second.join(first, on="url", how="anti").filter(pl.col("p_changed") > 0.5)
    _heading("The sitemap and the listing have brought these into the plan:")
    _show_visits(news.sort("rank"))

    _heading("Try next:")
    commands = [
        ["explain", second["url"][0]],
        ["query", "SELECT host, health, validators, planned FROM host_stats"],
        ["plan", "--budget", "5MB", "--out", str(folder / "what-if.parquet")],
        ["backtest"],
    ]
    for command in commands:
        say(f"  {shlex.join(['recrawl', *command, '--home', str(folder)])}")
    say(f"  and open {home.root / 'report.html'} in a browser")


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
    from recrawl.steps.planning import Request

    request = Request(budget, time_option(as_of), policy, out, remaining, target)
    root = open_home(home, logs or [], request).root
    with _nightly_flow() as nightly:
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
    from recrawl.steps.planning import Request

    root = open_home(home, [], Request(budget, target=target)).root
    os.environ.setdefault("PREFECT_LOGGING_LOGGERS_PREFECT_TASK_RUNS_LEVEL", "WARNING")
    from recrawl.flows import schedule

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

    with _server(schedules=True) as ui:
        asyncio.run(schedule.serve(root, when, options, ready))


@contextmanager
def _nightly_flow() -> Iterator[Callable[..., Path | str]]:
    """The flow, with a server to run on, speaking as the other commands do."""
    if "PREFECT_LOGGING_LEVEL" not in os.environ:
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    with _server(schedules=False):
        from recrawl.flows.audience import Audience, before
        from recrawl.flows.nightly import nightly

        with before(Audience(working, say, warn)):
            yield nightly


@contextmanager
def _server(schedules: bool) -> Iterator[str | None]:
    with ExitStack() as stack:
        with working("start Prefect"):
            from recrawl.flows.server import prefect_server

            ui = stack.enter_context(prefect_server(schedules=schedules))
        yield ui


def _heading(text: str) -> None:
    say(f"\n{text}", style="bold")


def _show_visits(visits: "pl.DataFrame") -> None:
    show_table(visits.select("rank", "url", "reason"))
