"""The tables of docs/results.md. Each stands on the lines after a comment that names it."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from statistics import fmean, geometric_mean

from recrawl.backtest.rules import ROUND_ROBIN
from replays.cases import BY_FAILURE, BY_LASTMOD, BY_LOG, BY_PRICE, RECRAWL, SHARES, SITEMAPS
from replays.judges import JUDGES
from replays.layouts import BuiltSite
from replays.pinned import LOG, NEW_LOG, PINNED, PINNED_LOG
from replays.pinned_crawls import ARCHIVES, CRAWLS, MANUALS
from replays.store import Result

Results = dict[str, dict[str, Result]]  # by case and policy
Rows = Iterator[list[str]]
CLOSE = 0.97  # a score this near to the best is as good
FRESH = [f"fresh at {share:.0%}" for share in SHARES]


def rewritten(page: str, results: Results) -> tuple[str, list[str]]:
    """The page, and the names of the tables that it keeps as they were, for want of a case."""
    left = []

    def table(found: re.Match[str]) -> str:
        make = TABLES[found[2]]
        try:
            head, *body = make(results)
        except KeyError:
            left.append(found[2])
            return found[0]
        lines = [f"| {' | '.join(row)} |\n" for row in (head, *body)]
        return "".join([found[1], lines[0], "|---" * len(head) + "|\n", *lines[1:]])

    return re.sub(r"(<!-- table: (\w+) -->\n\n)(?:\|.*\n)*", table, page), left


def _score(policy: str, case: dict[str, Result]) -> str:
    score, best = case[policy]["score"], max(each["score"] for each in case.values())
    return f"**{score:.2f}**" if score >= CLOSE * best else f"{score:.2f}"


def _by_policy(results: Results, scores: dict[str, str]) -> Rows:
    yield ["policy", *FRESH, *scores.values()]
    first = results[next(iter(scores))]
    for policy in sorted(first, key=lambda policy: -first[policy]["score"]):
        fresh = (f"{each:.1%}" for each in first[policy]["freshness"])
        yield [policy.replace(ROUND_ROBIN, "round robin"), *fresh, *(_score(policy, results[case]) for case in scores)]


def _alone(results: Results) -> Rows:
    yield ["trace", "pages", RECRAWL, "the best of the others", "which"]
    cases = {name: results[name] for name, pin in PINNED.items() if not isinstance(pin.layout, BuiltSite)}
    ranked = sorted(cases.items(), key=lambda item: -item[1][RECRAWL]["score"])
    means = {
        policy: {"score": geometric_mean(case[policy]["score"] for case in cases.values())} for policy in ranked[0][1]
    }
    for name, case in [*ranked, ("geometric mean", means)]:
        best = max([ROUND_ROBIN, *BY_LOG], key=lambda policy: case[policy]["score"])
        pages = f"{case[RECRAWL]['pages']:,}" if name in cases else ""
        yield [name, pages, _score(RECRAWL, case), _score(best, case), best.replace(ROUND_ROBIN, "round robin")]


def _by_case(results: Results, cases: list[str], policies: list[str]) -> Rows:
    yield ["case", *policies]
    for name in cases:
        yield [name, *(_score(policy, results[name]) if policy in results[name] else "" for policy in policies)]


def _calibration(results: Results) -> Rows:
    yield ["budget", "mean error", "in the worst decile"]
    for share, errors in zip(SHARES, results["mix"][RECRAWL]["decile_errors"], strict=True):
        yield [f"{share:.0%}", f"{fmean(map(abs, errors)):.3f}", f"{max(map(abs, errors)):.3f}"]


def _html(results: Results) -> Rows:
    groups = {"legal pages": ARCHIVES, "manuals": MANUALS, "all": CRAWLS}

    def totals(judge: str, missed: str, false: str) -> list[str]:
        found = ([results[f"html-{name}"][judge] for name in group] for group in groups.values())
        return [f"{sum(each[count] for each in crawls):,}" for crawls in found for count in (missed, false)]

    yield ["judge", *(f"{group}: {count}" for group in groups for count in ("missed", "false"))]
    for judge in JUDGES:
        yield [judge, *totals(judge, "missed", "false")]
    yield ["out of", *totals(RECRAWL, "changed", "same")]


def _credits(results: Results) -> Rows:
    def link(name: str, repository: str, commit: str) -> str:
        return f"[{name}](https://github.com/{repository}/tree/{commit})"

    yield ["data", "holds", "repository and commit", "licence"]
    for name, pin in (PINNED | {LOG: PINNED_LOG} | ARCHIVES).items():
        selectors = f", {link('selectors', *pin.pages)}" if name in ARCHIVES else ""
        yield [name, pin.holds, link(pin.repository, pin.repository, pin.commit) + selectors, pin.licence]


TABLES: dict[str, Callable[[Results], Rows]] = {
    "mix": partial(_by_policy, scores={"mix": "score", "changes": "score for changes"}),
    "real": partial(_by_policy, scores={"real": "score"}),
    "log": partial(_by_policy, scores={LOG: "score", NEW_LOG: "score as a new crawl"}),
    "html": _html,
    "alone": _alone,
    "sitemaps": partial(_by_case, cases=list(SITEMAPS), policies=[RECRAWL, *BY_LASTMOD]),
    "bills": partial(_by_case, cases=["credits", "bytes", "listings"], policies=[RECRAWL, *BY_PRICE, "read in turn"]),
    "failures": partial(_by_case, cases=["failures"], policies=[RECRAWL, *BY_FAILURE]),
    "calibration": _calibration,
    "credits": _credits,
}
