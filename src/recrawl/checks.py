"""A check's finding: the one form in which a run tells of something amiss. docs/checks.md lists them."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

Severity = Literal["warning", "error"]
SHOWN_ALIKE = 3


class Check(NamedTuple):
    """An error means that data or money is being lost until someone acts. A warning can wait for the morning."""

    name: str
    message: str
    subject: str | None = None  # the host, source, file or tier
    severity: Severity = "warning"


def abridged(checks: Sequence[Check]) -> list[Check]:
    """For people to read: errors first, and of many findings of one check only the first few."""
    ordered = sorted(checks, key=lambda check: check.severity != "error")
    totals, seen, shown = Counter(check.name for check in checks), Counter[str](), []
    for check in ordered:
        seen[check.name] += 1
        if seen[check.name] <= SHOWN_ALIKE or totals[check.name] == SHOWN_ALIKE + 1:
            shown.append(check)
        elif seen[check.name] == SHOWN_ALIKE + 1:
            more = f"and {totals[check.name] - SHOWN_ALIKE:,} more like that: see `recrawl check`"
            shown.append(check._replace(subject=None, message=more))
    return shown
