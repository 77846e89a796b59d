"""What a run leaves in Prefect: events for the findings and the feed, and the plan's summary as an artifact."""

from collections.abc import Sequence
from textwrap import indent

import polars as pl
from prefect.artifacts import create_markdown_artifact
from prefect.events import emit_event

from recrawl.checks import Check, abridged
from recrawl.steps.summary import Summary
from recrawl.store.home import Home
from recrawl.transforms.schemas import KIND


def emit(home: Home, event: str, payload: dict[str, object], **labels: str) -> None:
    """An event about a home. Automations can match its labels."""
    resource = {"prefect.resource.id": f"recrawl.home.{home.root}", "prefect.resource.name": home.root.name}
    emit_event(
        f"recrawl.{event}", resource | {f"recrawl.{name}": text for name, text in labels.items()}, payload=payload
    )


def emit_changes(home: Home, cursor: int) -> None:
    """Emit an event that counts the feed's rows past the cursor."""
    seq = pl.col("seq")
    kinds = (
        home.scan("changes")
        .filter(seq > cursor)
        .group_by("kind")
        .agg(pl.len(), first=seq.min(), last=seq.max())
        .collect()
    )
    counts = dict.fromkeys(KIND.categories, 0) | dict(kinds.select("kind", "len").iter_rows())
    payload = {"home": str(home.root), "first_seq": kinds["first"].min(), "last_seq": kinds["last"].max()}
    emit(home, "changes", {**payload, "counts": counts}, news="yes" if kinds.height else "no")


def emit_checks(home: Home, summary: Summary, checks: Sequence[Check]) -> None:
    for check in checks:
        payload = {**check._asdict(), "as_of": summary.as_of.isoformat(), "plan_id": summary.plan_id}
        emit(home, f"check.{check.severity}.{check.name}", payload, subject=check.subject or "")


def keep_as_artifact(summary: Summary, checks: Sequence[Check]) -> None:
    """Save the summary as an artifact. Only a published plan gets its key, so a trial does not replace the latest."""
    heading, *lines = summary.lines()
    text = "\n".join([*lines, "", *(f"{check.severity}: {check.message}" for check in abridged(checks))])
    key = "recrawl-plan" if summary.published else None
    # Indented, it is a block of code: nothing that a site or a log said is read as Markdown.
    create_markdown_artifact(f"### {heading}\n\n{indent(text, '    ')}", key=key, description=heading)
