"""Commands that show where the budget goes, and what other plans would have achieved."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from recrawl.cli.common import HomeOption, Location, file_place, say, show_table, warn, working
from recrawl.secrets import hidden

app = typer.Typer()


@app.command()
def report(
    out: Annotated[
        Location | None,
        typer.Option(
            parser=file_place, metavar="FILE", help="The file to write.", show_default="report.html in the home"
        ),
    ] = None,
    json: Annotated[
        bool, typer.Option("--json", help="Print the figures as JSON. Only --out then writes a page.")
    ] = False,
    home: HomeOption = Path(),
) -> None:
    """Write the HTML report, and show what other budgets would buy."""
    from recrawl.report.figures import as_json
    from recrawl.report.outlook import outlook
    from recrawl.report.page import write_snapshot
    from recrawl.report.service import lead
    from recrawl.report.snapshot import Snapshot
    from recrawl.steps.opening import open_home

    snapshot = Snapshot.of(open_home(home))
    with working("report"):
        path = write_snapshot(snapshot, out) if out or not json else None
    if json:
        sys.stdout.write(f"{hidden(as_json(snapshot))}\n")
        return
    if snapshot.plan:
        if said := lead(snapshot):
            say(said, style="bold")
        for label, text in snapshot.plan.pace.items():
            say(f"{label.title()}: {text}.")
    if ahead := outlook(snapshot):
        say(ahead.summary())
        for table in (ahead.by_budget(), ahead.by_target()):
            say()
            show_table(table.as_text())
        say(f"\n{ahead.ceiling()}")
    elif snapshot.newest_fetch_at is None:
        warn("no fetch has been logged yet: add a log with `recrawl ingest`")
    elif snapshot.plan is None:
        warn("there is no plan yet, so no budget curve: run `recrawl plan`")
    say(f"Wrote {path}")


@app.command()
def backtest(
    budget: Annotated[
        list[str] | None,
        typer.Option(
            help="Such as 500, 2GB or 100000credits/month. May be repeated.", show_default="two that suit the log"
        ),
    ] = None,
    policy: Annotated[
        list[str] | None,
        typer.Option(help="A plan's policy, when-moved, nutch or stormcrawler. May be repeated.", show_default="all"),
    ] = None,
    sample: Annotated[int | None, typer.Option(help="The most URLs to replay.", show_default="5000", min=1)] = None,
    out: Annotated[
        Location | None,
        typer.Option(
            parser=file_place, metavar="FILE", help="The file to write.", show_default="backtest.html in the home"
        ),
    ] = None,
    home: HomeOption = Path(),
) -> None:
    """Replay the log under each policy, and compare them."""
    from recrawl.backtest import compare
    from recrawl.report import backtest_page
    from recrawl.report.markup import destination
    from recrawl.steps.opening import open_home
    from recrawl.store import damage
    from recrawl.store.tables import RESULTS

    opened = open_home(home)
    damage.refuse([loss for loss in opened.lost() if loss.part.table not in (*RESULTS, "plan")])
    path = destination(opened, out, "backtest.html")
    with working("backtest") as tell:
        result = compare.backtest(opened, budget or (), policy or (), sample, tell)
    say(backtest_page.lead(result), style="bold")
    say(backtest_page.scope(result))
    for heading, table in backtest_page.tables(result).items():
        say(f"\n{heading}", style="bold")
        show_table(table.as_text())
    say()
    for note in (backtest_page.legend(result), *result.notes):
        say(note)
    for warning in result.warnings:
        warn(warning)
    say()
    for verdict in backtest_page.verdicts(result):
        say(verdict, style="bold")
    say(f"Wrote {backtest_page.write_backtest(result, path, opened.root.name)}")
