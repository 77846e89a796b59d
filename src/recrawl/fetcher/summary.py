"""What a run of the fetcher did, in numbers and in words."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal

from recrawl.budget import Budget, describe
from recrawl.content.unmatched import Unmatched
from recrawl.fetcher.log_rows import Row
from recrawl.web.client import host_of
from recrawl.words import counted

Outcome = Literal["downloaded", "not modified", "moved", "forbidden by robots.txt", "failed"]
Reason = Literal["done", "browser", "source", "not due", "parked", "unreachable", "private", "budget"]

_REASONS: dict[Reason, str] = {
    "done": "already fetched under this plan",
    "browser": "left for another fetcher: a browser is needed",
    "source": "left for another fetcher: sitemaps or listings to read",
    "not due": "not due yet: run fetch again later",
    "parked": "left because the host asked for a pause: run fetch again later",
    "unreachable": "left because the host or its robots.txt gave no answer",
    "private": "refused: the address is private, which --allow-private allows",
    "budget": "left because the budget is spent",
}
_ERRORS_SHOWN = 5
_ALIKE_PAGES = 5  # aliases of one page are seldom as many
_HASHES_FOLLOWED = 200  # for each host


@dataclass
class Summary:
    """Each of the `planned` visits is in `outcomes` or in `left`. `spent` includes earlier runs of the plan."""

    planned: int
    budget: Budget | None
    spent: float = 0.0
    requests: int = 0
    bytes: int = 0
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    left: Counter[Reason] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    charges_stated: bool = False
    unmatched: Unmatched = field(default_factory=Unmatched)
    _hashes: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def count(self, rows: list[Row]) -> None:
        last = rows[-1]
        error, status = last["error"], last["status"]
        self.charges_stated |= last["credits"] is not None
        if (content := last.get("content_hash")) and not last.get("final_url"):
            seen = self._hashes[host_of(last["url"])]
            if content in seen or len(seen) < _HASHES_FOLLOWED:
                seen[content] += 1
        if error and error.startswith("robots.txt"):
            self.outcomes["forbidden by robots.txt"] += 1
        elif not error and (status in (301, 308) or last.get("refresh_url")):
            self.outcomes["moved"] += 1
        elif not error and (status == 304 or last.get("content_hash")):
            self.outcomes["not modified" if status == 304 else "downloaded"] += 1
        else:
            self.outcomes["failed"] += 1
            self.errors[error or f"HTTP {status}"] += 1

    def alike(self) -> list[str]:
        """A warning for each host where many pages gave one hash, which then cannot be of their content."""
        commonest = Counter({host: max(seen.values()) for host, seen in self._hashes.items()})
        return [
            f"{host}: {pages:,} pages have the same hash, so their content was not found and no change to it will"
            " show. They may be an error page, or need a browser or fields under [fetch.extract]"
            for host, pages in commonest.most_common(_ERRORS_SHOWN)
            if pages >= _ALIKE_PAGES
        ]

    def lines(self) -> list[str]:
        outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in self.outcomes.most_common())
        made = f"Made {self.outcomes.total():,} of {counted(self.planned, 'visit')}"
        lines = [f"{made}: {outcomes}." if outcomes else f"{made}."]
        lines += [f"  {count:,} failed: {error}" for error, count in self.errors.most_common(_ERRORS_SHOWN)]
        lines += [f"  {self.left[reason]:,} {words}" for reason, words in _REASONS.items() if self.left[reason]]
        traffic = f"{describe(self.requests, 'requests')} and {describe(self.bytes, 'bytes')}"
        lines.append(f"Used {traffic}, robots.txt and redirects included.")
        if self.budget:
            lines.append(f"The plan has spent {self.budget.share(self.spent)}.")
        return lines
