"""Commands that only read the home."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from recrawl.cli.common import HomeOption, say, show_table
from recrawl.errors import RecrawlError, suggest
from recrawl.words import printable, printable_json

app = typer.Typer()


@app.command()
def query(
    sql: Annotated[str | None, typer.Argument(help="A DuckDB query over the views.", show_default=False)] = None,
    example: Annotated[str | None, typer.Option(help="Run one of the example queries instead.")] = None,
    format: Annotated[
        Literal["table", "csv", "json"], typer.Option(help="How to print the rows.", case_sensitive=False)
    ] = "table",
    home: HomeOption = Path(),
) -> None:
    """Run SQL over the home's views."""
    from recrawl.home import views
    from recrawl.home.folder import Home

    examples = views.examples()
    if (sql is None) == (example is None):
        raise RecrawlError(f"give a query, or --example with one of {', '.join(examples)}")
    if example is not None and example not in examples:
        raise RecrawlError(f"no example {example!r}: {suggest(example, examples)}")
    rows = views.query(Home.open(home).root, examples[example] if example else sql or "", flat=format == "csv")
    if format == "json":
        sys.stdout.write(printable_json(rows.write_json()) + "\n")
    elif format == "csv":
        import polars as pl

        from recrawl.export import spreadsheet_safe

        # A PIVOT makes names of a site's text.
        names = pl.DataFrame([rows.columns], orient="row")
        lines = (spreadsheet_safe(each).write_csv(include_header=False) for each in (names, rows))
        sys.stdout.writelines(map(printable, lines))
    elif rows.width:
        show_table(rows)


@app.command()
def explain(url: Annotated[str, typer.Argument(help="A URL of the crawl.")], home: HomeOption = Path()) -> None:
    """Show why a URL is in or out of the plan.

    With its history, its estimated rate and each factor of its score.
    """
    from recrawl.home import losses
    from recrawl.home.folder import Home
    from recrawl.steps.explain import explain as explain_url

    opened = Home.open(home)
    losses.refuse(opened.lost())
    explanation = explain_url(opened, url)
    say(explanation.url, style="bold")
    say(explanation.verdict)
    for title, facts in explanation.sections.items():
        say(f"\n{title}", style="bold")
        for label, text in facts.items():
            say(f"  {label:16}{text}")
    for title, rows in explanation.tables.items():
        say(f"\n{title}", style="bold")
        show_table(rows)
