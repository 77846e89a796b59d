"""The report's tables. Each has a bounded number of rows, however large the crawl."""

from functools import partial

import polars as pl

from recrawl.budget import Unit
from recrawl.report import words
from recrawl.report.snapshot import Snapshot
from recrawl.report.tally import PACES, ROWS
from recrawl.report.words import Column, Table, number, percent

VALIDATORS = {
    "wrong": "a page changed and its validator did not",
    "ignored": "the page is sent again, though unchanged",
    "unstable": "the validator changes, though the page does not",
    "absent": "no ETag or Last-Modified is sent",
    "untested": "no conditional request has told yet",
    "honoured": "an unchanged page gets a 304",
}
SOURCES_WORST_FIRST = ["broken", "useless", "noisy", "partial", "untested", "honest"]


def waste(groups: pl.DataFrame, by: str, title: str, unit: Unit = "requests", sized: bool = True) -> Table:
    """The shares are taken here, since the last row may be a sum of others."""
    col = pl.col
    spend = "fetches" if unit == "requests" else unit
    sums = groups.select(by, "urls", "fetches", "bytes", "credits", "changes", "unchanged", "failed")
    rows = _top(sums, by, "unchanged").with_columns(
        unchanged_share=col("unchanged") / col("fetches"),
        failed_share=col("failed") / col("fetches"),
        per_change=pl.when(col("changes") > 0).then(col(spend) / col("changes")),
    )
    columns = [
        Column(title, by),
        Column("URLs", "urls", number, minor=True),
        Column("Fetches", "fetches", number),
        *([Column("Bytes", "bytes", words.size, minor=True)] if sized else []),
        *([Column("Credits", "credits", number)] if unit == "credits" else []),
        Column("Changes", "changes", number, minor=True),
        Column("Failed", "failed_share", percent, minor=True),
        Column(f"{spend.title()} per change", "per_change", partial(words.bare, unit=unit)),
        Column("Found nothing", "unchanged_share", percent, bar=True),
    ]
    return Table(rows, columns)


def savings(hosts: pl.DataFrame, unit: Unit) -> Table:
    columns = [
        Column("Site", "host"),
        Column("Pages on record", "pages", number, minor=True),
        Column("Moves", "moves", number),
        Column("Visits spared", "visits", number),
        Column(f"{unit.title()} saved", "saved", partial(words.bare, unit=unit)),
    ]
    return Table(_top(hosts, "host", "saved"), columns)


def plan_shares(snapshot: Snapshot) -> list[Table]:
    """The plan by lane, tier and host."""
    col = pl.col
    chosen = snapshot.parts.scan("chosen").with_columns(col("tier").fill_null("no tier"))
    sums = chosen.group_by("lane", "tier", "host").agg(col("expected_cost").sum(), visits=pl.len().cast(pl.Int64))
    groups = sums.collect(engine="streaming")

    def by(name: str) -> Table:
        rows = _top(groups.group_by(name).agg(col("visits", "expected_cost").sum()), name, "expected_cost")
        columns = [
            Column(name.title(), name),
            Column("Visits", "visits", number),
            Column("Spend", "share", percent, bar=True),
        ]
        return Table(rows.with_columns(share=col("expected_cost") / col("expected_cost").sum()), columns)

    return [by(name) for name in ("lane", "tier", "host")] if groups.height else []


def distributions(snapshot: Snapshot) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The live pages by how often they change, and by their 304 ratio: label, pages."""
    col, counts = pl.col, snapshot.tally.paces

    def tally(name: str, labels: list[str]) -> pl.DataFrame:
        pages = [counts.filter(col(name) == place)["pages"].sum() for place in range(len(labels))]
        return pl.DataFrame({"label": labels, "pages": pages})

    return tally("pace", list(PACES)), tally("tenths", [str(tenths) for tenths in range(11)])


def validators(snapshot: Snapshot) -> Table:
    col = pl.col
    rows = snapshot.hosts.group_by("validators").agg(col("urls").sum(), hosts=pl.len())
    rows = rows.with_columns(meaning=col("validators").replace(VALIDATORS)).sort(-col("urls"), "validators")
    columns = [
        Column("Verdict", "validators"),
        Column("Meaning", "meaning"),
        Column("Hosts", "hosts", number),
        Column("URLs", "urls", number),
    ]
    return Table(rows, columns)


def sources(snapshot: Snapshot) -> Table:
    rank = pl.col("verdict").replace_strict(SOURCES_WORST_FIRST, range(len(SOURCES_WORST_FIRST)), default=0)
    columns = [
        Column("Source", "source"),
        Column("Verdict", "verdict"),
        Column("Pages", "pages", number, minor=True),
        Column("Moves that were real", "precision", "{:.0%}".format),
        Column("Changes it showed", "recall", "{:.0%}".format),
    ]
    return Table(snapshot.sources.sort(rank, -pl.col("pages"), "source").head(ROWS), columns)


def health(snapshot: Snapshot) -> Table:
    col = pl.col
    trouble = pl.coalesce(
        pl.when("incident").then(pl.lit("failing as a whole")),
        pl.format("asked for a pause until {} UTC", col("held_until").dt.strftime("%F %R")),
        pl.format("held to {} visits", "cap"),
    )
    rows = snapshot.hosts.sort("health", -col("urls"), "host").head(ROWS).with_columns(trouble=trouble)
    columns = [
        Column("Host", "host"),
        Column("Note", "trouble", blank=""),
        Column("URLs", "urls", number, minor=True),
        Column("Planned", "planned", number, minor=True),
        Column("Latency", "latency_ms", "{:,.0f} ms".format, minor=True),
        Column("Chance of success", "p_success", "{:.0%}".format, minor=True),
        Column("Health", "health", "{:.2f}".format, bar=True),
    ]
    return Table(rows, columns)


def _top(sums: pl.DataFrame, name: str, by: str) -> pl.DataFrame:
    """The largest rows, and one for all the others, so that columns still add up."""
    rows = sums.sort(-pl.col(by), name)
    if rows.height <= ROWS + 1:
        return rows
    rest = rows[ROWS:].select(pl.lit(f"{rows.height - ROWS:,} others").alias(name), pl.exclude(name).sum())
    return pl.concat([rows.head(ROWS), rest])
