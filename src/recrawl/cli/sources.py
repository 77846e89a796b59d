"""The commands that read sitemaps, feeds and listings."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recrawl.cli.common import AllowPrivateOption, HomeOption, err, say, show_table, warn, working
from recrawl.errors import RecrawlError
from recrawl.words import counted, printable

if TYPE_CHECKING:
    from recrawl.sources.document import Document

app = typer.Typer()

SHOWN_ENTRIES, SHOWN_READS = 20, 100


@app.command()
def poll(
    home: HomeOption = Path(),
    allow_private: AllowPrivateOption = False,
    force: Annotated[bool, typer.Option("--force", help="Also read the sources that are not due.")] = False,
) -> None:
    """Read the configured sitemaps, feeds and listings."""
    from recrawl.steps import poll as step
    from recrawl.store.home import Home

    opened = Home.open(home, create=(home / "recrawl.toml").exists())
    if not opened.settings.sources:
        say("no sources to poll: add [[sources]] with a url to recrawl.toml")
        return
    with working("polling"):
        polled = step.poll(opened, allow_private=allow_private, force=force)
    for warning in polled.warnings:
        warn(warning)
    for line in polled.found:
        say(line)
    if len(polled.reads):
        show_table(polled.reads.drop("error").head(SHOWN_READS))
    if len(polled.reads) > SHOWN_READS:
        say(f"and {len(polled.reads) - SHOWN_READS:,} more, in the view `reads`")
    for source, why in polled.skipped.items():
        say(f"skipped {source}: {why}")
    say(polled)


@app.command()
def peek(
    where: Annotated[str, typer.Argument(metavar="FILE_OR_URL", help="A sitemap, feed, listing page or site.")],
    base_url: Annotated[str | None, typer.Option(help="The URL that relative links are read against.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every entry, as JSON.")] = False,
    items: Annotated[str | None, typer.Option(help="A listing's items: a CSS selector, or JMESPath.")] = None,
    link: Annotated[str | None, typer.Option(help="The link inside an item.")] = None,
    field: Annotated[list[str] | None, typer.Option(help="A field inside an item, as NAME=SELECTOR.")] = None,
    next_page: Annotated[str | None, typer.Option("--next", help="The link to the next page.")] = None,
    home: HomeOption = Path(),
    allow_private: AllowPrivateOption = False,
) -> None:
    """Show what a sitemap, feed or listing holds, and try selectors."""
    from recrawl.settings import Settings, allowing_private, load_settings
    from recrawl.sources import peek as peeking
    from recrawl.sources.saved_pages import page_at

    settings = allowing_private(load_settings(home / "recrawl.toml"), allow_private)
    named = next((each for each in settings.sources if each.url == where), None) or page_at(where, settings.sources)
    configured = named.model_dump(exclude={"match"}) if named else {"url": where}
    given = {"base_url": base_url, "items": items, "link": link, "next": next_page}
    given_fields = {"fields": dict(map(_named_field, field))} if field else {}
    try:
        [source] = Settings(sources=[configured | {k: v for k, v in given.items() if v} | given_fields]).sources
    except RecrawlError as error:
        raise RecrawlError(re.sub(r"sources \(number 1\)(: |\.)", "", str(error))) from None
    found = peeking.peek(source, settings)
    for warning in (*filter(None, [found.problem]), *found.warnings):
        warn(warning)
    if as_json:
        print(json.dumps(peeking.as_json(found)))
    else:
        _show(found)


def _named_field(given: str) -> tuple[str, str]:
    named = re.fullmatch(r"([\w-]+)=(?!=)(.*)", given)
    return (named[1], named[2]) if named else (given, given)


def _show(found: "Document") -> None:
    entries = found.entries
    whole = "complete" if found.complete else "incomplete"
    dated = f", {entries['lastmod'].count():,} with a lastmod" if len(entries) and found.kind != "listing" else ""
    say(f"{found.kind}, {whole}: {counted(len(entries), 'URL')}{dated}")
    if len(entries):
        shown = entries.head(SHOWN_ENTRIES)
        lastmod = shown["lastmod"].dt.strftime("%Y-%m-%d %H:%M:%S")
        show_table(shown.select("url", shown["summary"].alias("fields") if found.kind == "listing" else lastmod))
    if len(entries) > SHOWN_ENTRIES:
        err.print(f"and {len(entries) - SHOWN_ENTRIES:,} more; --json prints them all")
    if found.next_url:
        err.print(f"next page: {printable(found.next_url)}")
